"""Stores, blocks, resumption and clusters: the only code that schedules work or writes zarr."""
