"""Transforms, networks and the model folder."""
