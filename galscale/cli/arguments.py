"""The commands and their options. Each option is a keyword of the Python function of that name.

Options that are not given are not passed on, so that defaults live in those functions alone.
"""

import argparse
from typing import Any, NoReturn

from galscale.schema import FILTERS, METHODS, STAGES
from galscale.version import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def count(text: str) -> int:
    """A whole number, which may be written as 1e6."""
    number = float(text)
    if not number.is_integer():
        raise ValueError(text)
    return int(number)


def _option(metavar: str, parse: Any, help: str) -> dict[str, Any]:
    return {"metavar": metavar, "type": parse, "help": help}


_OPTIONS: dict[str, dict[str, Any]] = {
    "--model": _option("M", str, "a model folder, or starter (trained on synthetic data)")
    | {"required": True},
    "--out": _option("MODEL", str, "the model folder to write") | {"required": True},
    "--count": _option("N", count, "the number of haloes") | {"required": True},
    "--format": _option("NAME", str, "gadget4 or arrays (default: recognised from the layout)"),
    "--like": _option("MODEL", str, "use this model's time grid and cuts"),
    "--min-mass": _option(
        "MSUN", float, "the smallest peak mass (default: the model's completeness mass, or 5e10)"
    ),
    "--tracer-mass": _option("MSUN", float, "the lightest neighbour that counts (default: 1e10)"),
    "--search": _option("NAME", str, "the neighbour search: cells (default) or grispy"),
    "--circular-velocity": _option("NAME", str, "proxy, √(m/R½) (default), or vmax"),
    "--gravity-only": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether masses include the baryons' share (default: as the source says)",
    },
    "--resolution": _option("MSUN", float, "the smallest subhalo that is found (default: 1e10)"),
    "--snapshots": _option("N", count, "the number of outputs (default: TNG's 100)"),
    "--seed": _option("S", int, "the random seed (default: 0)"),
    "--realisation": _option("R", int, "another draw of the same haloes (default: 0)"),
    "--stage": {"choices": STAGES, "help": "how far to correct (default: normalised)"},
    "--filters": _option("LIST", str, f"none, or some of {','.join(FILTERS)} (default: all)"),
    "--statistics-from": _option("GALAXIES", str, "normalise as this catalogue was"),
    "--library": _option("NAME", str, "the stellar populations (default: popstar)"),
    "--method": {"choices": METHODS, "help": "the kind of model (default: paper)"},
    "--features": _option("LIST", str, "paper (default), all, or names between commas"),
    "--mask-optional": {
        "action": "store_true",
        "help": "hide features at random, so that the model needs only the subhalo's mass history",
    },
    "--min-stellar-mass": _option("MSUN", float, "train only on heavier galaxies (default: 0)"),
    "--max-haloes": _option("N", count, "sample larger stores down to this (default: 200000)"),
    "--epochs": _option("N", count, "the most epochs per network (default: 70)"),
    "--donors": _option("N", count, "the most donors per mass bin (default: 4096)"),
}

_RUNNING: dict[str, dict[str, Any]] = {
    "--workers": _option("N", count, "local worker processes (default: one per core)"),
    "--block-size": _option("N", count, "haloes per task (default: 65536)"),
    "--cluster": _option("ADDRESS", str, "a running Dask scheduler, instead of local workers"),
    "--overwrite": {"action": "store_true", "help": "replace what galscale wrote there before"},
    "--quiet": {"action": "store_true", "help": "print only warnings and errors"},
}

_PATHS = {
    "source": "merger trees or plain arrays",
    "halos": "a halo store, such as halos.zarr",
    "galaxies": "the catalogue to write, such as galaxies.zarr",
    "outdir": "the folder for halos.zarr, galaxies.zarr and summary.png",
}

_READING = "--format --tracer-mass --search --gravity-only"
_PAINTING = "--model --min-mass --seed --realisation --stage --filters --statistics-from --library"

# Name: what it does, its paths, and its options.
_COMMANDS = {
    "demo": ("run the packaged example box with the starter model", "outdir", ""),
    "run": ("ingest and paint, and draw a summary", "source outdir", f"{_PAINTING} {_READING}"),
    "ingest": (
        "measure the haloes of merger trees or plain arrays",
        "source halos",
        f"--like --min-mass {_READING} --circular-velocity",
    ),
    "synth": (
        "make a synthetic box with galaxies, as a halo store",
        "halos",
        "--count --seed --min-mass --tracer-mass --resolution --snapshots",
    ),
    "train": (
        "train a model on halo stores that have galaxies",
        "halos",
        "--out --method --seed --features --mask-optional --min-stellar-mass --max-haloes "
        "--epochs --donors",
    ),
    "paint": ("give haloes their galaxies", "halos galaxies", _PAINTING),
}


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="galscale",
        description="Paint galaxies onto the haloes of dark-matter simulations of any size.",
        epilog="Start with `galscale demo out`. Run a command again to resume it.",
    )
    parser.add_argument("--version", action="version", version=f"galscale {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (purpose, paths, options) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose.capitalize()}.",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for path in paths.split():
            several = "+" if name == "train" else None
            command.add_argument(path, metavar=path.upper(), help=_PATHS[path], nargs=several)
        for option in options.split():
            command.add_argument(option, **_OPTIONS[option])
        running = command.add_argument_group("how to run")
        for option, details in _RUNNING.items():
            running.add_argument(option, **details)
    return parser
