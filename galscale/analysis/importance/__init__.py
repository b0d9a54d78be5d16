"""`importance` and `ablate`: what a network needs, found by training it again without."""

from galscale.analysis.importance.ablation import ablate
from galscale.analysis.importance.shuffling import importance

__all__ = ["ablate", "importance"]
