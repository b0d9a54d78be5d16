import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from benchmarks import calibration
from galscale.errors import GalscaleError
from galscale.source import Request
from galscale.synthetic import SyntheticBox
from galscale.timegrid import TNG_SCALE_FACTORS, bin_centres, mass_per_bin

DATA = Path(__file__).parents[2] / "shared" / "data"
EDGES = calibration.EDGES


@pytest.fixture(scope="module")
def box():
    return SyntheticBox(12_000, seed=3)


@pytest.fixture(scope="module")
def part(box):
    return calibration.whole(box, (12, 33, 99))


def rows_of(wanted, ids):
    order = np.argsort(ids)
    rows = order[np.searchsorted(ids, wanted, sorter=order)]
    np.testing.assert_array_equal(ids[rows], wanted)
    return rows


def check_consistency(box, part):
    halos = part.branches
    mass = halos.subhalo_mass
    present = np.isfinite(mass)
    assert len(np.unique(halos.halo_id)) == len(halos.halo_id) == box.count
    assert halos.halo_id.dtype == halos.tracer_id.dtype == np.int64
    assert present[:, -1].all()
    assert (present[:, 1:] >= present[:, :-1]).all()
    assert float(np.nanmax(mass, 1).min()) >= box.min_mass
    assert np.nanmin(mass) >= np.float32(box.resolution)
    for history in mass, halos.half_mass_radius, halos.vmax:
        assert history.dtype == np.float32
        np.testing.assert_array_equal(history > 0, present)
    np.testing.assert_array_equal(np.isfinite(halos.position).all(-1), present)

    host = rows_of(halos.host_id, halos.halo_id)
    assert halos.is_central[host].all()
    np.testing.assert_array_equal(halos.is_central, halos.host_id == halos.halo_id)
    np.testing.assert_array_equal(halos.host_mass, halos.host_mass[host])
    np.testing.assert_array_equal(np.isfinite(halos.host_mass), present[host])
    np.testing.assert_array_equal(np.isfinite(halos.relative_speed), present & present[host])
    assert halos.host_mass.dtype == halos.relative_speed.dtype == np.float32
    assert (halos.host_mass[:, -1] >= mass[:, -1]).all()
    assert halos.inside_host[:, -1].all()
    assert not halos.inside_host[~present].any()
    relative = np.linalg.norm(halos.velocity - halos.velocity[host], axis=1)
    np.testing.assert_allclose(relative, halos.relative_speed[:, -1], rtol=1e-3, atol=0.01)

    assert halos.sfr_history.shape == (box.count, len(box.info.grid))
    assert (halos.sfr_history >= 0).all()
    enriched = halos.metallicity_history[halos.sfr_history > 0]
    assert ((enriched > 0) & (enriched < 0.15)).all()

    for snapshot, tracers in part.tracers.items():
        assert len(np.unique(tracers.id)) == len(tracers.id)
        assert np.isfinite(tracers.position).all()
        assert (tracers.mass >= np.float32(box.resolution)).all()
        here = present[:, snapshot]
        rows = rows_of(halos.tracer_id[here, snapshot], tracers.id)
        np.testing.assert_array_equal(tracers.mass[rows], mass[here, snapshot])
        np.testing.assert_array_equal(tracers.position[rows], halos.position[here, snapshot])
    # No halo above the cut hides among today's tracers.
    today = part.tracers[mass.shape[1] - 1]
    assert np.isin(today.id[today.mass >= box.min_mass], halos.tracer_id[:, -1]).all()


