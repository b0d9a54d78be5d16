"""The commands that describe and check stores."""

from collections.abc import Iterator
from typing import Any

from galscale.cli.options import Command, path, running

_STORE = {"store": path("a halo store, a catalogue or a model")}
_LONGEST_LIST = 12

COMMANDS = {
    "info": Command("describe a store, finished or not, or a model", _STORE, {}),
    "verify": Command(
        "find missing, truncated and corrupt files",
        _STORE,
        {"how to run": running("--workers", "--cluster", "--quiet")},
    ),
}


def outline(description: dict[str, Any], indent: str = "") -> Iterator[str]:
    """The lines that show what `info` returns."""
    for name, value in description.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{name}:"
            yield from outline(value, indent + "  ")
        elif value not in (None, [], {}):
            yield f"{indent}{name}: {_text(value)}"


def _text(value: Any) -> str:
    if isinstance(value, list):
        if len(value) > _LONGEST_LIST and not isinstance(value[0], str):
            return f"{_text(value[0])} … {_text(value[-1])} ({len(value)} values)"
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
