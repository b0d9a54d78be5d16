"""From main branches to the columns of a halo store: everything but the environment."""

from dataclasses import dataclass

import numpy as np

from galscale.columns import Columns
from galscale.constants import GRAVITY
from galscale.errors import GalscaleError
from galscale.halos.accretion import MIN_BINS, accretion_rate, beta, log10_positive
from galscale.halos.histories import Sampling, fill_starless_bins
from galscale.halos.infall import infall_snapshot, satellite_features
from galscale.schema import Flag
from galscale.source import Branches

CIRCULAR_VELOCITIES = ("proxy", "vmax")


@dataclass
class Measured:
    variables: Columns
    """Under their names in the store."""
    features: Columns
    """(halo, time) if temporal and (halo) if static."""
    tracer_id: np.ndarray | None
    """(halo, time): the halo's own id among the tracers that it is measured against, or -1."""


def measure_branches(branches: Branches, sampling: Sampling, circular_velocity: str) -> Measured:
    """Measure haloes that have dark matter at the last snapshot."""
    present = branches.subhalo_mass > 0
    first = present.argmax(axis=1)
    variables: Columns = {
        "halo_id": branches.halo_id,
        "is_central": branches.is_central,
        "peak_mass": np.fmax.reduce(branches.subhalo_mass, axis=1),
    }
    features: Columns = {"start_time": sampling.ages[first]}
    for name, mass in (("subhalo", branches.subhalo_mass), ("host", branches.host_mass)):
        if mass is not None:
            history = np.nan_to_num(sampling.interpolate(mass))
            variables |= {f"{name}_mass_history": history, f"{name}_mass": history[:, -1]}
            features |= _growth(name, history, sampling.grid.edges)
    exists = variables["subhalo_mass_history"] > 0
    flags = Flag.SHORT_BRANCH * (exists.sum(axis=1) < min(MIN_BINS, exists.shape[1]))
    flags |= Flag.TRUNCATED_BRANCH * ((first == 0) & (sampling.before[0] < 0))

    if branches.half_mass_radius is not None:
        radius = np.where(exists, sampling.interpolate(branches.half_mass_radius), np.nan)
        variables["half_mass_radius_history"] = features["half_mass_radius"] = radius
    features |= _circular_velocity(circular_velocity, branches, sampling, variables)

    infall = None
    if branches.inside_host is not None:
        infall, never_outside = infall_snapshot(present, branches.inside_host)
        variables["infall_time"] = np.where(branches.is_central, np.nan, sampling.ages[infall])
        flags |= Flag.NEVER_OUTSIDE_HOST * (never_outside & ~branches.is_central)
    features |= satellite_features(branches, sampling.scale_factors, infall)

    tracer_id = None
    if branches.position is not None:
        rows, snapshot = np.arange(len(first))[:, None], sampling.nearest_present(present)
        positions = np.where(exists[..., None], branches.position[rows, snapshot], np.nan)
        variables |= {"position_history": positions, "position": positions[:, -1]}
        if branches.tracer_id is not None:
            tracer_id = np.where(
                snapshot == sampling.nearest, branches.tracer_id[rows, snapshot], -1
            )
    elif branches.final_position is not None:
        variables["position"] = branches.final_position

    for name in ("host_id", "velocity", "sfr_history"):
        if (values := getattr(branches, name)) is not None:
            variables[name] = values
    if branches.sfr_history is not None and branches.metallicity_history is not None:
        filled = fill_starless_bins(branches.metallicity_history, branches.sfr_history)
        variables["metallicity_history"] = filled
    if branches.flags is not None:
        flags |= branches.flags
    return Measured(variables | {"flags": flags}, features | branches.features, tracer_id)


def _growth(name: str, mass: np.ndarray, edges: np.ndarray) -> Columns:
    rate = accretion_rate(mass, edges)
    return {
        f"{name}_accretion_rate": rate,
        f"{name}_beta": beta(rate, mass, edges),
        f"log_{name}_mass": log10_positive(mass[:, -1]),
        f"log_max_{name}_rate": log10_positive(np.fmax.reduce(np.abs(rate), axis=1)),
    }


def _circular_velocity(
    definition: str, branches: Branches, sampling: Sampling, variables: Columns
) -> Columns:
    """√(G m / R½) with R½ comoving (eq. 6, and G for a unit), or the finder's Vmax."""
    if definition == "vmax":
        if branches.vmax is None:
            raise GalscaleError("The source has no Vmax. Leave --circular-velocity at 'proxy'.")
        return {"circular_velocity": sampling.interpolate(branches.vmax)}
    if "half_mass_radius_history" not in variables:
        return {}
    own = variables["subhalo_mass_history"]
    mass = np.where(branches.is_central[:, None], variables.get("host_mass_history", own), own)
    return {"circular_velocity": np.sqrt(GRAVITY * mass / variables["half_mass_radius_history"])}
