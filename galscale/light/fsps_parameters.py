"""Which of FSPS's parameters a table can honour."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from galscale.errors import GalscaleError

DEFAULTS = {"imf_type": 1, "add_neb_emission": 1}
"""Where galscale's differ from python-fsps's."""

_REASONS = {
    "sfh tau const sf_start sf_trunc tage fburst tburst sf_slope": (
        "each galaxy brings its own star formation history. Leave it out"
    ),
    "zmet logzsol zcontinuous pmetals": (
        "the table spans every metallicity, and each galaxy brings its own. Leave it out"
    ),
    "afe": "the table is made on FSPS's own grid. Set afeindx instead",
    "zred redshift_colors add_igm_absorption igm_factor": (
        "the table is in the rest frame. Use `observe --redshift`"
    ),
    "compute_vega_mags vactoair_flag": (
        "galscale gives AB magnitudes and vacuum wavelengths. Convert them afterwards"
    ),
    "compute_light_ages": "ages do not add up over time bins as light does. Leave it out",
    "nebemlineinspec": "galscale draws the lines itself. Use `observe --no-spectrum-lines`",
    "smooth_lsf": "it does nothing without a call of set_lsf. Use sigma_smooth",
    "dust_clumps": "FSPS no longer supports it. Leave it out",
}
_REFUSED = {name: reason for names, reason in _REASONS.items() for name in names.split()}

# Beyond these FSPS takes the edge of its grid, without a word.
_RANGES = {
    "gas_logu": (-4, -1),
    "gas_logz": (-2, 0.2),
    "agn_tau": (5, 150),
    **dict.fromkeys(("frac_obrun", "frac_nodust", "duste_gamma"), (0, 1)),
    **dict.fromkeys(("dust1", "dust2", "dust3"), (0, math.inf)),
}


def checked_parameters(parameters: Any) -> dict[str, float]:
    """Numbers by name, from a mapping or from NAME=VALUE. FSPS itself judges the names."""
    if isinstance(parameters, Mapping):
        pairs = list(parameters.items())
    else:
        texts = [parameters] if isinstance(parameters, str) else parameters
        settings = [setting for text in texts for setting in text.split(",") if setting.strip()]
        pairs = [setting.partition("=")[::2] for setting in settings]
    checked: dict[str, float] = {}
    for given, value in pairs:
        name = str(given).strip().lower()
        if name in _REFUSED:
            raise GalscaleError(f"The FSPS parameter {name} cannot be set: {_REFUSED[name]}.")
        if name in checked:
            raise GalscaleError(f"The FSPS parameter {name} is given twice. Keep one.")
        checked[name] = number = _number(name, value)
        lowest, highest = _RANGES.get(name, (-math.inf, math.inf))
        if not lowest <= number <= highest:
            raise GalscaleError(
                f"The FSPS parameter {name} is {number:g}; expected {lowest:g} to {highest:g}, "
                "the range of FSPS's models. Choose a value in it."
            )
    return dict(sorted(checked.items()))


def _number(name: str, value: Any) -> float:
    """Whole numbers and switches become ints, so that equal settings are recorded alike."""
    text = str(value).strip().lower()
    try:
        numeric = isinstance(value, Real | np.bool_)
        number = float(value if numeric else {"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise GalscaleError(
            f"The FSPS parameter {name} is {value!r}; expected a number, true or false. Write "
            "NAME=VALUE, as in imf_type=2."
        )
    return int(number) if number.is_integer() else number
