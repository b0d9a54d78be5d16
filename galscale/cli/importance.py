"""The commands that retrain a model to see what it needs."""

from galscale.cli.options import Command

COMMANDS: dict[str, Command] = {}
