"""`ingest` of Consistent-Trees text against ytree, on copies of a small box tiled into a large one.

python benchmarks/ingest_consistent_trees.py [COPIES_PER_SIDE] [TREE_FILE]

The default of 7 copies a side makes 12.7 million rows, and needs 7.5 GB in the temporary folder.
"""

from commands import run  # isort: skip
from timing import cpu_seconds, report  # isort: skip

import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np

import galscale

os.environ["TQDM_DISABLE"] = "1"
SAMPLE = Path(__file__).parents[2] / "shared/data/trees/ctrees_L20_n56/tree_0_0_0.dat"
ID_COLUMNS, POSITION_COLUMNS = (1, 3, 5, 6, 7, 29), (17, 18, 19)
FIELDS = ["scale", "id", "pid", "upid", "Mvir", "vmax", "Halfmass_Radius"]
FIELDS += ["x", "y", "z", "vx", "vy", "vz"]
SMALL_BLOCK = 4096


def three_digits(numbers):
    return np.asarray(numbers)[..., None] // [100, 10, 1] % 10 + ord("0")


def tile(sample, path, per_side):
    """Each copy is one template, with its number before ids and its offset in positions."""
    header, trees, body = re.split(r"(?m)^(\d+) *\n", sample.read_text(), maxsplit=1)
    size = int(float(re.search(r"box size = (\S+)", header)[1]))
    lines, whole_parts = [], []
    for words in map(str.split, body.splitlines()):
        is_row = words[0] != "#tree"
        for column in ID_COLUMNS if is_row else [1]:
            words[column] = "-1" if words[column] == "-1" else f"@..{int(words[column]):06}"
        for column in POSITION_COLUMNS if is_row else []:
            whole, fraction = words[column].split(".")
            words[column] = f"$...{fraction}"
            whole_parts.append(int(whole))
        lines.append(" ".join(words) + "\n")
    text = np.frombuffer("".join(lines).encode(), np.uint8).copy()
    ids, positions = (np.flatnonzero(text == ord(mark))[:, None] + range(3) for mark in "@$")
    whole_parts = np.reshape(whole_parts, (-1, 3))
    with path.open("wb") as stream:
        header = re.sub(r"box size = \S+", f"box size = {size * per_side}.000000", header)
        stream.write(f"{header}{int(trees) * per_side**3}\n".encode())
        for copy, cell in enumerate(np.ndindex(*[per_side] * 3)):
            text[ids] = three_digits(copy)
            text[positions] = three_digits((whole_parts + size * np.array(cell)).ravel())
            stream.write(text)
    return len(whole_parts) * per_side**3


def with_ytree(path):
    """Main branches only: no hosts, tracers, features or store."""
    import ytree

    arbor, branches = ytree.load(str(path)), []
    for tree in arbor:
        # One call parses a tree's text once for all fields; the public calls parse it for each.
        arbor._node_io.get_fields(tree, fields=[*FIELDS, "desc_uid"], root_only=False)
        rows = tree._prog_field_indices
        branches.append([np.asarray(tree.field_data[field])[rows] for field in FIELDS])
    return branches


def overdensities(store):
    return np.sort(galscale.open(store).temporal.sel(feature="overdensity_3mpc")[:, -1].values)


per_side = int(sys.argv[1]) if len(sys.argv) > 1 else 7
sample = Path(sys.argv[2]) if len(sys.argv) > 2 else SAMPLE
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    trees, store = folder / "tree_0_0_0.dat", folder / "halos.zarr"
    sample_rows = tile(sample, trees, 1)
    peer = cpu_seconds(lambda: with_ytree(trees)) / sample_rows
    small = overdensities(galscale.ingest(trees, store, progress=False))  # this compiles, too

    # A default block holds all of the smaller box, so memory is compared at a smaller block size.
    memories = {}
    for side in (max(int(per_side / 10 ** (1 / 3)), 1), per_side):
        rows = tile(sample, trees, side)
        memories[rows] = run("ingest", trees, store, "--overwrite", "--block-size", SMALL_BLOCK)[1]
    before = os.times()
    elapsed, memory = run("ingest", trees, store, "--overwrite")
    seconds = sum(os.times()[2:4]) - sum(before[2:4])  # the command's CPU time, as for ytree
    large = overdensities(store)
    # A periodic box tiled with itself has the same environments.
    np.testing.assert_allclose(large[per_side**3 // 2 :: per_side**3], small, rtol=1e-4)

report("Consistent-Trees ingest", seconds / rows, "ytree", peer, 15, "row")
print(f"{rows:,} rows, {len(large):,} haloes: {elapsed:.1f} s, {memory / 1e9:.2f} GB")
(few, low), (many, high) = memories.items()
print(
    f"Peak memory in blocks of {SMALL_BLOCK:,}: {low / 1e9:.2f} GB for {few:,} rows, "
    f"{high / 1e9:.2f} GB for {many:,} ({high / low - 1:+.0%})"
)
