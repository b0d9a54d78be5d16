"""Paint galaxies onto the haloes of dark-matter simulations of any size."""
