"""The Consistent-Trees readers, against the same rows followed one at a time, and against ytree."""

import gzip
from collections import defaultdict

import numpy as np
import pytest

import galscale
from galscale import Flag
from galscale.readers import open_source
from galscale.readers.consistent.text import ConsistentTreesText
from galscale.readers.options import ReadOptions
from galscale.source import Request
from galscale.timegrid import TimeGrid
from tests.consistent_trees_files import (
    IDS,
    SAMPLE,
    TEXT,
    all_rows,
    sample_trees,
    write_hdf5,
    write_text,
)
from tests.helpers import assert_same, loaded

H = 0.6774
pytestmark = pytest.mark.usefixtures("serial")


def ingested(source, folder, **settings):
    return loaded(galscale.ingest(source, folder / "halos.zarr", overwrite=True, **settings))


def read_parts(path, scratch, block_size, min_mass=0, **options):
    reader = open_source(path, None, ReadOptions(**options))
    snapshots = tuple(range(len(reader.info.scale_factors)))
    request = Request(min_mass, snapshots, TimeGrid.standard(), scratch)
    for preparation in reader.preparations(block_size):
        for key in preparation.keys:
            preparation.task(key, request)
    return [reader.read(part, request) for part in reader.parts(block_size)]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return ingested(SAMPLE, tmp_path_factory.mktemp("consistent"))


class OneByOne:
    def __init__(self, trees):
        self.rows = {row["id"]: row for row in all_rows(trees)}
        self.main = {row["desc_id"]: row for row in self.rows.values() if row["mmp?"] == "1"}

    def branch(self, row):
        earlier = self.branch(self.main[row["id"]]) if row["id"] in self.main else {}
        return earlier | {int(row["Snap_idx"]): row}

    def outermost(self, row):
        return row if row["upid"] == "-1" else self.outermost(self.rows[row["upid"]])


def history(branch, count, *names):
    values = np.full((count, len(names)), np.nan)
    for snapshot, row in branch.items():
        values[snapshot] = [float(row[name]) for name in names]
    return values.squeeze()


def nested_snapshot():
    """The last at which a halo's upid is itself a subhalo."""
    rows = OneByOne(sample_trees()).rows
    inside = (row for row in rows.values() if row["upid"] != "-1")
    return max(int(row["Snap_idx"]) for row in inside if rows[row["upid"]]["upid"] != "-1")


@pytest.mark.parametrize("last", [83, nested_snapshot(), 40])
def test_branches_and_hosts_are_found_across_files(tmp_path, last):
    trees = sample_trees()
    box = OneByOne(trees)
    parts = read_parts(write_text(tmp_path / "trees", trees, side=2), tmp_path, 1, snapshot=last)
    assert len(parts) > 3
    alive = {int(row["id"]) for row in all_rows(trees) if int(row["Snap_idx"]) == last}
    assert sorted(np.concatenate([part.branches.halo_id for part in parts])) == sorted(alive)
    elsewhere = former = 0
    for branches in (part.branches for part in parts):
        for number, halo_id in enumerate(branches.halo_id):
            found, final = branches.take(number), box.rows[str(halo_id)]
            central = box.outermost(final)
            own, host = box.branch(final), box.branch(central)
            assert (found.host_id, found.is_central) == (int(central["id"]), central is final)
            motion = np.subtract(*(history(b, last + 1, "vx", "vy", "vz") for b in (own, host)))
            for values, truth in (
                (found.subhalo_mass, history(own, last + 1, "Mvir") / H),
                (found.host_mass, history(host, last + 1, "Mvir") / H),
                (found.position, history(own, last + 1, "x", "y", "z") / H),
                (found.velocity, history(own, last + 1, "vx", "vy", "vz")[-1]),
                (found.vmax, history(own, last + 1, "vmax")),
                (found.half_mass_radius, history(own, last + 1, "Halfmass_Radius") / 1000 / H),
            ):
                np.testing.assert_allclose(values, truth, rtol=1e-6)
            if central is not final:
                np.testing.assert_allclose(found.relative_speed, np.hypot.reduce(motion, 1), 1e-5)
            together = [
                n in own and n in host and box.outermost(own[n]) is box.outermost(host[n])
                for n in range(last + 1)
            ]
            assert found.inside_host.tolist() == together
            was_inside = central is final and any(row["upid"] != "-1" for row in own.values())
            assert found.flags == Flag.FORMER_SUBHALO * was_inside
            former += was_inside
            elsewhere += found.host_id not in branches.halo_id
    assert last != 83 or (elsewhere and former)


