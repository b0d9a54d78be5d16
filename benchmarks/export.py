"""`export`, beside what xarray, dask and astropy do with the same store, and a plain copy.

python benchmarks/export.py [ROWS] [FOLDER]    The example's galaxies, jittered and tiled to ROWS.
"""

from timing import cpu_seconds, report  # isort: skip

import logging
import shutil
import sys
import tempfile
from pathlib import Path

import dask
import dask.array
import numpy as np
import xarray as xr
from astropy.table import Table
from commands import run

import galscale

BLOCK = 65_536


def tiled(galaxies, count, path):
    """Uncompressed and in blocks, like a painted store."""
    block = galaxies.isel(halo=np.arange(BLOCK) % galaxies.sizes["halo"])
    noise, long = np.random.default_rng(0), block.drop_dims("halo")
    for name, array in block.variables.items():
        if "halo" in array.dims:
            values = array.values
            if values.dtype.kind == "f":
                values = (values * noise.uniform(0.99, 1.01, values.shape)).astype(values.dtype)
            copies = dask.array.concatenate([dask.array.from_array(values)] * -(-count // BLOCK))
            long[name] = array.dims, copies[:count], array.attrs
    long["halo_id"] = "halo", dask.array.arange(count, chunks=BLOCK)
    long.to_zarr(path, consolidated=False, encoding={n: {"compressors": None} for n in long})
    return path


def flat_columns(store):
    """The columns that `export` writes by default, lazily."""
    galaxies = xr.open_zarr(store, consolidated=False, chunks={"halo": 8 * BLOCK})
    columns = {}
    for name, array in galaxies.variables.items():
        if array.dims == ("halo",):
            columns[name] = array.data
        elif "halo" in array.dims and "time" not in array.dims:
            labels = galaxies[array.dims[1]].values
            columns |= {f"{name}_{label}": array.data[:, n] for n, label in enumerate(labels)}
    return columns


def with_dask(store, path):
    dataset = xr.Dataset({name: ("halo", values) for name, values in flat_columns(store).items()})
    frame = dataset.to_dask_dataframe().drop(columns="halo")
    frame.to_parquet(path, write_index=False, compression=None, use_dictionary=False)


def with_xarray(store, path):
    dataset = xr.Dataset({name: ("halo", values) for name, values in flat_columns(store).items()})
    dataset.to_netcdf(path, engine="h5netcdf")


def with_astropy(store, path):
    Table(dask.compute(flat_columns(store))[0], copy=False).write(path, overwrite=True)


PEERS = {
    "parquet": ("dask to_parquet", with_dask),
    "hdf5": ("xarray to_netcdf", with_xarray),
    "fits": ("astropy Table.write, all in memory", with_astropy),
}

count = int(float(sys.argv[1])) if len(sys.argv) > 1 else 4_000_000
logging.getLogger("galscale").setLevel(logging.ERROR)
dask.config.set(scheduler="synchronous")
with tempfile.TemporaryDirectory(dir=sys.argv[2] if len(sys.argv) > 2 else None) as name:
    folder = Path(name)
    galscale.demo(folder / "demo", progress=False)
    galaxies = galscale.open(folder / "demo/galaxies.zarr").load()
    store, short = (tiled(galaxies, n, folder / f"{n}.zarr") for n in (count, count // 4))
    for suffix, (peer_name, write) in PEERS.items():
        path, theirs = folder / f"ours.{suffix}", folder / f"theirs.{suffix}"
        ours = cpu_seconds(
            lambda p=path: galscale.export(store, p, overwrite=True, progress=False), 2
        )
        peer = cpu_seconds(lambda w=write, p=theirs: w(store, p), 2)
        report(f"export, {suffix}", ours / count, peer_name, peer / count, 1, "halo")
        copy = cpu_seconds(lambda p=path: shutil.copyfile(p, folder / "copy"), 2)
        megabytes = path.stat().st_size / 1e6
        small, large = (run("export", s, path, "--overwrite")[1] / 1e6 for s in (short, store))
        print(
            f"{megabytes / ours:.0f} MB per CPU second; copying the file: {megabytes / copy:.0f}. "
            f"Peak memory: {large:.0f} MB, and {small:.0f} MB for a quarter of the rows."
        )
