"""Inputs and comparisons that several test files use."""

import re
from pathlib import Path

import numpy as np
import xarray as xr

import galscale
from galscale.engine.arrays import BlockWriter
from galscale.timegrid import PLANCK_2015, TNG_SCALE_FACTORS

MULTIFILE = Path(__file__).parent / "data" / "gadget4_L12_n32_multifile"
AGES = PLANCK_2015.age(TNG_SCALE_FACTORS)


def plain_arrays(count=40, seed=0, box_size=None):
    """Synthetic haloes that grow as noisy power laws on TNG's snapshots."""
    random = np.random.default_rng(seed)
    growth = (AGES / AGES[-1]) ** random.uniform(1, 2, (count, 1))
    mass = 10 ** random.uniform(11, 13.5, (count, 1)) * growth
    mass *= random.lognormal(0, 0.03, mass.shape)
    arrays = {
        "halo_id": 50000000000673577 + random.permutation(count),
        "is_central": np.arange(count) % 4 > 0,
        "redshift": 1 / TNG_SCALE_FACTORS - 1,
        "subhalo_mass_history": np.where(mass > 3e9, mass, np.nan).astype(np.float32),
        "hubble": 0.6774,
        "omega_matter": 0.3089,
    }
    if box_size:
        start, drift = random.uniform(0, box_size, (2, count, 1, 3))
        path = start + 0.1 * drift * TNG_SCALE_FACTORS[:, None]
        arrays |= {"box_size": box_size, "position_history": path.astype(np.float32)}
    return arrays


def ingested(arrays, folder, name="halos", **settings):
    np.savez(folder / f"{name}.npz", **arrays)
    return loaded(galscale.ingest(folder / f"{name}.npz", folder / f"{name}.zarr", **settings))


def loaded(store):
    """A store in memory, in order of id."""
    return galscale.open(store).load().sortby("halo_id")


def saved(dataset, path):
    """A selection from a store, saved as a user would."""
    dataset.to_zarr(path, consolidated=False)
    return path


def assert_same(first, second, rtol=1e-5):
    assert set(first.variables) == set(second.variables)
    for name, values in first.variables.items():
        if values.dtype.kind == "f":
            # A history's small values carry the rounding of its large ones.
            scale = np.nanmax(np.abs(values), initial=0) if "histor" in name or name == "sfr" else 0
            np.testing.assert_allclose(
                values, second[name], rtol, 1e-7 * scale + 1e-9, err_msg=name
            )
        else:
            xr.testing.assert_equal(values, second.variables[name])


class Crash(Exception):
    pass


def crash_at(monkeypatch, row):
    """Fail after writing the block that starts at `row`, and list the blocks that are written."""
    written, write = [], BlockWriter.write

    def failing(self, rows, columns):
        write(self, rows, columns)
        if rows.start is not None:  # not the small arrays
            written.append(rows.start)
            if rows.start == row:
                raise Crash

    monkeypatch.setattr(BlockWriter, "write", failing)
    return written


def damage(file, fault):
    content = bytearray(file.read_bytes())
    if fault == "missing":
        file.unlink()
    elif fault == "truncated":
        file.write_bytes(content[: len(content) // 2])
    else:
        # In JSON, a flipped space could still read the same.
        place = re.compile(rb"\S").search(content, len(content) // 2).start()
        content[place] ^= 1
        file.write_bytes(content)


def contents(store, exact=False):
    """Every file of a store, without the date that it was made on unless `exact`."""
    files = {str(f.relative_to(store)): f.read_bytes() for f in store.rglob("*") if f.is_file()}
    for name in () if exact else ("zarr.json", "halo_id/manifest.json"):
        files[name] = re.sub(rb'"(created|checksum)": "[^"]*"', b"", files[name])
    return files