def test_tracers_count_no_mass_twice(tmp_path):
    rows = all_rows(sample_trees())
    inner = defaultdict(float)
    for row in rows:
        inner[row["pid"]] += float(row["Mvir"])
    parts = read_parts(write_text(tmp_path / "trees", sample_trees(), side=2), tmp_path, 1, 1e12)
    found = {
        (snapshot, halo_id): (mass, position)
        for part in parts
        for snapshot, tracers in part.tracers.items()
        for halo_id, mass, position in zip(tracers.id, tracers.mass, tracers.position, strict=True)
    }
    assert len(found) == len(rows) and sum(part.left_out for part in parts) > 0
    for row in rows:
        mass = found[int(row["Snap_idx"]), int(row["id"])][0]
        truth = max(float(row["Mvir"]) - inner[row["id"]], 0) / H
        assert mass == pytest.approx(truth, abs=1e-6 * float(row["Mvir"]))
    distinct = sum(float(r["Mvir"]) for r in rows if r["Snap_idx"] == "83" and r["pid"] == "-1")
    total = sum(float(mass) for (snapshot, _), (mass, _) in found.items() if snapshot == 83)
    assert total == pytest.approx(distinct / H, rel=1e-6)
    for branches in (part.branches for part in parts):
        for halo, snapshot in np.argwhere(branches.tracer_id >= 0):
            position = found[snapshot, branches.tracer_id[halo, snapshot]][1]
            assert (position == branches.position[halo, snapshot]).all()


def test_a_host_below_the_mass_cut_still_lends_its_history(tmp_path):
    trees = sample_trees()
    satellite = next(tree for tree in trees if tree[0]["upid"] != "-1")
    satellite[1]["Mvir"] = "9e14"
    (part,) = read_parts(write_text(tmp_path / "trees", trees), tmp_path, 100, min_mass=5e14)
    host = OneByOne(trees).outermost(satellite[0])
    assert part.branches.host_mass[:, -1] == pytest.approx([float(host["Mvir"]) / H])


def in_parallel_layout(folder, trees):
    for number, path in enumerate(sorted(write_text(folder, trees, side=2).iterdir())):
        path.rename(folder / f"{number}.tree")
    return folder / "3.tree"


def without_container(folder, trees):
    (write_hdf5(folder, trees, files=3) / "forest.h5").unlink()
    return folder


def with_empty_files(folder, trees):
    return write_text(folder, trees, side=4) / "tree_1_0_3.dat"


@pytest.mark.parametrize(
    ("write", "block_size"),
    [
        (write_text, 6),
        (lambda f, t: write_text(f, t, suffix=".gz"), 6),
        (lambda f, t: write_text(f, t[::-1], side=2, suffix=".gz").parent, 9),
        (with_empty_files, 100),
        (in_parallel_layout, 100),
        (write_hdf5, 6),
        (lambda f, t: write_hdf5(f, t, 2, contiguous=False) / "forest_1.h5", 7),
        (lambda f, t: write_hdf5(f, t, 3, linked_from="/gone/elsewhere") / "forest.h5", 100),
        (without_container, 100),
    ],
)
def test_every_layout_gives_the_same_store(tmp_path, expected, write, block_size):
    source = write(tmp_path / "trees", sample_trees())
    assert_same(ingested(source, tmp_path, block_size=block_size), expected)


