"""Print the synthetic box's statistics beside those of real simulations.

python benchmarks/calibration.py [DATA_FOLDER]
"""

import argparse
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from scipy.spatial import cKDTree

from galscale.source import Branches, Part, Request, Tracers
from galscale.synthetic import SyntheticBox
from galscale.timegrid import PLANCK_2015, TimeGrid, bin_centres, mass_per_bin

EDGES = TimeGrid.standard().edges
SURVIVING_SHARE = 0.6
SOLAR = 0.0127
TNG100_SIZE = 75 / PLANCK_2015.hubble
QUENCHED_BELOW = 1e-11  # specific star formation rate, 1/yr
# Table 3 of the corrections paper: limits in log formed mass, mean and scatter of Z / Zsun.
CENTRAL_METALLICITY = [(9.2, 10, 0.81, 0.21), (10, 11, 1.38, 0.22), (11, 13, 1.55, 0.17)]
# The 20 Mpc/h box's groups have at least 32 particles.
N_BODY_RESOLUTION = 1.55e11
N_BODY_SNAPSHOTS = {33: "z = 2", 99: "z = 0"}


class Figure(NamedTuple):
    name: str
    synthetic: float
    reference: float
    tolerance: float
    """The difference that the tests allow. It covers the sampling noise of both sides."""


Statistics = Iterator[tuple[str, float, float]]


def compare(synthetic: Statistics, reference: Statistics) -> list[Figure]:
    return [
        Figure(name, float(ours), float(theirs), tolerance)
        for (name, ours, tolerance), (_, theirs, _) in zip(synthetic, reference, strict=True)
    ]


def whole(box: SyntheticBox, snapshots: tuple[int, ...] = ()) -> Part:
    (part,) = box.parts(10**9)
    return box.read(part, Request(box.min_mass, snapshots, box.info.grid, Path()))


def between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values >= 10**low) & (values < 10**high)


def spread(values: np.ndarray) -> float:
    return float(np.diff(np.nanpercentile(values, [16, 84]))[0] / 2)


def read_n_body(folder: Path) -> tuple[Part, float]:
    """The main branches and tracers of a one-file GADGET-4 run, and its box size."""
    with h5py.File(folder / "trees.hdf5") as file:
        tree = {name: values[:] for name, values in file["TreeHalos"].items()}
        start = file["TreeTable/StartOffset"][:][tree["TreeID"]]
        a = file["TreeTimes/Time"][:]
        size = file["Parameters"].attrs["BoxSize"] / PLANCK_2015.hubble
    snapshot = tree["SnapNum"]
    group_mass = np.zeros(len(start))
    for number in np.unique(snapshot):
        with h5py.File(folder / f"fof_subhalo_tab_{number:03d}.hdf5") as file:
            here = snapshot == number
            group_mass[here] = file["Group/GroupMass"][:][tree["GroupNr"][here]]
    progenitor = np.where(tree["TreeMainProgenitor"] < 0, -1, tree["TreeMainProgenitor"] + start)
    central = tree["TreeFirstHaloInFOFgroup"] + start
    chain = [final := np.flatnonzero(snapshot == len(a) - 1)]
    for _ in a[1:]:
        chain.append(np.where(chain[-1] < 0, -1, progenitor[chain[-1]]))
    rows = np.array(chain[::-1]).T
    host = np.searchsorted(final, central[final])

    def history(values: np.ndarray) -> np.ndarray:
        return np.append(values, np.full_like(values[:1], np.nan), axis=0)[rows]

    to_msun = 1e10 / PLANCK_2015.hubble * PLANCK_2015.dark_fraction
    mass, position = tree["SubhaloMass"] * to_msun, tree["SubhaloPos"] / PLANCK_2015.hubble
    velocity = history(tree["SubhaloVel"])
    branches = Branches(
        halo_id=final,
        is_central=central[final] == final,
        subhalo_mass=history(mass),
        host_mass=history(group_mass * to_msun)[host],
        # These radii are physical: were they comoving, √(GM / 2R) would exceed Vmax at z = 2.
        half_mass_radius=history(tree["SubhaloHalfmassRad"]) / (PLANCK_2015.hubble * a),
        vmax=history(tree["SubhaloVmax"]),
        position=history(position),
        inside_host=(rows >= 0) & (central[rows] == central[rows[host]]),
        relative_speed=np.linalg.norm(velocity - velocity[host], axis=-1),
    )
    members = {number: np.flatnonzero(snapshot == number) for number in N_BODY_SNAPSHOTS}
    return Part(branches, {n: Tracers(i, position[i], mass[i]) for n, i in members.items()}), size


