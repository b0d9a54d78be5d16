"""Plain arrays as a source."""

import h5py
import numpy as np
import pytest
import xarray as xr
import zarr

import galscale
from galscale import GalscaleError
from tests.helpers import AGES, assert_same, ingested, loaded, plain_arrays

DIMS = {
    "halo_id": "halo",
    "is_central": "halo",
    "redshift": "snapshot",
    "subhalo_mass_history": ("halo", "snapshot"),
    "position_history": ("halo", "snapshot", "axis"),
}


@pytest.fixture(scope="module")
def arrays():
    return plain_arrays(200, box_size=40.0)


@pytest.fixture(scope="module")
def clean(arrays, tmp_path_factory):
    return ingested(arrays, tmp_path_factory.mktemp("clean"))


def as_dataset(arrays):
    scalars = {name: value for name, value in arrays.items() if name not in DIMS}
    return xr.Dataset({name: (dims, arrays[name]) for name, dims in DIMS.items()}, attrs=scalars)


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_zarr(path, arrays):
    group = zarr.open_group(path, mode="w")
    for name, values in arrays.items():
        group.create_array(name, data=np.asarray(values))


FILLED = {"subhalo_mass_history": {"_FillValue": -999.0}, "halo_id": {"_FillValue": -1}}
WRITERS = {
    "packed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "plain.HDF5": write_hdf5,
    "plain.zarr": write_zarr,
    "xarray.zarr": lambda path, arrays: as_dataset(arrays).to_zarr(path, consolidated=False),
    "xarray.nc": lambda path, arrays: as_dataset(arrays).to_netcdf(path, encoding=FILLED),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_store(name, arrays, clean, tmp_path, serial):
    WRITERS[name](tmp_path / name, arrays)
    assert_same(clean, loaded(galscale.ingest(tmp_path / name, tmp_path / "h", block_size=128)))


def test_large_ids_survive_in_plain_xarray(arrays, tmp_path):
    ingested(arrays, tmp_path)
    ids = xr.open_zarr(tmp_path / "halos.zarr").halo_id.values
    assert ids.dtype == np.int64
    assert sorted(ids.tolist()) == sorted(arrays["halo_id"].tolist())


def other_habits(arrays):
    mass = arrays["subhalo_mass_history"]
    per_halo = [name for name in DIMS if name != "redshift"]
    return {
        "rows reversed": {name: arrays[name][::-1] for name in per_halo},
        "latest first": {
            "redshift": arrays["redshift"][::-1],
            "subhalo_mass_history": mass[:, ::-1],
        }
        | {"position_history": arrays["position_history"][:, ::-1]},
        "zero where absent": {"subhalo_mass_history": np.nan_to_num(mass)},
        "other types": {
            "subhalo_mass_history": np.asfortranarray(mass, ">f8"),
            "is_central": arrays["is_central"].astype(int),
            "halo_id": arrays["halo_id"].astype(np.uint64),
            "hubble": [0.6774],
        },
    }


@pytest.mark.parametrize("habit", list(other_habits(plain_arrays(2, box_size=20))))
def test_other_habits_give_the_same_store(habit, arrays, clean, tmp_path):
    assert_same(clean, ingested(arrays | other_habits(arrays)[habit], tmp_path))


def test_a_small_tracer_budget_changes_nothing(arrays, clean, tmp_path, monkeypatch):
    from galscale.halos import environment

    sizes, measure = [], environment.measure

    def spy(tracers, *arguments, **settings):
        sizes.append(len(tracers.id))
        return measure(tracers, *arguments, **settings)

    monkeypatch.setattr("galscale.pipeline.assembly.TRACER_BUDGET", 100)
    monkeypatch.setattr(environment, "measure", spy)
    assert_same(clean, ingested(arrays, tmp_path))
    assert max(sizes) <= 100


def test_a_store_has_only_what_its_source_allows(tmp_path):
    halos = ingested(plain_arrays() | {"position": np.ones((40, 3))}, tmp_path)
    assert halos.feature.values.tolist() == ["subhalo_accretion_rate"]
    assert not {"host_mass", "host_id", "velocity", "position_history"} & set(halos.variables)
    assert halos.attrs["tracer_mass"] is None
    assert (halos.position == 1).all()


def test_a_central_is_its_own_host(tmp_path):
    arrays = plain_arrays()
    hosts = np.where(arrays["is_central"], -1, arrays["halo_id"][1])
    halos = ingested(arrays | {"host_id": hosts}, tmp_path)
    np.testing.assert_array_equal(halos.host_id == halos.halo_id, halos.is_central)


def test_gravity_only_without_omega_baryon_uses_planck(tmp_path):
    hydro = ingested(plain_arrays(), tmp_path, "hydro")
    dark = ingested(plain_arrays() | {"gravity_only": True}, tmp_path, "dark")
    np.testing.assert_allclose(dark.subhalo_mass, 0.843 * hydro.subhalo_mass, rtol=1e-6)


def test_haloes_that_do_not_survive_are_only_tracers(arrays, clean, tmp_path):
    mass = arrays["subhalo_mass_history"].copy()
    mass[:50, -1] = np.nan
    halos = ingested(arrays | {"subhalo_mass_history": mass}, tmp_path)
    survivors = clean.isel(halo=np.isin(clean.halo_id, arrays["halo_id"][50:]))
    np.testing.assert_allclose(halos.temporal[:, :-1], survivors.temporal[:, :-1], rtol=1e-5)


def with_value(name, place, value):
    values = plain_arrays(box_size=30.0)[name].copy()
    values[place] = value
    return {name: values}


STARS = {"time_edges": np.linspace(0, 13.8, 11), "sfr_history": np.ones((40, 10))}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"redshift": None}, "lacks redshift"),
        ({"redshift": np.zeros(100)}, "different snapshots"),
        ({"redshift": np.linspace(5, 0, 99)}, r"expected \(halo, snapshot\) = \(40, 99\)"),
        ({"hubble": 67.74}, "hubble is 67.74"),
        ({"hubble": "0.7"}, "expected numbers"),
        ({"box_size": 9.0}, "box size is 9 Mpc"),
        ({"box_size": 30_000.0}, "same unit"),
        ({"box_size": 11.0}, "same unit"),
        ({"halo_id": np.arange(40) // 2}, "appears more than once"),
        ({"halo_id": 5e16 + np.arange(40.0)}, "stored as integers"),
        ({"halo_id": np.array([{}] * 40)}, "expected numbers"),
        ({"host_id": np.full(40, -1)}, "satellite in row 0 has host_id -1"),
        ({"is_central": np.arange(40)}, "is_central has 2 in row 2"),
        ({"subhalo_mass_history": np.ones((40, 100))}, "Check that masses are in Msun"),
        (with_value("subhalo_mass_history", (7, 50), -1), "has -1.0 in row 7"),
        (with_value("subhalo_mass_history", (8, 50), np.inf), "has inf in row 8"),
        (with_value("position_history", (9, 99), np.nan), "NaN in row 9"),
        ({"sfr_history": np.ones((40, 10))}, "time_edges"),
        (STARS | {"time_edges": np.linspace(13.8, 0, 11)}, "ascending"),
        (STARS | {"time_edges": np.linspace(0, 12, 11)}, "must end together"),
        (STARS | {"sfr_history": np.full((40, 10), np.nan)}, "finite rates"),
        (STARS | {"metallicity_history": np.ones((40, 10))}, "not solar units"),
    ],
)
def test_bad_arrays_are_refused(change, message, tmp_path):
    arrays = {n: v for n, v in (plain_arrays(box_size=30.0) | change).items() if v is not None}
    with pytest.raises(GalscaleError, match=message):
        ingested(arrays, tmp_path)
    assert not (tmp_path / "halos.zarr").exists()


