"""Consistent-Trees files that are incomplete or damaged are refused; the parser reads as C does."""

import gzip
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import galscale
from galscale import GalscaleError
from galscale.readers.consistent.parser import LineParser
from tests.consistent_trees_files import (
    SAMPLE,
    TEXT,
    all_rows,
    sample_trees,
    write_hdf5,
    write_text,
)

pytestmark = pytest.mark.usefixtures("serial")


def refused(source, folder, message=None, **settings):
    with pytest.raises(GalscaleError, match=message):
        galscale.ingest(source, folder / "halos.zarr", progress=False, **settings)


def parsed(text, width, integers, reals):
    parser = LineParser(width, integers, reals, len(text))
    parser.buffer[: len(text)] = text
    return parser.parse(len(text), 0)


@given(
    st.lists(st.tuples(st.integers(1 - 2**63, 2**63 - 1), st.floats(-1e30, 1e30)), max_size=9),
    st.sampled_from(["f", ".5e", "g", "+.3E", ".25f", ".0f"]),
    st.integers(0, 90),
    st.sampled_from([" ", "\t", " " * 70]),
)
def test_parser_agrees_with_python(rows, style, skipped, gap):
    lines = [[str(whole), *["x"] * skipped, format(real, style)] for whole, real in rows]
    text = "".join(f"{gap.join(line)}\n\n#a b\n" for line in lines).encode()
    found = parsed(text, skipped + 2, {"id": 0}, {"x": skipped + 1})
    assert found["id"].tolist() == [whole for whole, _ in rows]
    assert found["x"].tolist() == [np.float32(float(line[-1])) for line in lines]


@pytest.mark.parametrize("line", ["1.0 1", "9223372036854775808 1", "1 1,5", "1 -", "1 1e", "- 1"])
def test_parser_refuses_what_is_not_a_number(line):
    with pytest.raises(ValueError, match="expected a"):
        parsed(f"{line}\n".encode(), 2, {"id": 0}, {"x": 1})


def test_missing_sub_volumes_are_named(tmp_path):
    folder = write_text(tmp_path / "trees", sample_trees(), side=2)
    (folder / "tree_1_0_1.dat").unlink()
    refused(folder / "tree_0_0_0.dat", tmp_path, r"lacks tree_1_0_1\.dat\.")
    (folder / "tree_0_0_99999999.dat").touch()
    refused(folder, tmp_path, r"lacks tree_0_0_2\.dat, .* more")


def test_one_sub_volume_is_not_taken_for_the_box(tmp_path):
    trees = sample_trees()
    for row in all_rows(trees):
        row.update({axis: str(float(row[axis]) / 4) for axis in "xyz"})
    refused(write_text(tmp_path / "trees", trees), tmp_path, "other sub-volumes")


@pytest.mark.parametrize("container", [True, False])
def test_missing_forest_files_are_named(tmp_path, container):
    folder = write_hdf5(tmp_path / "trees", sample_trees(), files=3)
    (folder / "forest_1.h5").unlink()
    if not container:
        (folder / "forest.h5").unlink()
    refused(folder / "forest_0.h5", tmp_path, r"lacks forest_1\.h5\.")


def test_two_sets_of_forests_are_not_mixed(tmp_path):
    folder = write_hdf5(tmp_path / "trees", sample_trees())
    shutil.copy(folder / "forest_0.h5", folder / "other_0.h5")
    refused(folder, tmp_path, "several sets")


def test_a_missing_host_is_named(tmp_path):
    trees = sample_trees()
    host = next(tree[0]["upid"] for tree in trees if tree[0]["upid"] != "-1")
    kept = [tree for tree in trees if tree[0]["id"] != host]
    refused(write_text(tmp_path / "trees", kept), tmp_path, "is the host of a subhalo")


def test_files_of_two_runs_are_refused(tmp_path):
    path = write_text(tmp_path / "trees", sample_trees(), side=2) / "tree_1_1_1.dat"
    path.write_text(path.read_text().replace("0.308900", "0.3"))
    refused(path.parent, tmp_path, "differ in their box, cosmology")


@pytest.mark.parametrize("name", ["hlist_1.00000.list", "out_99.list"])
def test_catalogues_are_told_from_trees(tmp_path, name):
    lines = [line for line in TEXT.splitlines(True) if "#tree" not in line and len(line) > 20]
    (tmp_path / name).write_text("".join(lines) if "hlist" in name else "#ID DescID Mvir\n1 -1 2\n")
    for source in (tmp_path / name, tmp_path):
        refused(source, tmp_path, r"Give the tree_\*\.dat files")