def accretion_slope(mass: np.ndarray) -> float:
    """β, from one halo's masses at the ends of the bins."""
    rate = np.diff(mass, prepend=0) / np.diff(EDGES)
    growing = rate > 0
    if growing.sum() < 5:
        return np.nan
    time = bin_centres(EDGES)[growing]
    return float(np.polyfit(np.log(time), np.log(rate[growing] / mass[growing]), 1)[0])


def tree_statistics(part: Part, size: float) -> Statistics:
    halos = part.branches
    mass, ages = halos.subhalo_mass, PLANCK_2015.age(SyntheticBox(1).info.scale_factors)
    start = np.isfinite(mass).argmax(1)
    for low, high in (11.5, 12), (12, 13.5):
        rows = np.flatnonzero(halos.is_central & between(mass[:, -1], low, high))
        label = f"centrals {low}–{high}:"
        binned = np.nan_to_num(mass[rows, 3::3])
        rates = np.diff(binned)[binned[:, :-1] > 0]
        slopes = np.array([accretion_slope(history) for history in binned])
        at_z1 = np.nan_to_num(mass[rows, 50]) / mass[rows, -1]
        yield f"{label} per 1000 Mpc³", 1e3 * len(rows) / size**3, 1.2
        yield f"{label} M(z = 1) / M", np.median(at_z1), 0.08
        yield f"{label} start, Gyr", np.median(ages[start[rows]]), 0.7
        yield f"{label} share of negative rates", np.mean(rates < 0), 0.04
        yield f"{label} β", np.nanmedian(slopes), 0.2
        yield f"{label} scatter of β", spread(slopes), 0.2
    rows = np.flatnonzero(halos.is_central & between(mass[:, -1], 11.5, 13.5))
    for snapshot, label in N_BODY_SNAPSHOTS.items():
        scale = np.cbrt(mass[rows, snapshot] / 1e12)
        radius = 1e3 * halos.half_mass_radius[rows, snapshot] / scale
        yield f"{label}: R½ at 1e12, comoving kpc", np.nanmedian(radius), 15
        yield f"{label}: Vmax at 1e12, km/s", np.nanmedian(halos.vmax[rows, snapshot] / scale), 12
        tracers = part.tracers[snapshot]
        resolved = tracers.mass >= N_BODY_RESOLUTION
        yield f"{label}: tracers per 1000 Mpc³", 1e3 * resolved.sum() / size**3, 2
        search = cKDTree(tracers.position[resolved].astype(float) % size, boxsize=size)
        nearest = search.query(search.data, 2)[0][:, 1]
        yield f"{label}: nearest tracer, Mpc", np.median(nearest), 0.25
        yield f"{label}: share with a tracer within 1 Mpc", np.mean(nearest < 1), 0.1
        # Medians, because the small box has none of the clusters that would dominate a mean.
        for radius, tolerance in (3, 1), (5, 5):
            neighbours = search.query_ball_point(search.data, radius, return_length=True) - 1
            yield f"{label}: tracers within {radius} Mpc", np.median(neighbours), tolerance

    no_clusters = (mass[:, -1] >= N_BODY_RESOLUTION) & (halos.host_mass[:, -1] < 6e13)
    yield "satellite fraction outside clusters", 1 - halos.is_central[no_clusters].mean(), 0.06
    outside = np.isfinite(mass) & ~halos.inside_host
    rows = np.flatnonzero(~halos.is_central & outside.any(1))
    infall = mass.shape[1] - 1 - outside[rows, ::-1].argmax(1)
    host = halos.host_mass[rows, infall]
    speed = halos.relative_speed[rows, infall] / np.cbrt(host / 1e12)
    yield "satellites: infall, Gyr", np.median(ages[infall]), 0.8
    yield "satellites: log mass ratio", np.nanmedian(np.log10(mass[rows, infall] / host)), 0.35
    yield "satellites: infall speed at 1e12, km/s", np.nanmedian(speed), 20
    yield "satellites: M / peak", np.median(mass[rows, -1] / np.nanmax(mass[rows], 1)), 0.2