def test_a_box_is_consistent(box, part):
    check_consistency(box, part)
    assert box.info.scale_factors == tuple(TNG_SCALE_FACTORS)
    assert box.info.synthetic


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    count=st.integers(1, 300),
    seed=st.integers(0, 2**64 - 1),
    min_mass=st.sampled_from([0, 1e10, 5e10, 3e11, 1e12]),
    resolution=st.floats(9.5, 11.5).map(lambda exponent: 10**exponent),
    snapshots=st.integers(2, 140),
)
@example(count=1, seed=0, min_mass=5e10, resolution=1e10, snapshots=100)
@example(count=3, seed=0, min_mass=1e14, resolution=1e12, snapshots=20)
def test_any_box_is_consistent(count, seed, min_mass, resolution, snapshots):
    box = SyntheticBox(count, seed, min_mass=min_mass, resolution=resolution, snapshots=snapshots)
    assert box.info.box_size >= 12
    assert len(box.info.scale_factors) == snapshots
    check_consistency(box, calibration.whole(box, (0, snapshots // 2, snapshots - 1)))


def test_blocks_order_and_request_change_nothing(box, part):
    worker = pickle.loads(pickle.dumps(box))
    keys = worker.parts(4000)
    assert len(keys) > 2
    request = Request(0, (33,), box.info.grid, Path())
    pieces = [worker.read(key, request) for key in reversed(keys)][::-1]
    for name, values in vars(part.branches).items():
        if isinstance(values, np.ndarray):
            joined = np.concatenate([getattr(piece.branches, name) for piece in pieces])
            assert joined.tobytes() == values.tobytes(), name
    for name, values in vars(part.tracers[33]).items():
        joined = np.concatenate([getattr(piece.tracers[33], name) for piece in pieces])
        assert joined.tobytes() == values.tobytes(), name


def test_another_seed_gives_another_box():
    first, second = SyntheticBox(20, 1), SyntheticBox(20, 2)
    assert first.identity() != second.identity()
    speeds = [calibration.whole(box).branches.velocity for box in (first, second)]
    assert not np.isin(*speeds).any()


def test_a_billion_haloes_need_no_more_memory_than_one_part():
    tracemalloc.start()
    box = SyntheticBox(10**9)
    keys = box.parts(50_000)
    last_tile = keys[-1][1] - 1, keys[-1][1]
    halos = box.read(last_tile, Request(0, (99,), box.info.grid, Path())).branches
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(keys) == pytest.approx(20_000, rel=0.05)
    assert 2500 < box.info.box_size < 3500
    assert np.abs(halos.position[:, -1] - box.info.box_size).max() < 100
    assert peak < 150e6


@pytest.mark.parametrize(
    "arguments",
    [
        {"count": 0},
        {"count": 2.5},
        {"seed": -1},
        {"min_mass": np.nan},
        {"min_mass": "5e10"},
        {"resolution": 0},
        {"snapshots": 1},
    ],
)
def test_bad_arguments_are_refused_by_name(arguments):
    with pytest.raises(GalscaleError, match=next(iter(arguments))):
        SyntheticBox(**{"count": 10} | arguments)


def test_centrals_cluster_and_more_so_with_time(box, part):
    halos, size = part.branches, box.info.box_size
    centrals = halos.position[halos.is_central & np.isfinite(halos.subhalo_mass[:, 33])]
    excess = []
    for snapshot in 33, 99:
        search = cKDTree(centrals[:, snapshot].astype(float) % size, boxsize=size)
        pairs = search.count_neighbors(search, 3) - search.n
        excess.append(pairs / (search.n**2 * 4 / 3 * np.pi * 3**3 / size**3))
    assert 1.2 < excess[0] < excess[1]
    assert 2 < excess[1] < 10


def test_satellites_fall_in_and_are_stripped(part):
    halos = part.branches
    rows = np.flatnonzero(~halos.is_central)
    host = rows_of(halos.host_id[rows], halos.halo_id)
    distance = np.linalg.norm(halos.position[rows] - halos.position[host], axis=-1)
    mass = halos.subhalo_mass[rows]
    # One rare cluster can hold a tenth of so small a box.
    assert 0.22 < 1 - halos.is_central[halos.host_mass[:, -1] < 2e14].mean() < 0.33
    assert np.nanmedian(distance[:, 33]) > 4 * np.median(distance[:, -1])
    assert 0.2 < np.median(mass[:, -1] / np.nanmax(mass, 1)) < 0.6


def test_some_tracers_do_not_survive(part):
    early = part.tracers[33]
    assert 0.3 < np.isin(early.id[early.mass > 5e10], part.tracers[99].id).mean() < 0.8


def test_early_formers_are_heavier_and_older(part):
    halos = part.branches
    rows = halos.is_central & calibration.between(halos.subhalo_mass[:, -1], 11.2, 11.8)
    mass = np.nan_to_num(halos.subhalo_mass[rows])
    stars = mass_per_bin(halos.sfr_history[rows], EDGES)
    earliness = mass[:, 33:75].mean(1) / mass[:, -1]
    halo, stellar = np.log10(mass[:, -1]), np.log10(stars.sum(1))
    excess = stellar - np.polyval(np.polyfit(halo, stellar, 1), halo)
    age = EDGES[-1] - stars @ bin_centres(EDGES) / stars.sum(1)
    assert np.corrcoef(earliness, excess)[0, 1] > 0.6
    assert np.corrcoef(earliness, age)[0, 1] > 0.5


def test_galaxies_do_not_depend_on_resolution_or_snapshots(part):
    coarse = calibration.whole(SyntheticBox(2000, resolution=2e11, snapshots=30)).branches
    medians, starts = [], []
    for halos in part.branches, coarse:
        rows = halos.is_central & calibration.between(halos.subhalo_mass[:, -1], 11.6, 12)
        stars = mass_per_bin(halos.sfr_history[rows], EDGES)
        medians.append(np.log10(np.median(stars.sum(1) / halos.subhalo_mass[rows, -1])))
        starts.append(stars[:, :8].sum() / stars.sum())
    assert medians[0] == pytest.approx(medians[1], abs=0.05)
    assert starts[0] == pytest.approx(starts[1], rel=0.25)


def test_quenched_galaxies_have_exact_zeros(part):
    halos = part.branches
    galaxies = calibration.Galaxies.of(halos)
    dwarfs = calibration.between(galaxies.stellar_mass, 9, 10)
    in_groups = halos.host_mass[:, -1] > 1e13
    assert np.mean(galaxies.sfr[dwarfs & in_groups] == 0) > 0.3
    assert np.mean(galaxies.sfr[dwarfs & halos.is_central] == 0) < 0.05


@pytest.mark.skipif(not DATA.is_dir(), reason="the reference data are not at ../shared/data")
@pytest.mark.slow
def test_calibration():
    figures = calibration.all_figures(DATA)
    assert [f for f in figures if not abs(f.synthetic - f.reference) <= f.tolerance] == []
