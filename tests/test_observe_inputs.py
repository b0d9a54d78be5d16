"""`observe` heeds the units, labels, ids and packing of what it is given."""

import shutil

import h5py
import numpy as np
import pytest
import xarray as xr
from astropy import units as u
from astropy.cosmology import FlatLambdaCDM

import galscale
from galscale.errors import GalscaleError
from tests.light_helpers import EDGES, histories

pytestmark = pytest.mark.usefixtures("serial")
IDS = 50000000000673577 + np.arange(4)
POSITION = np.tile([1.0, 2.0, 99.0], (4, 1))
VELOCITY = np.tile([0.0, 0.0, 500.0], (4, 1))
SEEN = {"redshift_space": "z", "dust": "tau"}


@pytest.fixture(scope="module")
def plain():
    arrays = histories(4) | {"position": POSITION, "velocity": VELOCITY, "halo_id": IDS}
    arrays |= {"tau": np.array([0.1, 0.3, 0.5, 2.0]), "box_size": 100.0}
    return galscale.observe(arrays | {"hubble": 0.7, "omega_matter": 0.3}, **SEEN)


def foreign(plain):
    """The same galaxies in other units, with the axes reversed and the settings as variables."""
    given = plain[["sfr_history", "metallicity_history", "position", "velocity", "tau"]]
    given = given.drop_vars(["time", "time_start"]).drop_attrs()
    given = given.assign_coords(axis=["x", "y", "z"]).sel(axis=["z", "y", "x"])
    given = given.assign(time_edges=("edge", EDGES), box_size=100.0, hubble=0.7, omega_matter=0.3)
    for name, factor, unit in (
        ("sfr_history", 1e9, "Msun Gyr-1"),
        ("position", 1e3, "ckpc"),
        ("time_edges", 1e3, "Myr"),
        ("box_size", 1e3, "kpc"),
        ("hubble", 100, "km/s/Mpc"),
    ):
        given[name] = (given[name] * factor).assign_attrs(units=unit)
    return given.transpose("time", ...)


def check(found, plain):
    np.testing.assert_allclose(found.magnitude, plain.magnitude, atol=1e-4)
    shifted = found.redshift_space_position
    shifted = shifted.sel(axis=["x", "y", "z"]) if "axis" in shifted.coords else shifted
    np.testing.assert_allclose(shifted, plain.redshift_space_position, rtol=1e-4)
    np.testing.assert_array_equal(found.halo_id, IDS)


def test_the_plain_case_moves_z_and_wraps_it(plain):
    epoch = plain.observation["epoch"]
    z = (99 + 500 * (1 + epoch) / FlatLambdaCDM(70, 0.3).H(epoch).value) % 100
    np.testing.assert_allclose(plain.redshift_space_position[0], [1, 2, z], rtol=1e-4)


def test_datasets_and_mappings_are_converted(plain):
    given = foreign(plain)
    for form in (given, given.chunk(halo=3), dict(given)):
        check(galscale.observe(form, **SEEN), plain)


def test_quantities_are_converted(plain):
    arrays = histories(4) | {"tau": plain.tau.values, "halo_id": IDS, "omega_matter": 0.3}
    arrays["sfr_history"] = (arrays["sfr_history"] * u.Msun / u.yr).to("Msun/Gyr")
    arrays |= {"time_edges": (EDGES * u.Gyr).to("yr"), "hubble": 70 * u.km / u.s / u.Mpc}
    arrays |= {"position": POSITION * 1e3 * u.kpc, "velocity": VELOCITY * 1e3 * u.m / u.s}
    arrays["box_size"] = 1e5 * u.kpc
    check(galscale.observe(arrays, birth_cloud_age=1e7 * u.yr, **SEEN), plain)
    dataset = plain.assign(sfr_history=(("halo", "time"), arrays["sfr_history"]))
    check(galscale.observe(dataset, **SEEN), plain)
    pixels = xr.DataArray([400.0, 500.0], attrs={"units": "nm"})
    found = galscale.observe(plain, wavelengths=pixels).wavelength
    np.testing.assert_allclose(found, [4000, 5000])


@pytest.mark.parametrize("suffix", ["nc", "zarr", "h5"])
def test_files_are_decoded_and_converted(plain, tmp_path, suffix):
    given, file = foreign(plain), tmp_path / f"histories.{suffix}"
    given["metallicity_history"] = given.metallicity_history.where(given.sfr_history > 0)
    packing = {"tau": {"dtype": "int16", "scale_factor": 0.1, "add_offset": 1.0, "_FillValue": -99}}
    packing |= {"metallicity_history": {"_FillValue": -999.0}, "halo_id": {"_FillValue": -1}}
    if suffix == "zarr":
        labels = given.axis.astype(object)
        given.assign_coords(axis=labels).to_zarr(file, encoding=packing, consolidated=False)
    else:  # plain HDF5 has no names for its dimensions
        given = given.transpose("halo", ...) if suffix == "h5" else given
        given.to_netcdf(file, encoding=packing, engine="h5netcdf")
    out = galscale.observe(file, out=tmp_path / "out.zarr", block_size=3, **SEEN)
    check(galscale.open(out), plain)


