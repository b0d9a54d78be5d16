"""Plain arrays: main branches that the user has extracted."""
