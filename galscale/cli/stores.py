"""The commands that describe and check stores."""

from galscale.cli.options import Command

COMMANDS: dict[str, Command] = {}
