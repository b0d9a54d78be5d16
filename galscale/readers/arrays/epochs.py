"""Plain arrays that end before their last snapshot: what held only at that one no longer does."""

from dataclasses import replace

import numpy as np

from galscale.source import Branches


def end_early(branches: Branches) -> Branches:
    """Given histories that are cut short already. A satellite yet to fall in is its own host."""
    branches = replace(branches, final_position=None, velocity=None)
    if branches.inside_host is None:
        return branches
    free = ~branches.is_central & ~branches.inside_host[:, -1]
    host_id, host_mass = branches.host_id, branches.host_mass
    if host_id is not None:
        host_id = np.where(free, branches.halo_id, host_id)
    if host_mass is not None:
        # Its own group's mass is not in the file, but a central is nearly all of its group.
        host_mass = np.where(free[:, None], branches.subhalo_mass, host_mass)
    is_central = branches.is_central | free
    return replace(branches, is_central=is_central, host_id=host_id, host_mass=host_mass)