def tree_figures(data: Path) -> list[Figure]:
    box = SyntheticBox(6000, min_mass=0, resolution=N_BODY_RESOLUTION)
    ours = tree_statistics(whole(box, tuple(N_BODY_SNAPSHOTS)), box.info.box_size)
    return compare(ours, tree_statistics(*read_n_body(data / "trees" / "gadget4_L20_n56")))


class Galaxies(NamedTuple):
    halo_mass: np.ndarray
    stellar_mass: np.ndarray
    """Surviving."""
    sfr: np.ndarray
    metallicity: np.ndarray

    @classmethod
    def of(cls, halos: Branches) -> "Galaxies":
        stars = mass_per_bin(halos.sfr_history, EDGES)
        formed = np.maximum(stars.sum(1), 1)
        metallicity = (stars * halos.metallicity_history).sum(1) / formed
        final_mass, sfr = halos.subhalo_mass[:, -1], halos.sfr_history[:, -1]
        return cls(final_mass, SURVIVING_SHARE * formed, sfr, metallicity)

    def where(self, rows: np.ndarray) -> "Galaxies":
        return Galaxies(*(values[rows] for values in self))

    @property
    def quenched_share(self) -> float:
        return float(np.mean(self.sfr < QUENCHED_BELOW * self.stellar_mass))


def central_statistics(galaxies: Galaxies, limits: tuple[float, ...]) -> Statistics:
    for low, high in pairwise(limits):
        some = galaxies.where(
            between(galaxies.halo_mass, low, high) & (galaxies.stellar_mass > 1.5e9)
        )
        label = f"centrals {low}–{high}:"
        halo, stars = np.log10(some.halo_mass), np.log10(some.stellar_mass)
        # Read off at the middle of the bin, so that the mass function within it does not matter.
        slope, _ = np.polyfit(halo, stars, 1)
        levelled = stars - slope * (halo - min((low + high) / 2, low + 0.25))
        yield f"{label} log M*", np.median(levelled), 0.05
        yield f"{label} scatter", levelled.std(), 0.05
        yield f"{label} quenched", some.quenched_share, 0.2 if low >= 13 else 0.12
        if high <= 12:
            specific = np.log10(np.maximum(some.sfr / some.stellar_mass, 1e-14))
            yield f"{label} log sSFR", np.median(specific), 0.15
            yield f"{label} scatter of sSFR", spread(specific), 0.15


def member_statistics(galaxies: Galaxies) -> Statistics:
    for low, high in (9, 9.5), (9.5, 10.5), (10.5, 11):
        some = galaxies.where(between(galaxies.stellar_mass, low, high))
        label = f"group members, M* {low}–{high}:"
        yield f"{label} log halo mass", np.log10(np.median(some.halo_mass)), 0.25
        yield f"{label} quenched", some.quenched_share, 0.12
        yield f"{label} Z / Zsun", np.median(some.metallicity) / SOLAR, 0.3


