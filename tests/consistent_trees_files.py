"""The trimmed Consistent-Trees sample as words, and writers of other files from them."""

import gzip
import re
from pathlib import Path

import h5py
import numpy as np

SAMPLE = Path(__file__).parent / "data" / "ctrees_L20_n56_trimmed" / "tree_0_0_0.dat.gz"
TEXT = gzip.decompress(SAMPLE.read_bytes()).decode()
HEADER, _, _BODY = re.split(r"(?m)^(\d+) *\n", TEXT, maxsplit=1)
NAMES = [re.sub(r"\(\d+\)", "", name) for name in HEADER[1:].splitlines()[0].split()]
IDS = ("id", "desc_id", "pid", "upid")


def sample_trees():
    """A list of trees, each a list of rows, each a dictionary of words."""
    return [
        [dict(zip(NAMES, line.split(), strict=True)) for line in tree.splitlines()[1:]]
        for tree in _BODY.split("#tree")[1:]
    ]


def all_rows(trees):
    return [row for tree in trees for row in tree]


def as_text(trees):
    names = " ".join(trees[0][0] if trees else NAMES)
    lines = [f"#{names}", *HEADER.splitlines()[1:], str(len(trees))]
    for tree in trees:
        lines += [f"#tree {tree[0]['id']}", *(" ".join(row.values()) for row in tree)]
    return "\n".join(lines) + "\n"


def write_text(folder, trees, side=1, suffix=""):
    folder.mkdir(exist_ok=True)
    for number, cell in enumerate(np.ndindex(side, side, side)):
        data = as_text(trees[number :: side**3]).encode()
        name = "tree_{}_{}_{}.dat".format(*cell) + suffix
        (folder / name).write_bytes(gzip.compress(data, 1) if suffix else data)
    return folder


def write_hdf5(folder, trees, files=1, contiguous=True, linked_from="."):
    """In uchuutools' layout, with what the reader has no use for left out."""
    folder.mkdir(exist_ok=True)
    names = [name for name in trees[0][0] if re.fullmatch(r"[\w?]+", name)]
    dtype = [(name.rstrip("?"), "i8" if name in IDS else "f8") for name in names]
    with h5py.File(folder / "forest.h5", "w") as container:
        container.attrs.update(Nfiles=files, TotNforests=len(trees))
        for number in range(files):
            name, own = f"forest_{number}.h5", trees[number::files]
            container[f"File{number}"] = h5py.ExternalLink(f"{linked_from}/{name}", "/")
            rows = [tuple((int if n in IDS else float)(r[n]) for n in names) for r in all_rows(own)]
            table = np.array(rows, dtype)
            columns = {n: table[n] for n in table.dtype.names} if contiguous else {"halos": table}
            with h5py.File(folder / name, "w") as file:
                file.attrs.update({"Nhalos": len(table), "Ntrees": len(own)})
                file.attrs["contiguous-halo-props"] = contiguous
                file["ForestInfo"] = np.zeros(0, [("ForestID", "i8")])
                file.create_group("simulation_params").attrs.update(
                    Boxsize=20.0, Omega_M=0.3089, Omega_L=0.6911, hubble=0.6774
                )
                file.create_group("Forests").update(columns)
    return folder
