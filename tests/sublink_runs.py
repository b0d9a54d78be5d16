"""GADGET-4's sample runs, rewritten in SubLink's and Arepo's layouts. Baryons are synthetic."""

import copy
from functools import cache

import h5py
import numpy as np

H = 0.6774
TREES = "postprocessing/trees/SubLink"
STAR_FIELDS = ("GFM_StellarFormationTime", "GFM_InitialMass", "GFM_Metallicity", "Masses")


def joined(files, name):
    pieces = []
    for path in sorted(files):
        with h5py.File(path) as file:
            pieces += [file[name][...]] if name in file else []
    return np.concatenate(pieces) if pieces else None


def edit(folder, change, pattern="*.hdf5"):
    for path in folder.rglob(pattern):
        with h5py.File(path, "r+") as file:
            change(file)


def write(path, datasets, header=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(datasets)
        if header is not None:
            file.create_group("Header").attrs.update(header)


def rows_of(table, rows):
    return {name: values[rows] for name, values in table.items()}


def dark(values):
    by_type = np.zeros((len(values), 6), values.dtype)
    by_type[:, 1] = values
    return by_type


def sample_run(gadget_folder):
    """A `Run` that a test may change."""
    return copy.deepcopy(_converted(gadget_folder))


class Run:
    """`rows` are the trees' columns, with links as row numbers; lengths are in comoving kpc/h."""

    def __init__(self, folder):
        files = list(folder.rglob("trees*.hdf5"))
        with h5py.File(files[0]) as file:
            self.a = file["TreeTimes/Time"][...]
            kpc = file["Parameters"].attrs["UnitLength_in_cm"] / 3.085678e21
            box_size = file["Parameters"].attrs["BoxSize"] * kpc
            old = {name: joined(files, f"TreeHalos/{name}") for name in file["TreeHalos"]}
        self.header = {"BoxSize": box_size, "HubbleParam": H, "Omega0": 0.3089}
        self.header |= {"OmegaLambda": 0.6911, "OmegaBaryon": 0.0486}
        lengths = joined(files, "TreeTable/Length")
        tree = np.arange(len(lengths)).repeat(lengths)
        start, snapshot = (np.cumsum(lengths) - lengths)[tree], old["SnapNum"]
        progenitor = np.where(old["TreeMainProgenitor"] < 0, -1, old["TreeMainProgenitor"] + start)
        branch = np.arange(len(tree))
        for number in range(len(self.a))[::-1]:
            linked = (snapshot == number) & (progenitor >= 0)
            branch[progenitor[linked]] = branch[linked]
        order = np.lexsort((-snapshot, branch, tree))  # each main branch in one piece
        new_row = np.argsort(order)
        central = old["TreeFirstHaloInFOFgroup"] + start
        radius = old["SubhaloHalfmassRad"] * kpc / self.a[snapshot]
        rows = {
            "tree": tree,
            "FirstProgenitorID": np.where(progenitor < 0, -1, new_row[progenitor]),
            "FirstSubhaloInFOFGroupID": new_row[central],
            "SnapNum": snapshot.astype("i2"),
            "SubfindID": old["SubhaloNr"].astype("i4"),
            "SubhaloGrNr": old["GroupNr"].astype("i4"),
            "GroupFirstSub": old["SubhaloNr"][central].astype("i4"),
            "Mass": old["SubhaloMass"],
            "SubhaloMass": old["SubhaloMass"],
            "SubhaloMassType": dark(old["SubhaloMass"]),
            "SubhaloLenType": dark(np.round(old["SubhaloMass"] * 1e3).astype("i4")),
            "SubhaloHalfmassRadType": dark(radius.astype("f4")),
            "SubhaloPos": (old["SubhaloPos"] * kpc).astype("f4"),
            "SubhaloVel": old["SubhaloVel"],
            "SubhaloVmax": old["SubhaloVmax"],
            "GroupMassType": np.zeros((len(tree), 6), "f4"),
            "GroupLenType": np.zeros((len(tree), 6), "i4"),
            "GroupVel": np.zeros((len(tree), 3), "f4"),
        }
        for number in np.unique(snapshot):
            here, files = snapshot == number, list(folder.rglob(f"fof*_{number:03d}*.hdf5"))
            groups = old["GroupNr"][here]
            rows["GroupMassType"][here, 1] = joined(files, "Group/GroupMassType")[groups].sum(1)
            rows["GroupVel"][here] = joined(files, "Group/GroupVel")[groups]
        self.rows, self.last = rows_of(rows, order), len(self.a) - 1

    def at(self, snapshot):
        """The rows of a snapshot, in catalogue order."""
        rows = np.flatnonzero(self.rows["SnapNum"] == snapshot)
        return rows[np.argsort(self.rows["SubfindID"][rows])]

    def branch(self, row):
        rows = [row]
        while (row := self.rows["FirstProgenitorID"][row]) >= 0:
            rows.append(row)
        return rows

    def tree_columns(self, files=1):
        """With SubLink's ids, which pass 2^53 from the second file on; and each row's file."""
        columns = dict(self.rows)
        tree = columns.pop("tree")
        start = np.searchsorted(tree, tree)
        file = start * files // len(tree)
        file = np.unique(file, return_inverse=True)[1]
        columns["TreeID"] = file * 10**16 + tree * 10**8
        columns["SubhaloID"] = ids = columns["TreeID"] + np.arange(len(tree)) - start
        for name in ("FirstProgenitorID", "FirstSubhaloInFOFGroupID"):
            columns[name] = np.where(columns[name] < 0, -1, ids[columns[name]])
        return columns, file

    def write_trees(self, folder, files=3, without=(), keep=True):
        columns, file = self.tree_columns(files)
        columns = {name: values for name, values in columns.items() if not name.startswith(without)}
        for number in range(file.max() + 1):
            name = f"tree_extended.{number}.hdf5" if files > 1 else "tree_extended.hdf5"
            write(folder / name, rows_of(columns, (file == number) & keep))

    def catalogue(self, snapshot):
        rows = rows_of(self.rows, self.at(snapshot))
        tables = {
            "Subhalo": {n: v for n, v in rows.items() if n.startswith("Subhalo")},
            "Group": {},
        }
        for name in (name for name in rows if name.startswith("Group")):
            count = rows["SubhaloGrNr"].max(initial=-1) + 1
            values = tables["Group"][name] = np.zeros(
                (count, *rows[name].shape[1:]), rows[name].dtype
            )
            values[rows["SubhaloGrNr"]] = rows[name]
        return tables

    def write_catalogue(self, folder, snapshot, chunks=1, name=None, tables=None):
        """`name` is a pattern for the chunk's number. The second of several chunks is empty."""
        name = name or f"groups_{snapshot:03d}/fof_subhalo_tab_{snapshot:03d}.{{}}.hdf5"
        tables = tables or self.catalogue(snapshot)
        for chunk in range(chunks):
            header, datasets = self.header | {"Time": self.a[snapshot], "NumFiles": chunks}, {}
            for table, counter in (("Group", "Ngroups"), ("Subhalo", "Nsubgroups")):
                total = len(tables[table][f"{table}MassType"])
                rows = _share(total, chunk, chunks)
                header |= {f"{counter}_Total": total, f"{counter}_ThisFile": len(rows)}
                if len(rows):
                    datasets |= {f"{table}/{n}": v[rows] for n, v in tables[table].items()}
            write(folder / name.format(chunk), datasets, header)

    def write_tng(self, folder, snapshots=None, **trees):
        self.write_trees(folder / TREES, **trees)
        for snapshot in range(len(self.a)) if snapshots is None else snapshots:
            self.write_catalogue(folder / "output", snapshot, 4 if snapshot == self.last else 1)
        return folder

    def add_baryons(self, snapshot=None):
        """Gas everywhere, and at `snapshot` stars, a tenth of them wind. Every fifth has none."""
        snapshot = self.last if snapshot is None else snapshot
        random, rows, final = np.random.default_rng(5), self.rows, self.at(snapshot)
        for name in ("SubhaloMassType", "GroupMassType"):
            rows[name][:, 0] = rows[name][:, 1] / 10

        def particles(count):
            birth = random.uniform(0.03, self.a[snapshot], count)
            birth *= random.choice([1, -1, 0], count, p=[0.9, 0.05, 0.05])
            mass = random.uniform(1e-4, 2e-4, count)
            return np.array([birth, mass, random.uniform(0, 0.04, count), mass * 0.6], "f4").T

        self.stars, pieces = {}, []
        for group in np.unique(rows["SubhaloGrNr"][final]):
            members = final[rows["SubhaloGrNr"][final] == group]
            for row in members:
                halo = int(rows["SubfindID"][row])
                self.stars[halo] = stars = particles(0 if halo % 5 == 4 else 3000 // (halo + 1))
                rows["SubhaloLenType"][row, 4] = len(stars)
                rows["SubhaloMassType"][row, 4] = stars[stars[:, 0] > 0, 3].sum()
                pieces.append(stars)
            pieces.append(particles(random.integers(9)))  # bound to no subhalo
            total = rows["SubhaloLenType"][members, 4].sum() + len(pieces[-1])
            rows["GroupLenType"][members, 4] = total
        self.particles = np.concatenate([*pieces, particles(20)])
        return self

    def write_stars(self, path, stars, snapshot, **header):
        datasets = {f"PartType4/{name}": stars[:, n] for n, name in enumerate(STAR_FIELDS)}
        header |= {"Time": self.a[snapshot], "NumPart_ThisFile": [0, 0, 0, 0, len(stars), 0]}
        write(path, datasets if len(stars) else {}, self.header | header)

    def write_snapshot(self, folder, chunks=9, name=None, snapshot=None):
        snapshot = self.last if snapshot is None else snapshot
        name = name or f"snapdir_{snapshot:03d}/snap_{snapshot:03d}.{{}}.hdf5"
        for chunk in range(chunks):
            stars = self.particles[_share(len(self.particles), chunk, chunks)]
            self.write_stars(
                folder / name.format(chunk), stars, snapshot, NumFilesPerSnapshot=chunks
            )

    def write_api(self, folder, haloes, snapshot=None):
        """Main branches, and cutouts if there are stars. Returns the options that it needs."""
        columns, snapshot = self.tree_columns(3)[0], self.last if snapshot is None else snapshot
        for halo in haloes:
            branch = self.branch(self.at(snapshot)[halo])
            write(folder / f"sublink_mpb_{halo}.hdf5", rows_of(columns, branch))
            if hasattr(self, "stars") and len(self.stars[halo]):
                header = {"CutoutID": halo, "CutoutType": "subhalo", "SimulationName": "synthetic"}
                path = folder / f"galaxy{1000 - halo}.hdf5"
                self.write_stars(
                    path, self.stars[halo], snapshot, SnapshotNumber=snapshot, **header
                )
        np.savetxt(folder / "times.txt", self.a)
        options = {"hubble": H, "omega_matter": 0.3089, "omega_baryon": 0.0486}
        return options | {"scale_factors": folder / "times.txt"}

    def expected_stars(self, halo, edges, cosmology):
        """Msun/yr and metallicity in bins of age, one particle at a time."""
        mass, metals = np.zeros((2, len(edges) - 1))
        stars = self.stars[halo][self.stars[halo][:, 0] > 0].astype(float)
        for age, (_, born, metallicity, _) in zip(cosmology.age(stars[:, 0]), stars, strict=True):
            bin_number = (age > edges[1:-1]).sum()
            mass[bin_number] += born * 1e10 / H
            metals[bin_number] += born * 1e10 / H * metallicity
        return mass / np.diff(edges) / 1e9, metals / np.where(mass > 0, mass, np.nan)


def _share(total, chunk, chunks):
    shares = np.array_split(np.arange(total), max(chunks - 1, 1))
    return [shares[0], shares[0][:0], *shares[1:]][chunk]


_converted = cache(Run)