def history_statistics(stars: np.ndarray, edges: np.ndarray) -> Statistics:
    """Of the masses formed in equal bins."""
    total = stars.sum(1)
    for low, high in (9.3, 10), (10, 11), (11, 13):
        shares = (stars / np.maximum(total, 1)[:, None])[between(total, low, high)]
        label = f"EAGLE, formed mass {low}–{high}:"
        age = edges[-1] - shares @ bin_centres(edges)
        amplitude = np.log10(np.median(np.abs(np.fft.rfft(shares)), 0))
        yield f"{label} age, Gyr", np.median(age), 1.0
        yield f"{label} scatter of age", spread(age), 0.6
        yield f"{label} log amplitude, 3–7 Gyr", amplitude[2:5].mean(), 0.2
        yield f"{label} log amplitude, 1–2 Gyr", amplitude[7:].mean(), 0.2


def rebin(sfr_history: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Masses formed on the standard grid, shared out among other bins."""
    overlap = np.minimum(EDGES[1:, None], edges[1:]) - np.maximum(EDGES[:-1, None], edges[:-1])
    return 1e9 * sfr_history @ np.maximum(overlap, 0)


def galaxy_figures(data: Path, common: Branches, massive: Branches) -> list[Figure]:
    with np.load(data / "tng" / "tng100_z0.npz") as file:
        columns = "subhalo_mass", "stellar_mass", "sfr"
        unknown = np.full(len(file["central_sfr"]), np.nan)
        centrals = Galaxies(*(file[f"central_{name}"] for name in columns), unknown)
        members = Galaxies(*(file[f"member_{name}"] for name in (*columns, "metallicity")))
    figures = []
    for halos, limits in (common, (11.3, 11.6, 12, 12.5)), (massive, (12.5, 13, 13.5, 15)):
        ours = central_statistics(Galaxies.of(halos).where(halos.is_central), limits)
        figures += compare(ours, central_statistics(centrals, limits))

    galaxies = Galaxies.of(common)
    in_groups = galaxies.where(between(common.host_mass[:, -1], 12.7, 14.3))
    figures += compare(member_statistics(in_groups), member_statistics(members))
    for low, high, mean, scatter in CENTRAL_METALLICITY:
        rows = common.is_central & between(galaxies.stellar_mass / SURVIVING_SHARE, low, high)
        solar, label = galaxies.metallicity[rows] / SOLAR, f"centrals, formed mass {low}–{high}:"
        figures.append(Figure(f"{label} Z / Zsun", solar.mean(), mean, 0.12))
        figures.append(Figure(f"{label} scatter of Z", solar.std(), scatter, 0.08))

    with np.load(data / "eagle" / "sfh.npz") as file:
        edges = file["time_edges"]
        eagle = history_statistics(mass_per_bin(file["sfr_history"], edges), edges)
    return figures + compare(history_statistics(rebin(common.sfr_history, edges), edges), eagle)


def abundance_figures(data: Path, halos: Branches, size: float) -> list[Figure]:
    def mass_function(mass: np.ndarray, side: float) -> Statistics:
        for low, high in (11.3, 12), (12, 13), (13, 15):
            number = np.log10(between(mass, low, high).sum() / side**3)
            yield f"TNG100 centrals {low}–{high}: log number per Mpc³", number, 0.1

    with np.load(data / "tng" / "tng100_z0.npz") as file:
        reference = mass_function(file["central_subhalo_mass"], TNG100_SIZE)
    return compare(mass_function(halos.subhalo_mass[halos.is_central, -1], size), reference)


def all_figures(data: Path) -> list[Figure]:
    box = SyntheticBox(40_000, resolution=3e9)
    common = whole(box).branches
    massive = whole(SyntheticBox(2500, min_mass=2.5e12, resolution=3e11)).branches
    trees = tree_figures(data) + abundance_figures(data, common, box.info.box_size)
    return trees + galaxy_figures(data, common, massive)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    data = parser.parse_args().data
    if not data.is_dir():
        parser.error(f"{data} is not a folder; expected one that holds trees/, tng/ and eagle/.")
    print(
        "| Statistic (ranges are log Msun) | Synthetic | Reference | Allowed |\n|---|---|---|---|"
    )
    for name, synthetic, reference, tolerance in all_figures(data):
        print(f"| {name} | {synthetic:.2f} | {reference:.2f} | ±{tolerance:g} |")


if __name__ == "__main__":
    main()
