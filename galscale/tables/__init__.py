"""Flat tables, for other programs: choosing rows and columns, and writing files."""
