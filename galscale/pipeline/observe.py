"""`observe`: light for a catalogue, or for anyone's histories."""

from galscale.pipeline.datasets import observe

__all__ = ["observe"]
