"""The script that runs FSPS: `python fsps_process.py REQUEST RESULT`.

It has a process to itself, because FSPS keeps global state and ends the process on an error.
REQUEST is JSON. RESULT becomes an .npz file, of the populations or of a `refusal`.
"""

import json
import sys
from difflib import get_close_matches
from typing import Any

import numpy as np

_SWITCHES = ("add_", "use_", "cloudy_dust", "smooth_velocity")
_CHOICES = ("imf_type", "tpagb_norm_type", "evtype", "dust_type", "wgp", "afeindx")


class Refusal(Exception):
    pass


def measure(population: Any, node: int, settings: dict[str, float]) -> list[np.ndarray]:
    """Continuum, lines and surviving mass at every age, at one of FSPS's metallicities."""
    like_stars = {"gas_logz": np.log10(population.zlegend[node] / population.solar_metallicity)}
    for name, value in (like_stars | settings).items():
        population.params[name] = value
    spectrum = population.get_spectrum(zmet=node + 1, tage=0)[1]
    return [np.array(a) for a in (spectrum, population.emline_luminosity, population.stellar_mass)]


def check_names(chosen: dict[str, float], known: list[str]) -> None:
    for name, value in chosen.items():
        if name not in known:
            similar = ", ".join(get_close_matches(name, known)) or "imf_type"
            raise Refusal(f"FSPS has no parameter {name}; expected one such as {similar}.")
        if name.startswith(_SWITCHES) and value not in (0, 1):
            raise Refusal(f"The FSPS parameter {name} is {value}; expected true or false.")
        if name.startswith(_CHOICES) and not isinstance(value, int):
            raise Refusal(f"The FSPS parameter {name} is {value}; expected a whole number.")


def check_effects(population: Any, settings: dict[str, float], defaults: dict[str, float]) -> None:
    """Refuse a setting if going back to its default changes nothing.

    Which ones matter depends on the others and on how FSPS was built, so this asks FSPS.
    """
    solar = int(np.abs(np.log(population.zlegend / population.solar_metallicity)).argmin())
    for name, value in settings.items():
        others = {other: settings[other] for other in settings if other != name}
        # The gas follows the stars unless its metallicity is set.
        if name != "gas_logz" and value == (others := others | {name: defaults[name]})[name]:
            continue
        for node in (solar, 0, len(population.zlegend) - 1):
            results = measure(population, node, others), measure(population, node, settings)
            if not all(np.allclose(a, b, 1e-9, 1e-60) for a, b in zip(*results, strict=True)):
                break
        else:
            raise Refusal(
                f"The FSPS parameter {name}={value} changes nothing in this build of FSPS, with "
                "the other settings as they are. Leave it out, or set what it depends on (as imf1 "
                "does on imf_type=2, and dust_index on dust2)."
            )


def populations(base: dict[str, float], chosen: dict[str, float]) -> dict[str, Any]:
    import fsps

    settings = base | chosen
    at_start = {"cloudy_dust": bool(settings.pop("cloudy_dust", 0))}
    if at_start["cloudy_dust"] and not settings["add_neb_emission"]:
        raise Refusal("cloudy_dust changes nothing without add_neb_emission. Leave one out.")
    population = fsps.StellarPopulation(zcontinuous=0, nebemlineinspec=False, **at_start, **base)
    defaults = {name: population.params[name] for name in population.params.all_params}
    check_names(chosen, [*defaults, *at_start])
    try:
        check_effects(population, settings, defaults)
        grid = [measure(population, node, settings) for node in range(len(population.zlegend))]
    except AssertionError as error:  # python-fsps's own checks
        raise Refusal(f"FSPS refused a parameter: {error}. Choose another value.") from error
    continuum, lines, surviving = (np.array(part, np.float32) for part in zip(*grid, strict=True))
    facts = {
        "version": fsps.__version__,
        "libraries": [name.decode().strip() for name in population.libraries],
        "solar_metallicity": float(population.solar_metallicity),
        "parameters": defaults | settings,
    }
    return {
        "metallicities": population.zlegend,
        "log_years": population.ssp_ages,
        "wavelengths": population.wavelengths,
        "resolutions": population.resolutions,
        "line_wavelengths": population.emline_wavelengths,
        "continuum": continuum,
        "line_luminosity": lines,
        "surviving_fraction": surviving,
        "facts": json.dumps(facts),
    }


if __name__ == "__main__":
    try:
        result = populations(**json.loads(sys.argv[1]))
    except Refusal as refusal:
        result = {"refusal": str(refusal)}
    np.savez(sys.argv[2], **result)
