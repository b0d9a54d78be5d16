"""A synthetic halo store, written out in the layout and units of the authors' training files."""

import h5py
import numpy as np

from galscale.timegrid import PLANCK_2015, TNG_SCALE_FACTORS
from tests.helpers import AGES


def authors_datasets(halos, kind):
    """`halos` are synthetic, in order of id, with each group's central first."""
    halos = halos.isel(halo=(halos.is_central == (kind == "central")).values)
    time = halos.time.values
    widths = np.diff(time, prepend=0)

    def feature(name, missing=0):
        if name in halos.feature.values:
            return halos.temporal.sel(feature=name).fillna(missing).values.astype(float)
        return halos.static.sel(static_feature=name).values.astype(float)

    def rate(name):
        return np.diff(halos[name].values.astype(float), prepend=0) / widths

    own = halos.host_mass_history if kind == "central" else halos.subhalo_mass_history
    sfh = 1e9 * halos.sfr_history.values.astype(float)
    zh = np.where(sfh > 0, halos.metallicity_history / 0.0127, 0)
    data = {
        "time": time,
        "ID": halos.row.values,
        "simu": halos.run.values,
        "Mhdot": rate("host_mass_history"),
        "logMh": np.log10(halos.host_mass.values.astype(float)),
        "logmaxMhdot": feature("log_max_host_rate"),
        "rhalf": feature("half_mass_radius"),
        "vcirc": np.sqrt(own / halos.half_mass_radius_history).fillna(0).values,
        "minD": feature("nearest_distance", -150),
        "formtime": feature("start_time"),
        "SFH": sfh,
        "ZH": zh,
        # The authors integrate with trapezoids.
        "logMS": np.log10(np.trapezoid(np.pad(sfh, ((0, 0), (1, 0))), [0, *time])),
        "logZS": np.log10(np.average(zh, axis=1, weights=sfh * widths)),
        "mwsa": (sfh * widths) @ (time[-1] - time) / (sfh @ widths),
    }
    if kind == "central":
        web = np.random.default_rng(0).normal(3.5, 0.3, (5, len(sfh)))
        data |= dict(
            zip(("d_min", "d_node", "d_saddle_1", "d_saddle_2", "d_skel"), web, strict=True)
        )
        data |= {f"delta{r}": feature(f"overdensity_{r}mpc") for r in (1, 3, 5)}
        return data | {"skew": feature("skew_3mpc", -150)}
    return data | {
        "mhdot": rate("subhalo_mass_history"),
        "logmh": np.log10(halos.subhalo_mass.values.astype(float)),
        "delta": feature("overdensity_1mpc"),
        "skew": feature("skew_1mpc", -150),
        "a_inf": feature("a_infall"),
        "a_max": feature("a_max"),
        "logMu": feature("log_infall_mass_ratio"),
        "logVrel": feature("log_infall_velocity"),
    }


def as_two_runs(halos):
    """Numbered as Subfind would, in two runs whose rows repeat, with the stars' cut applied."""
    halos = halos.sortby(["host_id", ~halos.is_central])
    run = np.where(np.unique(halos.host_id, return_inverse=True)[1] % 2, 300, 100)
    row = np.where(run == 100, np.cumsum(run == 100), np.cumsum(run == 300)) - 1
    halos = halos.assign(run=("halo", run), row=("halo", row))
    formed = (halos.sfr_history * (halos.time - halos.time_start)).sum("time") * 1e9
    return halos.isel(halo=(formed > 1.6e9).values).sortby(["run", "row"])


def write_authors_files(halos, folder, change=lambda kind, data: {}):
    folder.mkdir()
    for kind in ("central", "satellite"):
        data = authors_datasets(halos, kind)
        test = np.arange(len(data["ID"])) % 4 == 0
        for share, rows in (("train", ~test), ("test", test)):
            with h5py.File(folder / f"{kind}_nndata_{share}.h5", "w") as file:
                file.attrs["synthetic"] = True
                for name, values in (data | change(kind, data)).items():
                    if values is not None:
                        file[name] = values if name == "time" else values[rows]
    return folder


def at_every_snapshot(history):
    """Histories at bin ends, with the two snapshots between them made up; 0 where absent."""
    random, fine = np.random.default_rng(1), np.zeros((len(history), len(AGES)))
    for row, values in zip(fine, np.nan_to_num(history.values.astype(float)), strict=True):
        ends = 3 + 3 * np.flatnonzero(values)
        between = np.interp(AGES[ends[0] :], AGES[ends], np.log(values[values > 0]))
        row[ends[0] :] = np.exp(between + random.normal(0, 0.01, len(between)))
        row[ends] = values[values > 0]
    return fine


def _thirds(values):
    return values[:, -99:].reshape(-1, 33, 3)


RATES = {
    "bin means": lambda m: np.diff(m[:, 3::3], prepend=0) / np.diff(AGES[3::3], prepend=0),
    "of one snapshot": lambda m: _thirds(np.diff(m) / np.diff(AGES))[..., 2],
    "means of three": lambda m: _thirds(np.diff(m) / np.diff(AGES)).mean(axis=2),
    "centred": lambda m: np.gradient(m[:, 3::3], AGES[3::3], axis=1),
}
VALUES = {
    "at ends": lambda values: _thirds(values)[..., 2],
    "at middles": lambda values: _thirds(values)[..., 1],
    "means of three": lambda values: _thirds(values).mean(axis=2),
}


def resampled(halos, rates, values="at ends"):
    """A `change` for `write_authors_files`: other ways to bring 100 snapshots to 33 times."""

    def change(kind, data):
        own = halos.isel(halo=(halos.is_central == (kind == "central")).values)
        mass = host = at_every_snapshot(own.host_mass_history)
        data = {"Mhdot": RATES[rates](host)}
        if kind == "satellite":
            mass = at_every_snapshot(own.subhalo_mass_history)
            data["mhdot"] = RATES[rates](mass)
        radius = at_every_snapshot(own.half_mass_radius_history)
        vcirc = np.sqrt(np.divide(mass, radius, np.zeros_like(mass), where=radius > 0))
        # The authors' ages are those of redshifts with two decimals.
        redshift = 1 / TNG_SCALE_FACTORS[(2 if values == "at middles" else 3) :: 3] - 1
        time = PLANCK_2015.age(1 / (1 + redshift.round(2)))
        return data | {
            "vcirc": VALUES[values](vcirc),
            "rhalf": VALUES[values](radius),
            "time": time,
        }

    return change
