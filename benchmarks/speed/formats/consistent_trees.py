"""A small box's Consistent-Trees, as text and in HDF5, tiled into a large one."""

import re
from pathlib import Path

import h5py
import numpy as np

SAMPLES = Path(__file__).parents[4] / "shared/data/trees"
TEXT, HDF5 = SAMPLES / "ctrees_L20_n56/tree_0_0_0.dat", SAMPLES / "uchuu_L20_n56/forest_0.h5"
ID_COLUMNS, POSITION_COLUMNS = (1, 3, 5, 6, 7, 29), (17, 18, 19)
IDS = ("id", "desc_id", "pid", "upid")
FIELDS = ["scale", "id", "pid", "upid", "Mvir", "vmax", "Halfmass_Radius"]
FIELDS += ["x", "y", "z", "vx", "vy", "vz"]


def three_digits(numbers):
    return np.asarray(numbers)[..., None] // [100, 10, 1] % 10 + ord("0")


def tile_text(path, per_side):
    """Each copy is one template, with its number before ids and its offset in positions."""
    header, trees, body = re.split(r"(?m)^(\d+) *\n", TEXT.read_text(), maxsplit=1)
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


def tile_hdf5(path, per_side):
    """Only the columns that are read."""
    cells = np.array([*np.ndindex(*[per_side] * 3)])
    with h5py.File(HDF5) as small, h5py.File(path, "w") as large:
        for name in ("simulation_params", "ForestInfo"):
            small.copy(name, large)
        large.attrs.update({n: small.attrs[n] * len(cells) for n in ("Nhalos", "Ntrees")})
        size = small["simulation_params"].attrs["Boxsize"]
        large["simulation_params"].attrs["Boxsize"] = size * per_side
        for name in {*FIELDS, *IDS, "num_prog", "mmp", "Snap_idx", "sam_Mvir"}:
            values = np.tile(small["Forests"][name], (len(cells), 1))
            if name in IDS:
                values += (values >= 0) * 10**6 * np.arange(len(cells))[:, None]
            elif name in tuple("xyz"):
                values += size * cells[:, "xyz".index(name), None]
            large[f"Forests/{name}"] = values.ravel()
        return values.size
