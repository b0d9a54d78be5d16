"""Rockstar and Consistent-Trees, as text and as HDF5 forests."""
