"""Exports, read back with pandas, h5py and astropy."""

import json
import tracemalloc

import dask.array
import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr
from astropy import units
from astropy.io import fits
from astropy.table import Table
from hypothesis import example, given
from hypothesis import strategies as st

import galscale
from galscale import GalscaleError
from galscale.cli import main
from tests.helpers import saved

pytestmark = pytest.mark.usefixtures("serial")
SUFFIXES = ("parquet", "hdf5", "fits")
BIG_ID = 50000000000673577


@pytest.fixture(scope="module")
def store(example_halos):
    return galscale.paint(example_halos, example_halos.with_name("exported.zarr"), model="starter")


@pytest.fixture(scope="module")
def galaxies(store):
    return galscale.open(store).load()


def read(path):
    """The columns and the description."""
    if path.suffix == ".parquet":
        frame = pd.read_parquet(path)
        columns = {name: values.to_numpy() for name, values in frame.items()}
        cells = {n: np.array(v.tolist()) for n, v in columns.items() if v.dtype == object}
        return columns | cells, frame.attrs
    if path.suffix == ".hdf5":
        with h5py.File(path) as file:
            columns = {name: file[name][...] for name in file if name != "coordinates"}
            return columns, json.loads(file.attrs["galscale_export"])
    with fits.open(path, memmap=False) as file:
        file.verify("exception")
        table = Table.read(file["CATALOGUE"], mask_invalid=False)
        columns = {name: np.asarray(table[name]) for name in table.colnames}
        return columns, json.loads(file["DESCRIPTION"].data.tobytes())


def exported(source, folder, suffix="parquet", **settings):
    return read(galscale.export(source, folder / f"table.{suffix}", overwrite=True, **settings))


def tiny(**attrs):
    return xr.Dataset({"halo_id": ("halo", BIG_ID + np.arange(3))}, attrs=attrs)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_value_comes_back(suffix, store, galaxies, tmp_path):
    columns, about = exported(store, tmp_path, suffix, columns="all", block_size=100)
    for name, array in galaxies.variables.items():
        if array.dims in (("halo",), ("halo", "time")):
            np.testing.assert_array_equal(columns.pop(name), array)
        elif "halo" in array.dims:
            for number, label in enumerate(galaxies[array.dims[1]].values):
                np.testing.assert_array_equal(columns.pop(f"{name}_{label}"), array[:, number])
    assert not columns
    assert about["attributes"].items() >= galaxies.attrs.items()
    assert about["columns"]["sfr_history"]["units"] == "Msun/yr"
    assert about["coordinates"]["time"]["values"] == galaxies.time.values.tolist()


