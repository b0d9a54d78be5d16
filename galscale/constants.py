"""Physical constants that several layers use."""

GRAVITY = 4.30091e-9
"""Mpc (km/s)² / Msun."""

CRITICAL_DENSITY = 2.775366e11
"""(Msun/h) / (Mpc/h)³."""
