"""Reading main branches with ytree, illustris_python and plain h5py. None measures or writes."""

import os

import h5py
import numpy as np

from galscale.source import Tracers

os.environ["TQDM_DISABLE"] = "1"


def with_ytree(path, fields, **options):
    import ytree

    arbor, branches = ytree.load(str(path), **options), []
    for tree in arbor:
        # One call parses a tree once for all fields; the public calls parse it for each.
        arbor._node_io.get_fields(tree, fields=[*fields, "desc_uid"], root_only=False)
        rows = tree._prog_field_indices
        branches.append([np.asarray(tree.field_data[field])[rows] for field in fields])
    return branches


def with_illustris_python(folder, haloes, fields):
    from illustris_python.sublink import loadTree

    return [loadTree(str(folder / "output"), 99, halo, fields, onlyMPB=True) for halo in haloes]


def with_h5py(folder, min_mass, snapshots):
    """GADGET-4's trees, whole and in memory, in the files' units but for Mpc.

    Returns the histories of the haloes whose peak is `min_mass` or more, the box size, and for each
    of `snapshots` its tracers and the haloes' rows among them.
    """
    with h5py.File(folder / "trees.hdf5") as file:
        halos = {name: values[...] for name, values in file["TreeHalos"].items()}
        starts = np.repeat(file["TreeTable/StartOffset"][...], file["TreeTable/Length"][...])
        hubble, box_size = (file["Parameters"].attrs[name] for name in ("HubbleParam", "BoxSize"))
    snapshot, mass, links = halos["SnapNum"], halos["SubhaloMass"], halos["TreeMainProgenitor"]
    order = np.argsort(snapshot.astype(np.uint8), kind="stable")
    by_snapshot = np.split(order, np.cumsum(np.bincount(snapshot))[:-1])

    def follow(rows):
        table, branches = np.full((len(rows), len(by_snapshot)), -1), np.arange(len(rows))
        while len(rows):
            table[branches, snapshot[rows]] = rows
            going = links[rows] >= 0
            branches, rows = branches[going], (links[rows] + starts[rows])[going]
        return table

    rows = follow(by_snapshot[-1])
    rows = rows[np.where(rows >= 0, mass[rows], 0).max(axis=1) >= min_mass]
    hosts = follow(halos["TreeFirstHaloInFOFgroup"][rows[:, -1]] + starts[rows[:, -1]])
    histories = {name: values[rows] for name, values in halos.items()}
    for number, host in enumerate(hosts.T):
        with h5py.File(folder / f"fof_subhalo_tab_{number:03d}.hdf5") as file:
            for name, values in file.get("Group", {}).items():
                histories[name, number] = values[...][halos["GroupNr"][host[host >= 0]]]
    surroundings = []
    for number in snapshots:
        here, own = by_snapshot[number], rows[:, number]
        position = halos["SubhaloPos"].take(here, axis=0) / np.float32(hubble)
        position[position >= np.float32(box_size / hubble)] = 0
        surroundings.append(
            (Tracers(here, position, mass[here]), np.searchsorted(here, own[own >= 0]))
        )
    return histories, box_size / hubble, surroundings
