"""The example box in SubLink's layout, tiled into a large one; and as the TNG API's branches."""

import h5py
import numpy as np

from galscale.workflow import EXAMPLE
from tests.sublink_runs import TREES, sample_run, write

FILES = 8
FIELDS = [
    *("SnapNum", "SubfindID", "SubhaloGrNr", "SubhaloMassType", "SubhaloHalfmassRadType"),
    *("SubhaloPos", "SubhaloVel", "SubhaloVmax", "GroupFirstSub", "GroupMassType", "GroupVel"),
]


def tile(folder, per_side):
    """Returns the numbers of rows and of haloes."""
    box, copies, shape = sample_run(EXAMPLE), per_side**3, [per_side] * 3
    small, final = box.tree_columns()[0], box.at(99)
    rows, side = len(small["SnapNum"]), box.header["BoxSize"]
    small = {name: small[name] for name in small if name in (*FIELDS, "Mass") or name[-2:] == "ID"}
    leaves = np.flatnonzero(small["FirstProgenitorID"] < 0)
    leaf = small["SubhaloID"][leaves[np.searchsorted(leaves, np.arange(rows))]]
    small["MainLeafProgenitorID"] = small["LastProgenitorID"] = leaf
    strides = {name: 10**11 for name in small if name[-2:] == "ID"}
    for name in ("SubfindID", "SubhaloGrNr", "GroupFirstSub"):
        strides[name] = np.zeros(100, np.int32)
        np.maximum.at(
            strides[name], small["SnapNum"], small[name.replace("GroupFirstSub", "SubfindID")] + 1
        )
        strides[name] = strides[name][small["SnapNum"]]

    def copied(number):
        shift = np.float32(side * np.array(np.unravel_index(number, shape)))
        moved = {n: np.where(small[n] < 0, -1, small[n] + number * s) for n, s in strides.items()}
        return small | moved | {"SubhaloPos": small["SubhaloPos"] + shift}

    ends = []
    (folder / TREES).mkdir(parents=True)
    for file, numbers in enumerate(np.array_split(np.arange(copies), min(FILES, copies))):
        with h5py.File(folder / TREES / f"tree_extended.{file}.hdf5", "w") as trees:
            for name, values in small.items():
                trees.create_dataset(name, (rows * len(numbers), *values.shape[1:]), values.dtype)
            for place, number in enumerate(numbers.tolist()):
                columns = copied(number)
                for name, values in columns.items():
                    trees[name][place * rows : (place + 1) * rows] = values
                ends.append({name: values[final] for name, values in columns.items()})
    box.rows = {name: np.concatenate([end[name] for end in ends]) for name in small}
    box.header["BoxSize"] = side * per_side
    box.write_catalogue(folder / "output", 99)
    offsets = {name: box.rows[name] for name in ("SubhaloID", "LastProgenitorID")}
    offsets["RowNum"] = (final + rows * np.arange(copies)[:, None]).ravel()
    offsets = {f"Subhalo/SubLink/{name}": values for name, values in offsets.items()}
    write(
        folder / "postprocessing/offsets/offsets_099.hdf5", offsets | {"FileOffsets/Subhalo": [0]}
    )
    return copies * rows, copies * len(final)


def write_api(folder, count):
    """The branches of the first subhaloes. Returns their rows, and the options that they need."""
    box = sample_run(EXAMPLE)
    return sum(len(box.branch(row)) for row in box.at(99)[:count]), box.write_api(
        folder, range(count)
    )
