"""Named arrays in .npz, HDF5, netCDF and zarr files, behind one mapping that reads by rows."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from galscale.atomic import atomic
from galscale.errors import GalscaleError
from galscale.hdf5 import load_hdf5_filters, open_hdf5

_SUFFIXES = {
    ".npz": "npz",
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5"), "hdf5"),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), "netcdf"),
}


def container(path: Path) -> str | None:
    if path.is_dir():
        return "zarr" if (path / "zarr.json").exists() or (path / ".zgroup").exists() else None
    return _SUFFIXES.get(path.suffix.lower())


@dataclass(frozen=True)
class _Zipped:
    """A member of an .npz file whose shape is known, and whose values are read only on demand."""

    archive: zipfile.ZipFile
    member: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @classmethod
    def open(cls, archive: zipfile.ZipFile, member: str) -> "_Zipped":
        with archive.open(member) as stream:
            np.lib.format.read_magic(stream)  # arrays of numbers are always version 1.0
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        return cls(archive, member, shape, dtype)

    def __getitem__(self, key: Any) -> np.ndarray:
        with self.archive.open(self.member) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)[key]


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError) as error:
        raise GalscaleError(
            f"{path} is truncated, damaged or not what its name says ({error}). Copy it again."
        ) from error


@contextmanager
def open_arrays(path: Path, unpacked: Path | None = None) -> Iterator[dict[str, Any]]:
    """Lazy arrays by name, with the file's attributes as arrays too.

    An .npz file cannot be read by rows, so those of its arrays that `unpack` has put in
    the folder `unpacked` are mapped from there.
    """
    kind = container(path)
    with _refusing_damage(path):
        if kind == "npz":
            with zipfile.ZipFile(path) as archive:
                members = [name for name in archive.namelist() if name.endswith(".npy")]
                arrays = {name[:-4]: _Zipped.open(archive, name) for name in members}
                copies = unpacked.glob("*.npy") if unpacked else ()
                yield arrays | {copy.stem: np.load(copy, mmap_mode="r") for copy in copies}
        elif kind == "hdf5":
            with open_hdf5(path) as file:
                datasets = {n: item for n, item in file.items() if isinstance(item, h5py.Dataset)}
                yield _as_arrays(file.attrs) | datasets
        elif kind == "netcdf":
            yield from _open_netcdf(path)
        else:
            import zarr

            group = zarr.open_group(path, mode="r")
            if "galscale" in group.attrs:
                raise GalscaleError(f"{path} is a galscale store already. Use `galscale paint`.")
            yield _as_arrays(group.attrs) | dict(group.arrays())


def _open_netcdf(path: Path) -> Iterator[dict[str, Any]]:
    import xarray as xr

    load_hdf5_filters()
    exact = {"halo_id": False, "host_id": False}  # masking would turn ids into floats
    try:
        dataset = xr.open_dataset(
            path, mask_and_scale=exact, decode_times=False, create_default_indexes=False
        )
    except OSError as error:
        raise ValueError(error) from error
    with dataset:
        yield _as_arrays(dataset.attrs) | {str(n): v for n, v in dataset.variables.items()}


def _as_arrays(attrs: Any) -> dict[str, Any]:
    return {name: np.asarray(value) for name, value in attrs.items()}


def unpack(path: Path, names: list[str], folder: Path) -> None:
    """Stream arrays out of an .npz file."""
    folder.mkdir(exist_ok=True)
    with _refusing_damage(path), zipfile.ZipFile(path) as archive:
        for name in names:
            with archive.open(f"{name}.npy") as packed, atomic(folder / f"{name}.npy") as stream:
                shutil.copyfileobj(packed, stream)
