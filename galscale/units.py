"""Units on users' inputs: astropy's Quantities, and `units` attributes."""

import re
import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from galscale.errors import GalscaleError

# Usual spellings that astropy lacks.
_SPELLINGS = {
    r"\bM_?(sol|sun|☉|⊙)(?!\w)": "Msun",
    r"(?i)\bsolar mass(es)?\b": "Msun",
    r"\b(?:c|comoving )([kM]pc)\b": r"\1",
    r"\b([kMG]?yr|year|Angstrom|angstrom|micron)s\b": r"\1",
    r"(?i)^(dimensionless|unitless|none|(mass )?fraction|-)$": "",
}


def stated_unit(attrs: Mapping[Any, Any]) -> str:
    """In an array's attributes; empty if they name none."""
    unit = attrs.get("units", attrs.get("unit"))
    unit = unit.item() if isinstance(unit, np.ndarray) and unit.size == 1 else unit
    return unit.decode(errors="replace") if isinstance(unit, bytes) else str(unit or "")


def split_quantity(values: Any) -> tuple[Any, str]:
    """The bare numbers of any array, lazy if it is, and the unit that they carried."""
    numbers = values.data if hasattr(values, "isel") else values  # out of xarray's wrapper
    unit = getattr(numbers, "unit", getattr(numbers, "units", None))
    return (numbers, "") if unit is None else (np.asarray(numbers), str(unit))


def in_unit(what: str, values: Any, expected: str) -> Any:
    """Bare numbers. Those that name no unit are taken to be in the `expected` one."""
    numbers, unit = split_quantity(values)
    factor = conversion(what, unit or stated_unit(getattr(values, "attrs", {})), expected)
    return numbers if factor == 1 else np.multiply(numbers, factor)


@lru_cache
def conversion(what: str, found: str, expected: str) -> float:
    """The factor from one unit to the other, or a refusal."""
    if found.strip() in ("", expected):
        return 1.0
    from astropy import units  # slow to import

    spelt = found.strip()
    for pattern, spelling in _SPELLINGS.items():
        spelt = re.sub(pattern, spelling, spelt)
    try:
        with warnings.catch_warnings(action="ignore", category=units.UnitsWarning):
            unit = units.Unit(spelt)
        if isinstance(unit, units.UnitBase):  # a logarithm has no factor
            return float(unit.to(expected))
    except (ValueError, TypeError):
        pass
    raise GalscaleError(
        f"{what} is in {found!r}; expected {expected or 'a pure number'}, or a multiple of that "
        "with no h. Convert it, and correct or remove its unit."
    )
