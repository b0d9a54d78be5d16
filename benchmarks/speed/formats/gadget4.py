"""GADGET-4 runs of any size, from copies of the example box."""

import h5py
import numpy as np

from galscale.workflow import EXAMPLE

TNG300_DENSITY = 1.6
"""Roughly its subhaloes per (Mpc/h)³ at z = 0."""


def write_copies(folder, offsets, box_size):
    """One copy at each offset (copy, axis), in Mpc/h. Returns the number of tree rows."""
    folder.mkdir(parents=True, exist_ok=True)
    copies, counts = len(offsets), {"GroupNr": [], "SubhaloNr": []}
    for path in [*sorted(EXAMPLE.glob("fof_*")), EXAMPLE / "trees.hdf5"]:
        with h5py.File(path) as small, h5py.File(folder / path.name, "w") as large:
            small.copy("Header", large)
            header = large["Header"].attrs
            for name in (n for n in header if n.endswith(("_Total", "_ThisFile"))):
                header[name] *= np.uint64(copies)
            if "TreeHalos" in small:
                return _write_trees(small, large, counts, offsets, box_size)
            for name, values in small.get("Group", {}).items():
                large[f"Group/{name}"] = np.tile(values, (copies, 1))
            counts["GroupNr"].append(int(small["Header"].attrs["Ngroups_Total"]))
            counts["SubhaloNr"].append(int(small["Header"].attrs["Nsubhalos_Total"]))


def _write_trees(small, large, counts, offsets, box_size):
    for name in ("Parameters", "TreeTimes"):
        small.copy(name, large)
    large["Parameters"].attrs["BoxSize"] = box_size
    large["TreeTable/Length"] = lengths = np.tile(small["TreeTable/Length"], len(offsets))
    large["TreeTable/StartOffset"] = np.cumsum(lengths) - lengths
    columns = {name: values[...] for name, values in small["TreeHalos"].items()}
    for name, values in columns.items():
        shape = (lengths.sum(), *values.shape[1:])
        dataset = large.create_dataset(f"TreeHalos/{name}", shape, values.dtype)
        stride = np.array(counts[name])[columns["SnapNum"]] if name in counts else None
        for copy, offset in enumerate(np.float32(offsets)):
            own = values if stride is None else values + copy * stride
            if name == "SubhaloPos":
                own = values + offset
                own -= np.float32(box_size) * (own >= box_size)
            dataset[copy * len(values) : (copy + 1) * len(values)] = own
    return int(lengths.sum())


def tiled(folder, per_side):
    """Side by side. Returns the number of tree rows."""
    return write_copies(folder, 20.0 * np.array([*np.ndindex(*[per_side] * 3)]), 20.0 * per_side)


def like_tng300(folder, copies, seed):
    """Overlapping at random, to TNG300's density of subhaloes. Returns the number of tree rows."""
    with h5py.File(EXAMPLE / "fof_subhalo_tab_099.hdf5") as file:
        subhaloes = copies * int(file["Header"].attrs["Nsubhalos_Total"])
    box_size = max((subhaloes / TNG300_DENSITY) ** (1 / 3), 20.0)
    offsets = np.random.default_rng(seed).uniform(0, box_size, (copies, 3))
    return write_copies(folder, offsets, box_size)
