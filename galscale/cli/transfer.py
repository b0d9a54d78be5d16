"""The command that holds a model against a box."""

from galscale.cli.options import Command

COMMANDS: dict[str, Command] = {}
