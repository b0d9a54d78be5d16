"""The example box, rewritten in LHaloTree's two forms."""

import h5py
import numpy as np

from galscale.timegrid import TNG_SCALE_FACTORS
from galscale.workflow import EXAMPLE

PARTICLE_MASS = 3.9045e9
RUN = {"box_size": 20, "hubble": 0.6774, "omega_matter": 0.3089, "omega_baryon": 0.0486}
BINARY_RUN = RUN | {"particle_mass": PARTICLE_MASS}
LINKS = ("Descendant", "FirstProgenitor", "NextProgenitor", "FirstHaloInFOFGroup", "NextHalo")
RECORD = np.dtype(
    [(name, "<i4") for name in (*LINKS, "SubhaloLen")]
    + [(name, "<f4") for name in ("M_Mean200", "Group_M_Crit200", "M_TopHat")]
    + [("SubhaloPos", "<f4", 3), ("SubhaloVel", "<f4", 3), ("VelDisp", "<f4")]
    + [("SubhaloVMax", "<f4"), ("Spin", "<f4", 3), ("MostBoundID", "<i8"), ("SnapNum", "<i4")]
    + [("FileNr", "<i4"), ("SubhaloNumber", "<i4"), ("SubHalfMass", "<f4")]
)
SOURCES = {
    "FirstProgenitor": "TreeMainProgenitor",
    "FirstHaloInFOFGroup": "TreeFirstHaloInFOFgroup",
    "SubhaloVMax": "SubhaloVmax",
    "SubhaloNumber": "SubhaloNr",
    "SubHalfMass": "SubhaloHalfmassRad",  # a spare field, from which HDF5 files get their radii
    **{name: name for name in ("SubhaloPos", "SubhaloVel", "SnapNum")},
}


def example_trees():
    """One array of records for each tree. The M200 are made up: 0.8 of the bound mass."""
    with h5py.File(EXAMPLE / "trees.hdf5") as file:
        halos, lengths = file["TreeHalos"], file["TreeTable/Length"][:]
        records = np.zeros(lengths.sum(), RECORD)
        for name, source in SOURCES.items():
            records[name] = halos[source][:]
        records["SubhaloLen"] = np.round(halos["SubhaloMass"][:] * 1e10 / PARTICLE_MASS)
    trees = np.split(records, np.cumsum(lengths)[:-1])
    for tree in trees:
        central = tree["FirstHaloInFOFGroup"] == np.arange(len(tree))
        tree["Group_M_Crit200"] = central * tree["SubhaloLen"] * (0.8 * PARTICLE_MASS / 1e10)
    return trees


def write_binary(folder, *files):
    folder.mkdir(exist_ok=True)
    np.savetxt(folder / "box.a_list", TNG_SCALE_FACTORS)
    for number, trees in enumerate(files):
        lengths = [len(tree) for tree in trees]
        header = np.array([len(trees), sum(lengths), *lengths], "<i4")
        (folder / f"trees_099.{number}").write_bytes(b"".join(map(bytes, [header, *trees])))
    return folder


def write_hdf5(folder, *files, gas=0.0):
    """With `gas`, each subhalo has that much more mass, as a share of its dark matter."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, trees in enumerate(files):
        with h5py.File(folder / f"trees_sf1_099.{number}.hdf5", "w") as file:
            header = file.create_group("Header")
            header["Redshifts"] = 1 / TNG_SCALE_FACTORS - 1
            header["TreeNHalos"] = np.array([len(tree) for tree in trees], "i4")
            header["TotNsubhalos"] = np.zeros(100, "i4")
            header.attrs.update(
                NtreesPerFile=len(trees),
                NhalosPerFile=sum(map(len, trees)),
                NumberOfOutputFiles=len(files),
                ParticleMass=PARTICLE_MASS / 1e10,
                FirstSnapshotNr=0,
                LastSnapshotNr=99,
                SnapSkipFac=1,
            )
            for index, tree in enumerate(trees):
                file.create_group(f"Tree{index}").update(_datasets(tree, gas))
    return folder


def _datasets(tree, gas):
    comoving_radius = 1000 * tree["SubHalfMass"] / TNG_SCALE_FACTORS[tree["SnapNum"]]
    mass = tree["SubhaloLen"] * (PARTICLE_MASS / 1e10)
    return {name: tree[name] for name in SOURCES if name != "SubHalfMass"} | {
        "SubhaloPos": 1000 * tree["SubhaloPos"],
        "Group_M_Crit200": tree["Group_M_Crit200"] * (1 + gas),
        "SubhaloMassType": np.outer(mass, [gas, 1, 0, 0, 0, 0]).astype("f4"),
        "SubhaloHalfmassRadType": np.outer(comoving_radius, [3, 1, 0, 0, 0, 0]),
    }
