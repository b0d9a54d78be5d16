"""The semi-stochastic corrections, which restore the variability of smooth histories."""
