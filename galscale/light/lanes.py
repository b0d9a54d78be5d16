"""The vector widths of the kernels, apart from them so that making a table needs no numba."""

# Quantities are summed this many at a time, in one vector register.
LANES = 8
# Where there are more, this many at a time, in several registers.
WIDE_LANES = 32