@pytest.mark.parametrize("name", ["packed.npz", "plain.HDF5", "xarray.nc"])
@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_truncated_files_are_refused(name, share, arrays, tmp_path):
    path = tmp_path / name
    WRITERS[name](path, arrays)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(GalscaleError, match=f"{name} is truncated"):
        galscale.ingest(path, tmp_path / "h")


def test_unknown_formats_are_refused(tmp_path, example_halos):
    (tmp_path / "trees.txt").write_text("1 2 3")
    for source, settings, message in [
        (tmp_path / "trees.txt", {}, "unknown format. Expected one of:\n  gadget4"),
        (tmp_path / "trees.txt", {"format": "ahf"}, "--format is 'ahf'"),
        (tmp_path / "nothing", {}, "does not exist"),
        (example_halos, {}, "galscale store already"),
    ]:
        with pytest.raises(GalscaleError, match=message):
            galscale.ingest(source, tmp_path / "h", **settings)


def cut_by_hand(arrays, count):
    histories = {n: v[:, :count] for n, v in arrays.items() if n.endswith("_history")}
    return arrays | histories | {"redshift": arrays["redshift"][:count]}


def test_snapshot_equals_arrays_cut_by_hand_whatever_their_order(arrays, tmp_path, caplog):
    expected = ingested(cut_by_hand(arrays, 51), tmp_path, "cut")
    final = {"velocity": np.ones((200, 3))}
    assert_same(ingested(arrays | final, tmp_path, "early", snapshot=50), expected)
    assert "is_central is taken to hold" in caplog.text
    flipped = {n: v[:, ::-1] for n, v in arrays.items() if n.endswith("_history")}
    flipped["redshift"] = arrays["redshift"][::-1]
    assert_same(ingested(arrays | flipped, tmp_path, "flipped", snapshot=49), expected)


