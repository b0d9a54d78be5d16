"""Any reasonable path to a run finds the same files: through links, `..` and `output`."""

import shutil

import pytest

from galscale import GalscaleError
from galscale.readers import open_source
from galscale.readers.options import ReadOptions
from tests import lhalotree_files
from tests.consistent_trees_files import sample_trees, write_hdf5, write_text
from tests.helpers import MULTIFILE
from tests.sublink_runs import TREES, sample_run


def files(source, **options):
    reader = open_source(source, None, ReadOptions(**options))
    return sorted(path.resolve() for path in reader.files())


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


@pytest.fixture(scope="module")
def tng(tmp_path_factory):
    run, folder = sample_run(MULTIFILE).add_baryons(), tmp_path_factory.mktemp("tng")
    run.write_snapshot(run.write_tng(folder) / "output", 3)
    return folder


@pytest.fixture(scope="module")
def expected(tng):
    found = files(tng)
    assert any(path.name.startswith("snap_") for path in found)
    return found


@pytest.mark.parametrize("dots", ["..", "../..", "../../../output", "../SubLink/.."])
def test_dots_from_inside_sublink(tng, expected, dots):
    assert files(tng / TREES / dots) == expected


@pytest.mark.parametrize(
    "part", ["output", "postprocessing", TREES, f"{TREES}/tree_extended.1.hdf5"]
)
def test_a_link_to_a_part_of_the_run(tng, expected, part, tmp_path):
    assert files(link(tmp_path / "link", tng / part)) == expected


def test_an_output_that_is_a_link_to_a_folder_of_another_name(tng, tmp_path):
    run = shutil.copytree(tng, tmp_path / "run")
    link(run / "output", (run / "output").rename(tmp_path / "scratch"))
    assert files(run / "output") == files(run)


@pytest.mark.parametrize("named", [".", "output", "output/groups_032"])
def test_catalogues_may_name_the_run_or_a_part(tng, expected, named, tmp_path):
    for path in (tng / TREES).iterdir():
        link(tmp_path / path.name, path)
    assert files(tmp_path, catalogues=tng / named) == expected
    assert files(tmp_path / path.name, catalogues=tng / named) == expected


def test_gadget4(tmp_path):
    expected = files(MULTIFILE)
    assert files(link(tmp_path / "a" / "link", MULTIFILE / "treedata")) == expected
    assert files(link(tmp_path / "trees.1.hdf5", MULTIFILE / "treedata/trees.1.hdf5")) == expected
    assert files(tmp_path / "a" / "link" / "..") == expected
    run = link(tmp_path / "run" / "output", MULTIFILE).parent
    assert files(MULTIFILE / "treedata", catalogues=run) == expected


def test_consistent_trees(tmp_path):
    (tmp_path / "run" / "output").mkdir(parents=True)
    text = write_text(tmp_path / "run" / "output" / "trees", sample_trees(), side=2)
    assert files(link(tmp_path / "tree_1_0_0.dat", text / "tree_1_0_0.dat")) == files(text)
    assert files(tmp_path / "run") == files(text)
    forests = write_hdf5(tmp_path / "forests", sample_trees(), files=2)
    assert files(link(tmp_path / "forest.h5", forests / "forest.h5")) == files(forests)
    (text / "tree_0_1_0.dat").unlink()
    with pytest.raises(GalscaleError, match=r"Where the link leads: .* lacks tree_0_1_0.dat\."):
        files(tmp_path / "tree_1_0_0.dat")


def test_lhalotree(tmp_path):
    trees, run = lhalotree_files.example_trees(), tmp_path / "run"
    binary = lhalotree_files.write_binary(tmp_path / "treedata", trees)
    (binary / "box.a_list").rename(tmp_path / "box.a_list")
    stated = lhalotree_files.BINARY_RUN
    assert files(link(tmp_path / "a" / "link", binary), **stated) == files(binary, **stated)

    hdf5 = lhalotree_files.write_hdf5(run / "postprocessing/trees/LHaloTree", trees[:3])
    sample_run(MULTIFILE).write_catalogue(tmp_path / "scratch", 32)
    stated = lhalotree_files.RUN | {"box_size": 0}
    for source in (link(run / "output", tmp_path / "scratch"), run / "postprocessing", hdf5 / ".."):
        assert files(source, **stated) == files(hdf5, **stated)
