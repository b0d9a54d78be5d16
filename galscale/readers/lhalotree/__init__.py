"""LHaloTree, binary and HDF5."""
