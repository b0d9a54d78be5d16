"""`transfer`: whether a model fits a box that has no galaxies to check it against."""

from galscale.analysis.transfer.command import transfer

__all__ = ["transfer"]
