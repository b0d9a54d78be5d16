"""The command that scores a model."""

from galscale.cli.options import Command

COMMANDS: dict[str, Command] = {}