@pytest.mark.parametrize("write", [write_text, write_hdf5])
@pytest.mark.parametrize(
    ("row", "change", "message"),
    [
        (1, {"desc_id": "own"}, "not earlier than its descendant"),
        (1, {"desc_id": "7"}, "not in its tree"),
        (0, {"desc_id": "7"}, "not in its tree"),
        (0, {"upid": "own"}, "its own host"),
        (0, {"num_prog": "1e18"}, "num_prog"),
        (1, {"mmp?": "0"}, "no main one"),
        (1, {"Mvir": "nan"}, "mass = nan"),
        (1, {"x": "1e60"}, "x = inf"),
        (1, {"scale": "0.995"}, "snapshot 82 is at scale factor"),
        (1, {"scale": "-1"}, "scale is -1"),
        (1, {"Snap_idx": "1e30"}, "snap_idx is 1e"),
    ],
)
def test_damaged_rows_are_refused(tmp_path, write, row, change, message):
    trees = sample_trees()
    target = trees[0][row]
    target.update({name: target["id"] if word == "own" else word for name, word in change.items()})
    refused(write(tmp_path / "trees", trees), tmp_path, message)


@pytest.mark.parametrize("block_size", [1, 100])
def test_a_repeated_tree_is_refused(tmp_path, block_size):
    trees = sample_trees()
    folder = write_text(tmp_path / "trees", trees + trees[:1])
    refused(folder, tmp_path, "twice|more than once", block_size=block_size)


def test_snapshot_must_exist(tmp_path):
    refused(SAMPLE, tmp_path, "expected 1 to 83", snapshot=99)


def test_every_truncation_is_refused(tmp_path):
    random, data = np.random.default_rng(3), TEXT.encode()
    line_ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
    cuts = [0, 30, len(data) - 2, data.rindex(b"#tree"), *line_ends[[40, 47, 48, 49, -2]]]
    for cut in [*cuts, *random.choice(line_ends[:-1], 12), *random.integers(0, len(data), 12)]:
        (tmp_path / "tree_0_0_0.dat").write_bytes(data[:cut])
        refused(tmp_path / "tree_0_0_0.dat", tmp_path, "tree_0_0_0.dat")
    for whole in (SAMPLE, write_hdf5(tmp_path / "forests", sample_trees()) / "forest_0.h5"):
        data, path = whole.read_bytes(), tmp_path / "forests" / whole.name
        for cut in [len(data) - 1, *random.integers(0, len(data), 6)]:
            path.write_bytes(data[:cut])
            refused(
                path.with_name("forest.h5") if ".h5" in path.name else path, tmp_path, path.name
            )
        path.unlink()


def test_absurd_counts_and_sizes_are_refused(tmp_path):
    header, path = TEXT[: TEXT.index("\n33  ")], tmp_path / "tree_0_0_0.dat"
    for count, message in ((str(10**17), "header says"), ("X" * 18, "number of trees")):
        path.write_text(TEXT.replace("\n33  ", f"\n{count}", 1))
        refused(path, tmp_path, message)
    path = tmp_path / "bomb.gz"
    for filler, message in ((b"\n", "inflates"), (b"1", "no line break")):
        path.write_bytes(gzip.compress(f"{header}\n1\n".encode() + filler * 30_000_000, 6))
        refused(path, tmp_path, message)

    folder = write_hdf5(tmp_path / "forests", sample_trees())
    with h5py.File(folder / "forest_0.h5", "r+") as file:
        file.attrs["Nhalos"] = 10**15
        for name, dataset in list(file["Forests"].items()):
            del file["Forests"][name]
            file["Forests"].create_dataset(name, (10**15,), dataset.dtype, chunks=(100,))
    refused(folder, tmp_path, "Nhalos is 1,000,000,000,000,000")
    with h5py.File(folder / "forest.h5", "r+") as file:
        file.attrs["Nfiles"] = 10**15
    refused(folder, tmp_path, "no external link File1")


@pytest.mark.slow
@pytest.mark.parametrize("write", [write_text, write_hdf5])
def test_garbage_gives_a_store_or_a_refusal(tmp_path, write):
    """Any other exception, and any warning, fails the test. Unused columns may hide garbage."""
    random = np.random.default_rng(11)
    path = max(write(tmp_path / "trees", sample_trees()).iterdir())
    original, refusals = np.fromfile(path, np.uint8), 0
    alphabets = np.arange(256), np.frombuffer(b"0123456789-.e \n#", np.uint8)
    for trial in range(90):
        data, count = original.copy(), random.choice([1, 8, 64])
        places = random.integers(0, random.choice([4500, len(data)]), count)
        data[places] = random.choice(alphabets[trial % 2], count)
        data.tofile(path)
        try:
            galscale.ingest(path.parent, tmp_path / "halos.zarr", overwrite=True, progress=False)
        except GalscaleError:
            refusals += 1
    assert refusals > 20