def test_many_chunks_are_regrouped(tmp_path, expected, monkeypatch):
    monkeypatch.setattr("galscale.readers.consistent.joins._MERGED_ABOVE", 2)
    monkeypatch.setattr("galscale.buckets._FAN_IN", 3)
    assert "regroup" in [p.name for p in open_source(SAMPLE, None, ReadOptions()).preparations(1)]
    folder = write_text(tmp_path / "trees", sample_trees())
    assert_same(ingested(folder, tmp_path, block_size=5), expected)


def test_text_as_older_versions_and_editors_write_it(tmp_path, expected):
    text = TEXT.replace("Snap_idx(31)", "Snap_num(31)").replace("Tidal_ID(36)", "Tidal_ID (36)")
    text = text.replace("Mvir(10)", "mvir(10)").replace("#tree", "\n  \n#tree").replace("0 ", "0\t")
    path = tmp_path / "my trees.txt"
    path.write_text("# A title\n" + text, "utf-8-sig", newline="\r\n")
    assert_same(ingested(path, tmp_path), expected)


def test_options_fill_a_silent_header(tmp_path, expected):
    lines = TEXT.splitlines(keepends=True)
    path = tmp_path / "tree_0_0_0.dat"
    path.write_text("".join(lines[:1] + lines[3:]))
    with pytest.raises(galscale.GalscaleError, match=r"(?s)--box-size.*--hubble.*--omega-matter"):
        ingested(path, tmp_path)
    found = ingested(path, tmp_path, box_size=20, hubble=H, omega_matter=0.3089)
    assert_same(found, expected)
    assert (found.mass_definition, found.satellite_definition) == ("rockstar_mvir", "virial_radius")
    assert ingested(SAMPLE, tmp_path, omega_baryon=0.1).baryon_factor == 1 - 0.1 / 0.3089


@pytest.mark.parametrize("write", [write_text, write_hdf5])
@pytest.mark.parametrize("secondary", ["Mvir", "M200m"])
def test_the_runs_main_mass_is_read_and_recorded(tmp_path, expected, write, secondary):
    def renamed(name):
        return secondary if name == "M200b" else name.replace("vir", "200b")

    trees = [[{renamed(n): v for n, v in row.items()} for row in tree] for tree in sample_trees()]
    assert any(row[secondary] != row["M200b"] for row in all_rows(trees))
    found = ingested(write(tmp_path / "trees", trees), tmp_path)
    assert_same(found, expected)
    assert (found.mass_definition, found.satellite_definition) == ("rockstar_m200b", "r200b")


def test_a_later_column_of_the_main_masss_name_is_not_it(tmp_path, expected):
    path = tmp_path / "tree_0_0_0.dat"
    path.write_text(TEXT.replace("vir", "200b"))
    assert_same(ingested(path, tmp_path), expected)


@pytest.mark.parametrize("write", [write_text, write_hdf5])
def test_large_ids_survive(tmp_path, expected, write):
    trees, offset = sample_trees(), 2**63 - 50_001
    for row in all_rows(trees):
        row.update({name: str(int(row[name]) + offset) for name in IDS if row[name] != "-1"})
    found = ingested(write(tmp_path / "trees", trees), tmp_path)
    for name in ("halo_id", "host_id"):
        assert (found[name].values - offset == expected[name].values).all()
    np.testing.assert_allclose(found.temporal, expected.temporal, rtol=1e-5)


def test_trees_without_radii_are_painted(tmp_path):
    trees = sample_trees()
    for row in all_rows(trees):
        del row["Halfmass_Radius"], row["Snap_idx"]
    found = ingested(write_text(tmp_path / "trees", trees), tmp_path)
    assert "half_mass_radius" not in found.feature and "half_mass_radius_history" not in found
    galaxies = loaded(galscale.paint(tmp_path / "halos.zarr", tmp_path / "g.zarr", model="starter"))
    assert len(galaxies.halo_id) and (galaxies.stellar_mass > 0).all()


