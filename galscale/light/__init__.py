"""Magnitudes, lines, spectra and surviving mass from star formation histories."""

from galscale.light.bands import DEFAULT_BANDS
from galscale.light.build import build_table
from galscale.light.table import LightTable

__all__ = ["DEFAULT_BANDS", "LightTable", "build_table"]
