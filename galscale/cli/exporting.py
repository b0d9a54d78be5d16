"""The command that writes other formats."""

from galscale.cli.options import Command

COMMANDS: dict[str, Command] = {}
