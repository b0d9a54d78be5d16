"""`verify` and `export`."""

from functools import partial

from benchmarks.speed.inputs import length
from benchmarks.speed.machine import Work
from benchmarks.speed.rows import WAYS, Job, Row, size_of
from benchmarks.speed.timing import cpu_seconds


def verify(inputs, size):
    import xarray as xr

    def read_all():
        for values in xr.open_zarr(store, chunks=None).variables.values():
            for start in range(0, values.shape[0], 98_304):
                values[start : start + 98_304].load()

    count = length(store := inputs.halos(size))
    row = Row("`verify`", f"{size_of(store) / 1e6:,.0f} MB", count, Work(read=size_of(store)))
    Job("verify", [store]).time_as(size, row)
    row.peers["reading it with xarray"] = cpu_seconds(read_all, 1)
    return row


def export(suffix, inputs, size):
    from benchmarks.peers.export import PEERS

    store, path = inputs.galaxies(size), inputs.scratch / f"galaxies.{suffix}"
    count, (name, write) = length(store), PEERS[suffix]
    row = Row(f"`export` to {suffix}", f"{count:,} galaxies", count)
    Job("export", [store, path], {}, path).time(row, WAYS["small"], warm_up=True)  # has no workers
    row.work = Work(read=row.work.written, written=row.work.written)
    row.peers[name] = cpu_seconds(lambda: write(store, path.with_stem("theirs")), 2)
    return row


FEATURES = {"verify": verify} | {
    f"export-{suffix}": partial(export, suffix) for suffix in ("parquet", "hdf5", "fits")
}
