"""The generative method: both histories are drawn from their distribution, given the halo."""
