"""The commands that compute light."""

from galscale.cli.options import Command, option

LIBRARY = {"--library": option("NAME", str, "the stellar populations (default: popstar)")}

COMMANDS: dict[str, Command] = {}