def test_a_satellite_is_a_central_before_it_falls_in(tmp_path):
    arrays = plain_arrays(3) | {"halo_id": np.arange(3), "host_id": np.zeros(3, int)}
    arrays["is_central"] = np.array([True, False, False])
    arrays["inside_host_history"] = np.arange(100) >= np.array([[0], [40], [70]])
    arrays["host_mass_history"] = np.full((3, 100), 1e14)
    halos = ingested(arrays, tmp_path, snapshot=60, min_mass=0)
    assert halos.is_central.values.tolist() == [True, False, True]
    assert halos.host_id.values.tolist() == [0, 0, 2]
    own = arrays["subhalo_mass_history"][2, 60]
    np.testing.assert_allclose(halos.host_mass, [1e14, 1e14, own], 1e-6)


def test_histories_of_stars_are_never_cut_short(tmp_path, caplog):
    arrays = plain_arrays(20)
    arrays |= {"time_edges": np.linspace(0, AGES[-1], 11), "sfr_history": np.ones((20, 10))}
    assert "sfr_history" in ingested(arrays, tmp_path, "last", snapshot=99)
    assert "sfr_history" not in ingested(arrays, tmp_path, "unwanted", stars=False)
    assert "sfr_history" not in ingested(arrays, tmp_path, "early", snapshot=50)
    assert "not trained on" in caplog.text
    with pytest.raises(GalscaleError, match="merged in after snapshot 50"):
        ingested(arrays, tmp_path, "refused", snapshot=50, stars=True)


@pytest.mark.parametrize("snapshot", [-1, 0, 100])
def test_a_snapshot_that_ends_no_history_is_refused(snapshot, tmp_path):
    with pytest.raises(GalscaleError, match="from 0 to 99"):
        ingested(plain_arrays(5), tmp_path, snapshot=snapshot)


@pytest.mark.parametrize(
    ("attrs", "message"),
    [({"scale_factor": 10.0}, "packed"), ({"units": "Msun/h"}, "no h"), ({"units": "km"}, "Msun")],
)
def test_attributes_that_change_what_numbers_mean_are_refused(attrs, message, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(plain_arrays())
        file["subhalo_mass_history"].attrs.update(attrs)
    with pytest.raises(GalscaleError, match=message):
        galscale.ingest(tmp_path / "a.h5", tmp_path / "h")


def test_stated_units_are_converted(tmp_path):
    arrays = plain_arrays(box_size=20)
    arrays["half_mass_radius_history"] = 1e-5 * np.cbrt(arrays["subhalo_mass_history"])
    units = {
        "half_mass_radius_history": ("ckpc", 1e3),
        "subhalo_mass_history": ("1e10 solar masses", 1e-10),
        "position_history": ("comoving Mpc", 1),
        "box_size": ("kpc", 1e3),
    }
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(arrays | {name: arrays[name] * np.float64(units[name][1]) for name in units})
        for name, (unit, _) in units.items():
            file[name].attrs["units"] = unit
    found = loaded(galscale.ingest(tmp_path / "a.h5", tmp_path / "h"))
    assert_same(ingested(arrays, tmp_path), found)