def test_a_missing_value_in_a_file_is_not_a_number(tmp_path):
    with h5py.File(tmp_path / "h.h5", "w") as file:
        file.update(histories(4) | {"tau": [0.1, 9, 0.1, 0.1]})
        file["tau"].attrs["_FillValue"] = 9.0
    with pytest.raises(GalscaleError, match="row 1 has a diffuse optical depth of nan"):
        galscale.observe(tmp_path / "h.h5", out=tmp_path / "out.zarr", dust="tau")


def test_units_that_cannot_be_converted_are_refused(plain):
    for name, unit in (
        ("position", "Mpc/h"),
        ("metallicity_history", "Zsun"),
        ("sfr_history", "dex(Msun/yr)"),
        ("sfr_history", "Msun"),
        ("tau", "mag"),
    ):
        given = plain.assign({name: plain[name].assign_attrs(units=unit)})
        with pytest.raises(GalscaleError, match=f"{name} is in '{unit[:3]}"):
            galscale.observe(given, **SEEN)
    with pytest.raises(GalscaleError, match=r"--dust is in 'mag'.*1\.086"):
        galscale.observe(plain, dust=0.3 * u.mag)
    with pytest.raises(GalscaleError, match="expected x, y and z"):
        galscale.observe(plain.assign_coords(axis=["a", "b", "c"]), **SEEN)


def test_a_saved_selection_keeps_its_order_of_axes(synthetic_galaxies, tmp_path):
    galaxies, path = galscale.open(synthetic_galaxies).isel(halo=slice(9)), tmp_path / "part.zarr"
    galaxies.sel(axis=["z", "y", "x"]).to_zarr(path, consolidated=False)
    found = galscale.open(galscale.observe(path, name="n", redshift_space="z"))
    expected = galscale.observe(galaxies, redshift_space="z").redshift_space_position
    np.testing.assert_array_equal(found.n_redshift_space_position[:, ::-1], expected)


def test_depths_in_another_order_are_refused(synthetic_galaxies, tmp_path):
    path = shutil.copytree(synthetic_galaxies, tmp_path / "galaxies.zarr")
    lazy = galscale.open(path).chunk(halo=1000)
    loaded, late = lazy.compute(), [*range(2998), 2999, 2998]
    depths = (loaded.sfr**0.3).clip(0, 3)
    swapped = depths.isel(halo=late)
    indexed = swapped.set_index(halo="halo_id")
    for wrong in (
        swapped,
        swapped.chunk(halo=700),
        indexed,
        indexed.to_series().rename_axis("halo_id"),
    ):
        with pytest.raises(GalscaleError, match="another order"):
            galscale.observe(path, name="n", dust=wrong)
        for galaxies in (lazy, loaded):
            with pytest.raises(GalscaleError, match="another order"):
                galscale.observe(galaxies, dust=wrong).magnitude.compute()
    galscale.observe(path, name="n", dust=depths.chunk(halo=700))
    np.testing.assert_array_equal(galscale.open(path).n_dust_depth, depths)
    np.testing.assert_array_equal(galscale.observe(lazy, dust=depths).dust_depth, depths)


def test_a_users_variables_are_not_taken_for_light(plain):
    own = plain.assign(my_spectrum=plain.tau, my_dust_depth=plain.tau, spectrum=plain.tau)
    twice = galscale.observe(galscale.observe(own, name="my"), name="my", lines="none")
    removed = galscale.observe(twice, name="my", remove=True)
    xr.testing.assert_identical(removed, own)
    assert "spectrum" in galscale.observe(own) and "dust_depth" not in galscale.observe(own)
    with pytest.raises(GalscaleError, match="has my_spectrum already"):
        galscale.observe(twice, name="my", spectra=True)
    own["before"] = own.magnitude
    xr.testing.assert_identical(galscale.observe(own).before.variable, own.before.variable)
    with pytest.raises(GalscaleError, match="before has other values of band"):
        galscale.observe(own, bands="hsc_g")


def test_correct_converts_units_too(synthetic_halos):
    smooth = galscale.predict(
        galscale.open(synthetic_halos).isel(halo=slice(20)), "starter-paper"
    ).load()
    rates = (smooth.sfr_history.astype(float) * 1e9).assign_attrs(units="Msun/Gyr")
    found, expected = (
        galscale.correct(each, "starter-paper", stage="modified").sfr_history
        for each in (smooth.assign(sfr_history=rates), smooth)
    )
    xr.testing.assert_identical(found, expected)
