"""What dask, xarray and astropy make of a catalogue."""

import dask
import xarray as xr
from astropy.table import Table

dask.config.set(scheduler="synchronous")
BLOCK = 98_304 * 6


def flat_columns(store):
    """The columns that `export` writes by default, lazily."""
    galaxies = xr.open_zarr(store, chunks={"halo": BLOCK})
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
    "fits": ("astropy Table.write", with_astropy),
}
