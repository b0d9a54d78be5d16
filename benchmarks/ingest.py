"""`ingest` of GADGET-4 trees, on copies of the example box tiled into a large one.

python benchmarks/ingest.py [COPIES_PER_SIDE]
"""

from commands import run  # isort: skip

import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

import galscale
from galscale.workflow import EXAMPLE


def tile(folder, per_side):
    """Returns the number of tree rows."""
    copies = per_side**3
    counts = {"GroupNr": [], "SubhaloNr": []}
    for path in [*sorted(EXAMPLE.glob("fof_*")), EXAMPLE / "trees.hdf5"]:
        with h5py.File(path) as small, h5py.File(folder / path.name, "w") as large:
            small.copy("Header", large)
            header = large["Header"].attrs
            for name in (n for n in header if n.endswith(("_Total", "_ThisFile"))):
                header[name] *= np.uint64(copies)
            for group in {"Group", "TreeTable", "TreeHalos"} & small.keys():
                for name, values in small[group].items():
                    large[f"{group}/{name}"] = np.concatenate([values[...]] * copies)
            if "TreeHalos" not in small:
                counts["GroupNr"].append(int(small["Header"].attrs["Ngroups_Total"]))
                counts["SubhaloNr"].append(int(small["Header"].attrs["Nsubhalos_Total"]))
                continue
            for name in ("Parameters", "TreeTimes"):
                small.copy(name, large)
            halos, rows = large["TreeHalos"], len(small["TreeHalos/SnapNum"])
            copy, size = np.arange(copies).repeat(rows), small["Parameters"].attrs["BoxSize"]
            for name, by_snapshot in counts.items():
                halos[name][...] += copy * np.array(by_snapshot)[halos["SnapNum"][...]]
            halos["SubhaloPos"][...] += size * np.transpose(np.unravel_index(copy, [per_side] * 3))
            lengths = large["TreeTable/Length"][...]
            large["TreeTable/StartOffset"][...] = np.cumsum(lengths) - lengths
            large["Parameters"].attrs["BoxSize"] = size * per_side
    return copies * rows


def overdensities(store):
    return np.sort(galscale.open(store).temporal.sel(feature="overdensity_3mpc")[:, -1].values)


per_side = int(sys.argv[1]) if len(sys.argv) > 1 else 10
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    rows = tile(folder, per_side)
    seconds, memory = run("ingest", folder, folder / "large.zarr")
    large = overdensities(folder / "large.zarr")
    small = overdensities(galscale.ingest(EXAMPLE, folder / "small.zarr", progress=False))
    # A periodic box tiled with itself has the same environments.
    np.testing.assert_allclose(large[per_side**3 // 2 :: per_side**3], small, rtol=1e-4)
print(
    f"ingest of {rows:,} rows, {len(large):,} haloes: {seconds:.1f} s, "
    f"{seconds / rows * 1e6:.2f} µs per row, {memory / 1e9:.2f} GB"
)
