"""The commands: which passes run, and in what order."""
