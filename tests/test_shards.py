"""galscale's own reading and writing of shards, against zarr's."""

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from galscale.engine.arrays import Array, BlockWriter
from galscale.engine.files import write_json
from galscale.engine.passes import blocks
from galscale.engine.shards import Shards

CELLS = {"halo_id": (), "is_central": (), "flags": (), "position": (3,), "temporal": (2, 3)}


def written(folder, name, count, block_size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("galscale.engine.arrays.CHUNK_ROWS", 4)
        array = Array(name, "", (count, *CELLS[name]), block_size, {})
        numbers = np.random.default_rng(count).integers(0, 9, array.shape)
        values = np.asfortranarray(numbers, array.shards.dtype)
        (folder / name).mkdir()
        for rows in blocks(count, block_size):
            BlockWriter(folder, folder, {name: array}, None).write(rows, {name: values[rows]})
        write_json(folder / name / "zarr.json", array.metadata())
        return values, array.metadata()


@given(st.sampled_from(list(CELLS)), st.integers(1, 30), st.integers(1, 16), st.data())
def test_shards_are_those_that_zarr_writes(tmp_path_factory, name, count, block_size, data):
    ours, theirs = tmp_path_factory.mktemp("ours"), tmp_path_factory.mktemp("theirs")
    values, metadata = written(ours, name, count, block_size)
    write_json(theirs / "zarr.json", metadata)
    with zarr.config.set({"array.write_empty_chunks": True}):
        zarr.open_array(theirs)[:] = values
    files = [{f.name: f.read_bytes() for f in each.iterdir()} for each in (ours / name, theirs)]
    assert files[0] == files[1]
    rows = slice(data.draw(st.integers(0, count)), data.draw(st.integers(0, count)))
    read = Shards.of(metadata).read(theirs, range(count)[rows])
    np.testing.assert_array_equal(read, values[rows], strict=True)


def test_any_flipped_bit_or_truncation_is_noticed(tmp_path):
    _, metadata = written(tmp_path, "flags", 8, 12)
    whole = (file := tmp_path / "flags" / "c.0").read_bytes()
    for place in range(len(whole)):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :],
        ):
            file.write_bytes(damaged)
            with pytest.raises((ValueError, OSError)):
                Shards.of(metadata).read(file.parent, range(1, 6))


def test_rows_of_another_shape_are_not_written(tmp_path):
    array = Array("position", "", (5, 3), 4, {})
    with pytest.raises(ValueError, match="has shape"):
        array.writers(slice(0, 4), np.zeros((3, 3)))
