"""A synthetic periodic box: clustered haloes, their merger histories and their galaxies."""

from galscale.synthetic.box import SyntheticBox

__all__ = ["SyntheticBox"]