@pytest.mark.parametrize("fraction", [0, 0.05])
def test_baryons_of_rockstar_galaxies_are_taken_out(tmp_path, expected, fraction):
    trees = sample_trees()
    for row in all_rows(trees):
        mass = str(float(row["Mvir"]) * fraction)
        row.update(Type="0", SM=mass, Gas=mass, BH_Mass=mass)
    found = ingested(write_text(tmp_path / "trees", trees), tmp_path, min_mass=0)
    assert found.baryon_factor == (1 if fraction else 0.843)
    masses = {int(tree[0]["id"]): float(tree[0]["Mvir"]) / H for tree in trees}
    dark = np.array([masses[n] for n in found.halo_id.values]) * (0.85 if fraction else 0.843)
    np.testing.assert_allclose(found.subhalo_mass, dark, rtol=1e-6)


@pytest.mark.parametrize("power", [1, 3])
def test_the_deepest_branch_may_come_last(tmp_path, monkeypatch, power):
    """With the cube of each scale factor, the search ends early, before the first bin's end."""
    trees = sorted(sample_trees(), key=lambda tree: float(tree[-1]["scale"]))
    for row in all_rows(trees):
        row["scale"] = f"{float(row['scale']) ** power:.5f}"
    folder = write_text(tmp_path / "trees", trees)
    stores, counts = [], []
    monkeypatch.setattr(ConsistentTreesText, "batch_rows", 16)
    for fewest_rows in (10_000, 1):
        monkeypatch.setattr("galscale.readers.consistent.times._FEWEST_ROWS", fewest_rows)
        counts.append(len(open_source(folder, None, ReadOptions()).info.scale_factors))
        stores.append(ingested(folder, tmp_path))
    assert counts[0] == 84 and (counts[1] == 84) == (power == 1)
    # Squeezed in time like this, some haloes are half formed before the search's first snapshot.
    doubtful = ["a_max", "a_infall"] if power == 3 else []
    assert_same(*(store.drop_sel(static_feature=doubtful) for store in stores))


def test_size_is_estimated(tmp_path):
    for write in (write_text, write_hdf5):
        folder = write(tmp_path / write.__name__, sample_trees())
        size = open_source(folder, None, ReadOptions()).size(0)
        assert size.rows == pytest.approx(1124, rel=0.2) and 16 < size.haloes < 66
    assert open_source(SAMPLE, None, ReadOptions()).size(0).rows == pytest.approx(1124, rel=0.2)


@pytest.mark.slow
def test_the_whole_box_is_the_same_from_text_and_from_uchuutools(reference_data, tmp_path):
    folder = reference_data / "trees"
    text = ingested(folder / "ctrees_L20_n56", tmp_path, min_mass=0)
    assert (len(text.halo_id), int(text.is_central.sum())) == (510, 460)
    assert_same(ingested(folder / "uchuu_L20_n56", tmp_path, min_mass=0, block_size=200), text)
    path = tmp_path / "tree_0_0_0.dat.gz"
    path.write_bytes(gzip.compress((folder / "ctrees_L20_n56" / path.stem).read_bytes(), 1))
    assert_same(ingested(path, tmp_path, min_mass=0, block_size=150), text)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")  # ytree's own
def test_main_branches_equal_ytrees(reference_data, tmp_path):
    ytree = pytest.importorskip("ytree")
    path = reference_data / "trees" / "ctrees_L20_n56" / "tree_0_0_0.dat"
    (part,) = read_parts(path, tmp_path, 65536)
    arbor = ytree.load(str(path))
    trees = sorted(arbor, key=lambda tree: tree.uid)
    assert len(trees) == 510
    for tree, ids, mass in zip(
        trees, part.branches.tracer_id, part.branches.subhalo_mass, strict=True
    ):
        assert ids[ids >= 0][::-1].tolist() == [node.uid for node in tree["prog"]]
        np.testing.assert_allclose(mass[ids >= 0][::-1], tree["prog", "mass"].to("Msun").d, 1e-6)
