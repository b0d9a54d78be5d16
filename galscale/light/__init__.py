"""Magnitudes, lines, spectra and surviving mass from star formation histories."""

from galscale.light.build import DEFAULT_BANDS, DEFAULT_LINES, build_table
from galscale.light.libraries import LIBRARIES
from galscale.light.table import Light, LightTable

__all__ = ["DEFAULT_BANDS", "DEFAULT_LINES", "LIBRARIES", "Light", "LightTable", "build_table"]
