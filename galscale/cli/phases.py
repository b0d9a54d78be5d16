"""The commands that analyse phases and describe methods."""

from galscale.cli.options import Command

COMMANDS: dict[str, Command] = {}
