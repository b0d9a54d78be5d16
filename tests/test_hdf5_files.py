"""Healthy HDF5 files are read, however they are compressed and whoever else has them open."""

import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest

from galscale import GalscaleError
from galscale.hdf5 import open_hdf5

VALUES = np.arange(10_000) // 7


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "file.hdf5", "w") as file:
        file.create_dataset("values", data=VALUES, **hdf5plugin.Blosc())
        assert file["values"].id.get_storage_size() < VALUES.nbytes / 2
    return tmp_path / "file.hdf5"


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("locking", [None, True, False, "best-effort"])
def test_a_file_that_is_open_already_is_read_and_stays_open(path, mode, locking):
    with h5py.File(path, mode, locking=locking) as theirs:
        dataset = theirs["values"]
        with open_hdf5(path) as file:
            np.testing.assert_array_equal(file["values"], VALUES)
        assert dataset[-1] == VALUES[-1]


def test_blosc_is_read_by_a_process_that_loads_it_only_then(path):
    script = """
import pathlib, sys
from galscale.hdf5 import open_hdf5
assert "hdf5plugin" not in sys.modules
with open_hdf5(pathlib.Path(sys.argv[1])) as file:
    print(file["values"][:].sum())
"""
    assert int(subprocess.check_output([sys.executable, "-c", script, path])) == VALUES.sum()


def test_an_unknown_filter_is_not_called_damage(path):
    with h5py.File(path, "r+") as file:
        settings = {"chunks": (8,), "compression": 511, "allow_unknown_filter": True}
        file.create_dataset("odd", (8,), "u1", **settings).id.write_direct_chunk((0,), b"12345")
    with pytest.raises(GalscaleError, match="compressed with a filter"), open_hdf5(path) as file:
        file["odd"][:]
