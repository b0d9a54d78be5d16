"""Writes commands.md, and the tables of stores.md, from the code. Run it with `make reference`."""

import argparse
import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from galscale import schema
from galscale.cli.arguments import COMMANDS
from galscale.cli.options import RUNNING, Arguments, Command

DOCS = Path(__file__).parent

_INTRODUCTION = """<!-- Written by `make reference`, from galscale/cli. -->
# Commands

`galscale COMMAND --help` prints the same. Each command is also a Python function, with the options
as keywords: `--min-mass 1e11` is `min_mass=1e11`, `--no-stars` is `stars=False`, and `--quiet` is
`progress=False`. A refusal is one message and exit status 1, or in Python a
`galscale.GalscaleError`. A command line that cannot be parsed exits with 2.
"""


def pages() -> dict[str, str]:
    """What each page should hold, by its name."""
    tables = {name: _variables(group) for name, group in schema.VARIABLE_GROUPS.items()}
    tables |= {"features": _features(), "flags": _flags()}
    stores = re.sub(
        r"(<!-- make reference: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n{tables[found[2]]}\n{found[3]}",
        (DOCS / "stores.md").read_text(),
        flags=re.DOTALL,
    )
    return {"commands.md": "\n".join(_commands()), "stores.md": stores}


def _table(heading: str, rows: Iterable[Iterable[object]]) -> str:
    titles = heading.split(", ")
    first, *rest = (
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in row) + " |\n"
        for row in (titles, *rows)
    )
    return first + "|---" * len(titles) + "|\n" + "".join(rest)


def _variables(group: dict[str, schema.Variable]) -> str:
    rows = (
        (f"`{name}`", ", ".join(each.dims), each.dtype, each.unit, each.meaning)
        for name, each in group.items()
    )
    return _table("Variable, Dimensions, Type, Unit, Meaning", rows)


def _features() -> str:
    rows = []
    for name, each in schema.FEATURES.items():
        array = "temporal" if name in schema.TEMPORAL_FEATURES else "static"
        types = "both" if len(each.types) > 1 else f"{each.types[0]}s"
        rows.append((f"`{name}`", array, each.unit, each.transform, each.group, types))
    return _table("Feature, Array, Unit, Transform, Group, The paper uses it for", rows)


def _flags() -> str:
    # Python keeps no docstrings of members, so they come from the source.
    found = re.findall(r'(\w+) = (\d+)\s+"""(.*?)\."""', inspect.getsource(schema.Flag), re.DOTALL)
    rows = ((bit, f"`{name}`", " ".join(meaning.split())) for name, bit, meaning in found)
    return _table("Bit, Name, Meaning", rows)


def _commands() -> Iterator[str]:
    yield _INTRODUCTION
    rows = ((f"[`{name}`](#{name})", command.purpose) for name, command in COMMANDS.items())
    yield _table("Command, Use it to", rows)
    yield "## Running options\n"
    yield "[Long runs](runs.md) and [SLURM](clusters.md) explain these.\n"
    yield _arguments("Option", RUNNING)
    for name, command in COMMANDS.items():
        yield from _command(name, command)


def _command(name: str, command: Command) -> Iterator[str]:
    needed = (
        _spelling(argument, details)
        for argument, details in command.arguments.items()
        if details.get("required") or not argument.startswith("--")
    )
    yield f"## {name}\n"
    yield f"    galscale {name} {' '.join(needed)}\n"
    shared = []
    for title, arguments in {"argument": command.arguments, **command.groups}.items():
        own = {each: details for each, details in arguments.items() if details != RUNNING.get(each)}
        shared += [f"`{each}`" for each in arguments if each not in own]
        if own:
            yield _arguments(title.capitalize(), own)
    if len(shared) == len(RUNNING):
        yield "It takes all the [running options](#running-options).\n"
    elif shared:
        yield f"Of the [running options](#running-options) it takes {', '.join(shared)}.\n"


def _arguments(title: str, arguments: Arguments) -> str:
    rows = ((f"`{_spelling(name, each)}`", each["help"]) for name, each in arguments.items())
    return _table(f"{title}, Meaning", rows)


def _spelling(name: str, details: dict[str, Any]) -> str:
    more = "..." * (details.get("nargs") == "+")
    if not name.startswith("--"):
        return name.upper() + more
    if details.get("action") is argparse.BooleanOptionalAction:
        return f"{name}|--no-{name[2:]}"
    value = details.get("metavar", "|".join(details.get("choices", ())))
    return f"{name} {value if isinstance(value, str) else ' '.join(value)}{more}".strip()


if __name__ == "__main__":
    for page, text in pages().items():
        (DOCS / page).write_text(text)
