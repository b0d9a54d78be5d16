"""For files that do not describe themselves: what the user, the presets and the files say, merged.

run = stated(options, path, ("box_size", "hubble", "omega_matter"), Simulation(name=in_header))
"""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from galscale.errors import GalscaleError
from galscale.readers.options import ReadOptions, flag
from galscale.readers.presets import NAMES, Simulation, preset
from galscale.readers.scale_factors import read_scale_factors
from galscale.timegrid import SAME_EPOCH, Cosmology

__all__ = ["OPTIONS", "Simulation", "stated"]

# Each with what it is, the values that it can sensibly have, and how far rounding may move it.
_NUMBERS = {
    "box_size": ("the side of the box in Mpc/h", (1, 9999), 2e-3),
    "particle_mass": ("the dark-matter particle's mass in Msun/h", (1e3, 1e13), 2e-2),
    "hubble": ("H0 / (100 km/s/Mpc)", (0.2, 1.5), 1e-2),
    "omega_matter": ("Ωm, a fraction", (0.01, 1.5), 1e-2),
    "omega_baryon": ("Ωb, a fraction", (0, 0.5), 3e-2),
}
_MEANINGS = {name: about[0] for name, about in _NUMBERS.items()} | {
    "scale_factors": "a text file that lists the snapshots' scale factors"
}
OPTIONS = ("simulation", *_MEANINGS)
"""For `Reader.accepts`."""


def stated(
    options: ReadOptions, source: Path, needs: Sequence[str], found: Simulation | None = None
) -> Simulation:
    """All that is known of the run in `source`, or a refusal unless that includes `needs`.

    `needs` are fields of `Simulation`. `found` is what the files say themselves; its name, if it
    is a preset's, brings that preset in. A reader lists `options.scale_factors` in its `files`.
    """
    found = found or Simulation()
    accounts = {
        "the files": found,
        "the options": _from_options(options),
        f"--simulation {options.simulation}": _named(options.simulation),
        f"{found.name}, which the files name": preset(found.name or "") or Simulation(),
    }
    names = [run.name for run in list(accounts.values())[2:] if run.name]
    if len(set(names)) > 1:
        raise GalscaleError(
            f"--simulation is {names[0]}, but {source} is from {names[1]}. Leave the option out."
        )
    facts = {f.name: _agreed(f.name, accounts, source) for f in fields(Simulation)[1:]}
    run = Simulation(names[0] if names else found.name, **facts)
    if missing := [name for name in needs if getattr(run, name) is None]:
        wanted = "".join(f"\n  {flag(name)}: {_MEANINGS[name]}" for name in missing)
        other_way = "" if names else f"\nOr name a public run with --simulation: {NAMES}."
        raise GalscaleError(f"{source} does not describe its simulation. Give:{wanted}{other_way}")
    if run.hubble is not None and run.omega_matter is not None:
        Cosmology(run.hubble, run.omega_matter, run.omega_baryon)  # refuses Ωb above Ωm
    return run


def _named(name: str | None) -> Simulation:
    if name is None:
        return Simulation()
    if (run := preset(name)) is None:
        raise GalscaleError(
            f"--simulation is {name!r}; expected {NAMES}. Describe any other run with "
            f"{', '.join(map(flag, _MEANINGS))}."
        )
    return run


def _from_options(options: ReadOptions) -> Simulation:
    given: dict[str, Any] = {}
    for name, (meaning, (low, high), _) in _NUMBERS.items():
        if (value := getattr(options, name)) is not None:
            if not low <= value <= high:
                raise GalscaleError(
                    f"{flag(name)} is {value:g}; expected {meaning}, from {low:g} to {high:g}. "
                    "Check its unit."
                )
            given[name] = float(value)
    if options.scale_factors is not None:
        given["scale_factors"] = read_scale_factors(options.scale_factors)
    return Simulation(**given)


def _agreed(name: str, accounts: dict[str, Simulation], source: Path) -> Any:
    """The first account's value, once the others have confirmed it."""
    said = [(by, v) for by, run in accounts.items() if (v := getattr(run, name)) is not None]
    for by, value in said[1:]:
        if difference := _difference(name, said[0][1], value):
            raise GalscaleError(
                f"{source}: {difference[0]} according to {said[0][0]}, but {difference[1]} "
                f"according to {by}. Correct or leave out whichever is wrong."
            )
    return said[0][1] if said else None


def _difference(name: str, first: Any, second: Any) -> tuple[str, str] | None:
    if name == "gravity_only":
        kinds = {True: "gravity-only", False: "hydrodynamical"}
        return None if first == second else (f"the run is {kinds[first]}", kinds[second])
    if name == "scale_factors":
        # A list may stop early, as that of trees built up to an earlier snapshot does.
        shared = min(len(first), len(second))
        differs = ~np.isclose(first[:shared], second[:shared], rtol=SAME_EPOCH, atol=5e-5)
        if not differs.any():
            return None
        n = int(differs.argmax())
        return f"snapshot {n} has the scale factor {first[n]:.5g}", f"{second[n]:.5g}"
    meaning, _, tolerance = _NUMBERS[name]
    if abs(first - second) <= tolerance * max(first, second):
        return None
    return f"{flag(name)} ({meaning}) is {first:g}", f"{second:g}"
