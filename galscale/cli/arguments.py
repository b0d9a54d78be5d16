"""The parser of all the commands."""

import argparse
from typing import Any, NoReturn

from galscale.cli import halos, light, reports, stores, training
from galscale.version import __version__

COMMANDS = halos.COMMANDS | light.COMMANDS | training.COMMANDS | reports.COMMANDS | stores.COMMANDS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="galscale",
        description="Paint galaxies onto the haloes of dark-matter simulations of any size.",
        epilog="Start with `galscale demo out`. Run a command again to resume it.",
    )
    parser.add_argument("--version", action="version", version=f"galscale {__version__}")
    parsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparser = parsers.add_parser(
            name,
            help=command.purpose,
            description=f"{command.purpose[0].upper()}{command.purpose[1:]}.",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for title, arguments in {"": command.arguments, **command.groups}.items():
            group = subparser.add_argument_group(title) if title else subparser
            for argument, details in arguments.items():
                shown: dict[str, Any] = (
                    {} if argument.startswith("--") else {"metavar": argument.upper()}
                )
                group.add_argument(argument, **shown | details)
    return parser
