"""How a command is declared, and the options that say how any long one runs.

Each option is a keyword of the Python function that has the command's name. Options that are not
given are not passed on, so that defaults live in those functions alone.
"""

import argparse
from dataclasses import dataclass, field
from typing import Any

Arguments = dict[str, dict[str, Any]]
"""Keywords for argparse, by the name of a path or an option."""


def count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    number = float(text)
    if not number.is_integer():
        raise ValueError(text)
    return int(number)


def path(help: str, **details: Any) -> dict[str, Any]:
    return {"help": help, **details}


def option(metavar: str, parse: Any, help: str, **details: Any) -> dict[str, Any]:
    return {"metavar": metavar, "type": parse, "help": help, **details}


def switch(help: str) -> dict[str, Any]:
    return {"action": "store_true", "help": help}


def yes_or_no(help: str) -> dict[str, Any]:
    return {"action": argparse.BooleanOptionalAction, "help": help}


MODEL = {
    "--model": option(
        "M",
        str,
        "a model folder, or starter or starter-paper (trained on synthetic data)",
        required=True,
    )
}
SEED = {"--seed": option("S", int, "the random seed (default: 0)")}

RUNNING = {
    "--workers": option("N", count, "worker processes (default: one per core and per 1.5 GB)"),
    "--block-size": option("N", count, "haloes per task (default: 98304)"),
    "--cluster": option("FILE|ADDRESS", str, "a cluster file, a Dask scheduler, or allocation"),
    "--dry-run": switch("print the size, cost and job script, and write nothing"),
    "--overwrite": switch("replace what galscale wrote there before"),
    "--quiet": switch("print only warnings and errors"),
}


def running(*names: str) -> Arguments:
    return {name: RUNNING[name] for name in names}


@dataclass(frozen=True)
class Command:
    purpose: str
    arguments: Arguments
    groups: dict[str, Arguments] = field(default_factory=lambda: {"how to run": RUNNING})
    """More options, under headings."""
