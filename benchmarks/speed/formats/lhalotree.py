"""The example box in LHaloTree's two forms, tiled into a large one."""

import numpy as np

from benchmarks.speed.formats.consistent_trees import SAMPLES
from galscale.timegrid import TNG_SCALE_FACTORS
from tests.lhalotree_files import BINARY_RUN, RUN, example_trees, write_binary, write_hdf5

FOR_YTREE = {
    "path": SAMPLES / "lhalotree_L20_n56/trees_099.0",  # the same box, with all of its links
    "fields": ["Len", "SnapNum", "Vmax", "x", "y", "z", "vx", "vy", "vz"],
    "scale_factors": TNG_SCALE_FACTORS,
    "parameters": {
        **{"HubbleParam": 0.6774, "Omega0": 0.3089, "OmegaLambda": 0.6911, "BoxSize": 20},
        **{"PeriodicBoundariesOn": 1, "ComovingIntegrationOn": 1, "UnitMass_in_g": 1.989e43},
        **{"UnitVelocity_in_cm_per_s": 1e5, "UnitLength_in_cm": 3.085678e24},
    },
}


def tile(folder, per_side, hdf5):
    """Returns the number of rows, and the options that the files need."""
    trees = example_trees()
    if hdf5:  # a group for each tree is slow to read, and a real run's trees are far larger
        trees = [_joined(trees)]
    copies = []
    for number, cell in enumerate(np.ndindex(*[per_side] * 3)):
        for tree in map(np.copy, trees):
            tree["SubhaloPos"] += RUN["box_size"] * np.float32(cell)
            tree["SubhaloNumber"] += 1000 * number
            copies.append(tree)
    (write_hdf5 if hdf5 else write_binary)(folder, copies)
    options = (RUN if hdf5 else BINARY_RUN) | {"box_size": RUN["box_size"] * per_side}
    return sum(map(len, copies)), options


def _joined(trees):
    forest, lengths = np.concatenate(trees), list(map(len, trees))
    starts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    for link in ("FirstProgenitor", "FirstHaloInFOFGroup"):
        forest[link] += (forest[link] >= 0) * starts
    return forest