def test_each_format_has_units_and_provenance_where_its_readers_look(store, galaxies, tmp_path):
    chosen = "sfr_history,stellar_mass"
    paths = {s: galscale.export(store, tmp_path / f"t.{s}", columns=chosen) for s in SUFFIXES}
    for suffix in ("parquet", "fits"):
        table = Table.read(paths[suffix], **{"hdu": 1} if suffix == "fits" else {})
        assert table["sfr_history"].unit == units.Msun / units.yr
    assert table.meta["GALSCALE COMMENT"] == galaxies.attrs["comment"]
    assert table.meta["GALSCALE BOX_SIZE"] == galaxies.attrs["box_size"]
    times = Table.read(paths["fits"], hdu="TIME")
    np.testing.assert_array_equal(times["time_start"], galaxies.time_start)
    assert pq.read_schema(paths["parquet"]).field("stellar_mass").metadata[b"units"] == b"Msun"
    with h5py.File(paths["hdf5"]) as file:
        assert "synthetic" in file.attrs["comment"]
        assert dict(file["stellar_mass"].attrs) == galaxies.stellar_mass.attrs
        np.testing.assert_array_equal(file["coordinates/time"], galaxies.time)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_types_and_extreme_values_survive(suffix, tmp_path):
    limits = {kind: np.iinfo(kind) for kind in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")}
    arrays = {kind: np.array([of.min, 1, of.max], kind) for kind, of in limits.items()}
    arrays |= {kind: np.array([np.nan, -np.inf, 0.1], kind) for kind in ("f2", "f4", "f8")}
    dataset = tiny().assign({name: ("halo", values) for name, values in arrays.items()})
    dataset["swapped"] = "halo", np.array([1, 2, 3], ">f8")
    dataset["truth"] = "halo", [True, False, True]
    columns, _ = exported(dataset, tmp_path, suffix)
    for name, values in dataset.items():
        np.testing.assert_array_equal(columns[name], values)
        assert columns[name].dtype.kind == values.dtype.kind
    assert int(columns["halo_id"][0]) == BIG_ID


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_rows_are_selected_by_columns_that_are_not_exported(suffix, store, galaxies, tmp_path):
    where = "stellar_mass > 1e10 and is_central and magnitude_sdss_g0 - magnitude_sdss_r0 > 0.3"
    settings = {"columns": ["sfr_history", "magnitude_sdss_r0"], "block_size": 150}
    columns, about = exported(store, tmp_path, suffix, where=where, **settings)
    g, r = (galaxies.magnitude.sel(band=band).values for band in ("sdss_g0", "sdss_r0"))
    kept = (galaxies.stellar_mass.values > 1e10) & galaxies.is_central.values & (g - r > 0.3)
    assert 5 < kept.sum() < 100
    assert list(columns) == ["halo_id", "sfr_history", "magnitude_sdss_r0"]
    np.testing.assert_array_equal(columns["sfr_history"], galaxies.sfr_history[kept])
    np.testing.assert_array_equal(columns["magnitude_sdss_r0"], r[kept])
    assert about["attributes"]["export"]["where"] == where
    none, _ = exported(store, tmp_path, suffix, where="stellar_mass < 0", **settings)
    assert [len(values) for values in none.values()] == [0, 0, 0]


def test_a_halo_store_exports_its_features_with_their_units(example_halos, tmp_path):
    halos = galscale.open(example_halos)
    default, _ = exported(example_halos, tmp_path)
    assert {"static_host_beta", "position_x"} < default.keys()
    assert all(values.ndim == 1 for values in default.values())
    columns, about = exported(example_halos, tmp_path, "fits", columns="temporal,static_log_*")
    expected = halos.temporal.sel(feature="nearest_distance")
    np.testing.assert_array_equal(columns["temporal_nearest_distance"], expected)
    assert about["columns"]["temporal_nearest_distance"]["units"] == "Mpc"
    assert about["columns"]["static_log_host_mass"]["units"] == "log Msun"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_arrays_that_the_registry_lacks_are_exported(suffix, galaxies, tmp_path):
    values = np.random.default_rng(0).random((galaxies.sizes["halo"], 3))
    added = galaxies[["age"]].drop_encoding()
    added["deep_lines"] = ("halo", "deep_line"), values, {"units": "Lsun"}
    added["deep_spectrum"] = ("halo", "deep_wavelength"), values
    added.coords["deep_line"] = np.array(["[O III] 5007", "O III/5007", "Hα"], object)
    added.coords["deep_wavelength"] = "deep_wavelength", [1.0, 2.0, 4.0], {"units": "Angstrom"}
    lines = ["deep_lines_O_III_5007", "deep_lines_O_III_5007_2", "deep_lines_Halpha"]
    for source in (saved(added, tmp_path / "added.zarr"), added.transpose().chunk(halo=100)):
        columns, about = exported(source, tmp_path, suffix, columns="default,deep_spectrum")
        assert list(columns) == ["halo_id", "age", *lines, "deep_spectrum"]
        np.testing.assert_array_equal(columns["deep_lines_Halpha"], values[:, 2])
        np.testing.assert_array_equal(columns["deep_spectrum"], values)
        assert about["columns"]["deep_lines_Halpha"]["labels"] == {"deep_line": "Hα"}
        assert about["coordinates"]["deep_wavelength"]["values"] == [1, 2, 4]


def test_names_that_differ_in_case_or_in_a_greek_letter_stay_apart(tmp_path):
    values = np.arange(6.0).reshape(3, 2)
    dataset = tiny().assign(HSC=(("halo", "line"), -values), hsc=(("halo", "line"), values))
    dataset.coords["line"] = ["Hβ", "Hα"]
    for wanted in ("hsc_Hbeta", "hsc_Hb*"):
        columns, _ = exported(dataset, tmp_path, "fits", columns=wanted, where="hsc_Halpha > 2")
        assert list(columns) == ["halo_id", "hsc_Hbeta"]
        assert columns["hsc_Hbeta"].tolist() == [2, 4]
    both, _ = exported(dataset, tmp_path, "fits", columns="hsc_Halpha,HSC_Halpha")
    assert (both["hsc_Halpha"][0], both["HSC_Halpha_2"][0]) == (1, -1)
    with pytest.raises(GalscaleError, match=r"Did you mean HSC\?"):
        exported(dataset.drop_vars("hsc"), tmp_path, columns="hsc")


def test_packed_arrays_are_exported_decoded(galaxies, tmp_path):
    added = galaxies[["age"]].isel(halo=slice(3))
    given = {"tau": [0.3, np.nan, 1.2], "gaps": [np.nan, 1.0, 2.0], "truth": [True, False, True]}
    packing = {"tau": {"dtype": "int16", "scale_factor": 0.1, "_FillValue": -1}}
    packing["gaps"] = {"_FillValue": -999.0}
    added = added.assign({name: ("halo", values) for name, values in given.items()})
    added.to_zarr(tmp_path / "added.zarr", encoding=packing, consolidated=False)
    columns, about = exported(tmp_path / "added.zarr", tmp_path, "hdf5")
    for name, values in given.items():
        np.testing.assert_allclose(columns[name], values, rtol=1e-6, strict=True)
        assert not about["columns"][name]


def test_a_selected_label_is_kept(galaxies, tmp_path):
    columns, about = exported(galaxies.sel(band="sdss_r0"), tmp_path, columns="magnitude")
    np.testing.assert_array_equal(columns["magnitude"], galaxies.magnitude.sel(band="sdss_r0"))
    assert about["attributes"]["band"] == "sdss_r0"


HOSTILE = [
    "'",
    "&",
    " ",
    "/",
    ": ",
    "1",
    "a",
    "\n",
    "\\",
    "\0",
    "é",
    "☉",
    "END" + " " * 77,
    "\udc80",
]


@given(st.lists(st.sampled_from(HOSTILE), max_size=40).map("".join))
@example("a: 1")
@example("it's' / NAXIS2  = 0")
def test_any_text_stays_text_in_fits_headers(tmp_path_factory, text):
    dataset = tiny(source=text, NAXIS2=text, END=0, **{text + "x": {"nested": text}})
    dataset.halo_id.attrs = {"long_name": text}
    path = tmp_path_factory.getbasetemp() / "text.fits"
    columns, about = read(galscale.export(dataset, path, overwrite=True, progress=False))
    assert len(columns["halo_id"]) == 3
    assert about["attributes"].items() >= dataset.attrs.items()
    header = fits.getheader(path, 1)
    for keyword in ("GALSCALE SOURCE", "GALSCALE NAXIS2", "TCOMM1"):
        assert header[keyword].encode().decode("unicode_escape") == text


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_odd_attributes_are_kept(suffix, tmp_path):
    text = "".join(HOSTILE) * 1000
    odd = {"": None, "text": text, "huge": 2**80, "inf": np.inf, "mixed": [1, "a"], "tiny": 1e-300}
    dataset = tiny(**odd, galscale_export="mine", array=np.arange(2), path=tmp_path)
    dataset.halo_id.attrs = {"units": text[:99], "long_name": text[:99]}
    _, about = exported(dataset, tmp_path, suffix)
    assert about["attributes"].items() >= (odd | {"array": [0, 1], "path": str(tmp_path)}).items()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_only_an_export_is_replaced_and_only_when_asked(suffix, tmp_path):
    path = galscale.export(tiny(), tmp_path / f"table.{suffix}")
    with pytest.raises(GalscaleError, match="--overwrite"):
        galscale.export(tiny(), path)
    assert len(exported(tiny().isel(halo=[0]), tmp_path, suffix)[0]["halo_id"]) == 1
    Table({"mine": [1]}).write(path, overwrite=True, **{"path": "t"} if suffix == "hdf5" else {})
    for content in (path.read_bytes(), path.read_bytes()[:20], b""):
        path.write_bytes(content)
        with pytest.raises(GalscaleError, match="did not export it"):
            galscale.export(tiny(), path, overwrite=True)
        assert path.read_bytes() == content


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_earlier_file_and_nothing_else(suffix, tmp_path):
    def fail_late(ids):
        if len(ids) and ids[0] == BIG_ID + 2:
            raise OSError("no more")
        return ids

    path = galscale.export(tiny(), tmp_path / f"table.{suffix}")
    before, failing = path.read_bytes(), tiny().chunk(halo=1)
    failing["late"] = "halo", failing.halo_id.data.map_blocks(fail_late, dtype="i8")
    with pytest.raises(OSError, match="no more"):
        galscale.export(failing, path, overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.slow
def test_memory_does_not_follow_the_rows(suffix, tmp_path):
    count = 10**7
    dataset = xr.Dataset({"halo_id": ("halo", dask.array.arange(count, chunks=2**18))})
    exported(tiny(), tmp_path, suffix)  # so that imports are not counted
    tracemalloc.start()
    path = galscale.export(dataset, tmp_path / f"long.{suffix}")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 2
    np.testing.assert_array_equal(read(path)[0]["halo_id"], np.arange(count))
    path.unlink()


def test_the_command(store, tmp_path, capsys):
    command = ["export", str(store), str(tmp_path / "new/table"), "--format", "FITS"]
    command += ["--columns", "sfr, age", "--columns", "flags", "--where", "is_central"]
    assert main([*command, "--dry-run"]) == 0
    assert "at most 317 rows of halo_id, sfr, age, flags" in capsys.readouterr().out
    assert not any(tmp_path.iterdir())
    assert main(command) == 0
    assert "trained on synthetic data" in capsys.readouterr().out
    assert len(fits.getdata(tmp_path / "new/table")) == 274


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("t.csv", {}, "give --format"),
        ("t.fits", {"format": "hdf5"}, "named as fits"),
        ("t", {"format": "csv"}, "expected one of"),
        ("t.fits", {"columns": "stelar_mass"}, "Did you mean stellar_mass"),
        ("t.fits", {"columns": ","}, "is empty"),
        ("t.fits", {"where": "sfr_history > 0"}, "not one number"),
        ("t.fits", {"block_size": 0}, "--block-size"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(name, settings, message, store, tmp_path):
    with pytest.raises(GalscaleError, match=message):
        galscale.export(store, tmp_path / name, **settings)
    assert not any(tmp_path.iterdir())


def test_what_a_table_cannot_hold_is_refused(store, tmp_path):
    wide = tiny().assign(x=(("halo", "n"), np.ones((3, 999)))).assign_coords(n=["a"] * 999)
    for source, message in (
        (wide, "FITS holds 999"),
        (tiny().assign(name=("halo", list("abc"))), "only numbers"),
        (tiny().isel(halo=0), "with a list"),
    ):
        with pytest.raises(GalscaleError, match=message):
            galscale.export(source, tmp_path / "t.fits")
    with pytest.raises(GalscaleError, match="inside a store"):
        galscale.export(store, store / "t.fits")
