"""How `info` is printed."""

from collections.abc import Iterator
from typing import Any

_LONGEST_LIST = 12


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
