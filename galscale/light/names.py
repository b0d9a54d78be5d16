"""Lists of bands or lines, as users give them."""

from typing import Any

import numpy as np

from galscale.errors import GalscaleError


def listed(names: Any) -> list[Any]:
    """The items of a sequence, of text with commas, or of "none"."""
    if isinstance(names, str):
        return [] if names.lower() == "none" else [n.strip() for n in names.split(",") if n.strip()]
    return list(names) if np.iterable(names) else [names]


def check_distinct(kind: str, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise GalscaleError(
                f"{kind} has {name!r} {names.count(name)} times; expected each name once, "
                "since names label the results. Remove the repeats."
            )
