"""The exceptions that galscale raises when it refuses a request, and checks of settings."""

from collections.abc import Collection
from pathlib import Path
from typing import Any


class GalscaleError(Exception):
    """A refusal. Its message names the thing, what was found, what was expected and the remedy."""


class Changed(GalscaleError):
    """An output holds a run with other inputs or settings."""


class Interrupted(GalscaleError):
    """The machine failed, not the request: the work done so far is good."""


class Damaged(Interrupted):
    """A store is not as it was written. A run that reads it can go on after a repair."""


def check_choice(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise GalscaleError(f"{option} is {value!r}; expected one of {', '.join(choices)}.")


def check_mass(option: str, value: float) -> None:
    # Small values are logarithms or code units, which would silently cut nothing.
    if not (value == 0 or 1e4 <= value <= 1e17):
        raise GalscaleError(f"{option} is {value:g}; expected Msun, such as 5e10, or 0 for no cut.")


def refuse_changed(path: Path | str, before: dict[str, Any], now: dict[str, Any]) -> None:
    """Refuse to take the output of a run with other inputs or settings for this one's."""
    changes = [
        f"the {name.replace('_', ' ')} have changed"
        if name.endswith(("_files", "_factors"))
        else f"{name} was {before.get(name)!r} and is now {now.get(name)!r}"
        for name in sorted(before | now)
        if before.get(name) != now.get(name)
    ]
    if changes:
        raise Changed(
            f"{path} holds another run: {'; '.join(changes)}. "
            "Choose another output path, or replace it with --overwrite."
        )
