"""Both neighbour searches against a float64 brute force and against cases worked out by hand."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from galscale.errors import GalscaleError
from galscale.halos import cell_search
from galscale.halos.environment import (
    FEATURES,
    RADII,
    SEARCHES,
    check_box,
    check_search,
    measure,
    wrap,
)
from galscale.source import Tracers

DENSITY = 3e10
VOLUMES = 4 / 3 * np.pi * np.array([1.0, 27.0, 125.0])
BIG_ID = 50000000000673577  # float64 cannot tell it from the next

each_search = pytest.mark.parametrize("search", SEARCHES)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)
seeds = st.integers(0, 2**32)
boxes = st.sampled_from([10.001, 10.5, 12.0, 29.52, 110.7, 3000.0, 4428.7]) | st.floats(10.01, 60)


def make_tracers(position, mass, box):
    position = wrap(np.reshape(position, (-1, 3)), box)
    mass = np.broadcast_to(np.float32(mass), len(position))
    return Tracers(BIG_ID + np.arange(len(position)), position, mass)


def clumps(rng, centres, count, box, size=2.5):
    """Tracers around `centres`, with masses over eight decades."""
    position = rng.choice(centres, count) + rng.normal(0, size, (count, 3)) * rng.random((count, 1))
    return make_tracers(position, 10 ** rng.uniform(8, 16, count), box)


def take(tracers, rows):
    return Tracers(tracers.id[rows], tracers.position[rows], tracers.mass[rows])


def run(tracers, position, ids, box, search="cells"):
    return measure(tracers, position, ids, box_size=box, mean_density=DENSITY, search=search)


def at_point(tracers, point, box, search):
    features = run(tracers, np.array([point]), np.array([-1]), box, search)
    return dict(zip(FEATURES, features[0], strict=True))


def brute_force(tracers, positions, ids, box):
    rows = []
    for position, own_id in zip(positions, ids, strict=True):
        others = take(tracers, tracers.id != own_id)
        offset = np.abs(others.position.astype(np.float64) - position)
        distance = np.linalg.norm(np.minimum(offset, box - offset), axis=1)
        mass = others.mass.astype(np.float64)
        row = [mass[distance <= radius].sum() for radius in (1, 3, 5)] / (VOLUMES * DENSITY)
        skews = []
        for radius in (1, 3):
            x, w = distance[distance <= radius], mass[distance <= radius]
            if len(x) < 2 or np.ptp(x) <= box * 2.0**-21:
                skews.append(np.nan)
                continue
            x = x - np.average(x, weights=w)
            skews.append(np.average(x**3, weights=w) / np.average(x**2, weights=w) ** 1.5)
        rows.append([*row, *skews, distance.min(initial=5.0)])
    return np.array(rows)


def assert_matches_brute_force(tracers, position, ids, box, search):
    found = run(tracers, position, ids, box, search)
    expected = brute_force(tracers, position, ids, box)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found[:, [0, 1, 2, 5]], expected[:, [0, 1, 2, 5]], rtol=1e-6)
    np.testing.assert_allclose(found[:, 3:5], expected[:, 3:5], rtol=1e-5, atol=1e-6)


@each_search
def test_a_case_worked_by_hand(search):
    offsets = [[0.5, 0, 0], [0, -0.75, 0], [0, 0, 2], [-4, 0, 0], [0, 5.5, 0]]
    tracers = make_tracers(np.add(offsets, 20), [3e10, 1e10, 4e10, 2e10, 1e15], 50)
    features = at_point(tracers, [20, 20, 20], 50, search)
    # Within 3 Mpc the weights are 3/8, 1/8 and 1/2, and the mean distance is 41/32.
    offset = np.array([-25, -17, 23]) / 32
    weight = np.array([3, 1, 4]) / 8
    assert features == pytest.approx(
        {
            "overdensity_1mpc": 4 / 3 / VOLUMES[0],
            "overdensity_3mpc": 8 / 3 / VOLUMES[1],
            "overdensity_5mpc": 10 / 3 / VOLUMES[2],
            "skew_1mpc": 2 / np.sqrt(3),
            "skew_3mpc": weight @ offset**3 / (weight @ offset**2) ** 1.5,
            "nearest_distance": 0.5,
        }
    )


@each_search
@pytest.mark.parametrize("box", [10.001, 12.0, 35.3, 3000.0, 4428.7])
def test_faces_edges_and_corners(search, box):
    rng = np.random.default_rng(1)
    centres = np.array(list(itertools.product([0, box / 2], repeat=3)))
    tracers = clumps(rng, centres, 1500, box)
    position = np.concatenate([tracers.position[:40], wrap(centres, box)])
    ids = np.concatenate([tracers.id[:40], np.full(len(centres), -1)])
    assert_matches_brute_force(tracers, position, ids, box, search)


@each_search
@seeded
@given(seed=seeds, box=boxes, count=st.integers(1, 300), size=st.sampled_from([0.05, 1, 4, 10]))
def test_any_clumps_match_brute_force(search, seed, box, count, size):
    rng = np.random.default_rng(seed)
    centres = box * rng.random((3, 3)) * rng.integers(0, 2, (3, 3))
    tracers = clumps(rng, centres, count, box, size)
    ids = np.where(rng.random(count) < 0.7, tracers.id, -1)
    assert_matches_brute_force(tracers, tracers.position[:5], ids[:5], box, search)


@each_search
@pytest.mark.parametrize("box", [11.0, 15.0, 3000.0])
def test_tracers_exactly_on_a_sphere_or_a_cell_wall_count_once(search, box):
    lattice = np.array(list(itertools.product(range(-5, 6), repeat=3)))
    tracers = make_tracers(lattice, 1e11, box)
    rows = np.flatnonzero(np.isin(lattice, [-5, 0, 3]).all(axis=1))
    assert_matches_brute_force(tracers, tracers.position[rows], tracers.id[rows], box, search)


@pytest.mark.parametrize("box", [40.0, 3000.0])
def test_a_filled_region_in_a_table_with_and_without_shared_slots(box):
    rng = np.random.default_rng(2)
    tracers = make_tracers(rng.uniform(-20, 20, (8000, 3)), 10 ** rng.uniform(9, 13, 8000), box)
    assert_matches_brute_force(tracers, tracers.position[:400], tracers.id[:400], box, "cells")


@pytest.mark.parametrize("box", [10.001, 11.9, 15.0, 37.0, 110.7, 3000.0])
def test_no_sphere_visits_a_slot_twice_at_any_table_size(box):
    for power in range(32):
        slots, x_stride, y_stride = cell_search.table_layout(2**power, box)
        runs, first_run = cell_search.stencils(RADII, slots, x_stride, y_stride)
        for stencil in np.split(runs, first_run[1:-1]):
            start, stop = stencil.T
            assert (stop <= np.append(start[1:], start[0] + slots)).all()


@each_search
@pytest.mark.parametrize("light", [1e8, 1e10])
@pytest.mark.parametrize("heavy", [1e15, 1e16])
@pytest.mark.parametrize("gap", [2.0, 0.125, 2.0**-10])
def test_skew_when_one_neighbour_holds_nearly_all_the_mass(search, light, heavy, gap):
    position = [[2.75, 0, 0], [0, gap - 2.75, 0], [0, 0, 2.75 - gap]]
    tracers = make_tracers(position, [heavy, light, light], 64)
    share = 2 * light / (heavy + 2 * light)
    two_point_skew = -(1 - 2 * share) / np.sqrt(share * (1 - share))
    skew = at_point(tracers, [0, 0, 0], 64, search)["skew_3mpc"]
    assert skew == pytest.approx(two_point_skew, rel=1e-5)


@each_search
@pytest.mark.parametrize("box", [20.0, 3000.0])
@pytest.mark.parametrize("count", [1, 2, 30])
def test_neighbours_equally_far_but_for_rounding_have_no_skew(search, box, count):
    rng = np.random.default_rng(3)
    direction = rng.normal(size=(count, 3))
    centre = np.full(3, box - 0.3)
    shell = centre + 0.9 * direction / np.linalg.norm(direction, axis=1, keepdims=True)
    features = at_point(make_tracers(shell, 1e12, box), centre, box, search)
    assert np.isnan(features["skew_1mpc"]) and np.isnan(features["skew_3mpc"])
    assert features["nearest_distance"] == pytest.approx(0.9, abs=1e-3)


@each_search
def test_a_target_is_left_out_by_identity_not_by_distance(search):
    tracers = make_tracers([[7, 7, 7], [7, 7, 7]], [1e12, 3e12], 20)
    features = run(tracers, np.full((3, 3), 7), np.array([BIG_ID, BIG_ID + 1, -1]), 20, search)
    np.testing.assert_allclose(features[:, 0] * VOLUMES[0] * DENSITY, [3e12, 1e12, 4e12], rtol=1e-6)
    assert (features[:, 5] == 0).all()


@each_search
def test_distance_across_a_face_of_a_box_whose_size_float32_cannot_hold(search):
    box = 3000.0001
    features = at_point(make_tracers([2999.875, 9, 9], 1e12, box), [0.001, 9, 9], box, search)
    assert features["nearest_distance"] == pytest.approx(0.1261, rel=1e-6)


@each_search
def test_no_neighbours(search):
    alone = make_tracers([1, 2, 3], 1e12, 30)
    empty = [[0, 0, 0, np.nan, np.nan, 5]]
    np.testing.assert_array_equal(run(alone, alone.position, alone.id, 30, search), empty)
    massless = make_tracers([1, 2, 3.5], 0, 30)
    for nobody in (take(alone, slice(0)), massless):
        features = measure(nobody, alone.position, [-1], box_size=30, mean_density=0, search=search)
        np.testing.assert_array_equal(features, empty)


@each_search
def test_no_targets_and_absent_targets(search):
    tracers = make_tracers([1, 2, 3], 1e12, 30)
    assert run(tracers, np.empty((0, 3)), np.empty(0, np.int64), 30, search).shape == (0, 6)
    features = run(tracers, np.array([[np.nan] * 3, [1, 2, 5]]), np.array([-1, -1]), 30, search)
    assert np.isnan(features[0]).all()
    assert features[1, 5] == 2


@seeded
@given(seed=seeds, box=boxes)
def test_results_do_not_depend_on_order_other_targets_or_distant_tracers(seed, box):
    rng = np.random.default_rng(seed)
    tracers = clumps(rng, box * rng.random((20, 3)), 20_000, box)
    whole = run(tracers, tracers.position[:50], tracers.id[:50], box)
    rows = rng.choice(50, 3, replace=False)
    offset = np.abs(tracers.position - tracers.position[rows, None])
    near = (np.minimum(offset, box - offset) < 5.01).all(axis=2).any(axis=0)
    patches = take(tracers, rng.permutation(np.flatnonzero(near)))
    alone = run(patches, tracers.position[rows], tracers.id[rows], box)
    np.testing.assert_allclose(alone, whole[rows], rtol=2.0**-23)


@each_search
def test_memory_does_not_grow_with_the_box(search):
    def peak_bytes(box):
        rng = np.random.default_rng(4)
        tracers = clumps(rng, box * rng.random((8, 3)), 4000, box)
        run(tracers, tracers.position[:1], tracers.id[:1], box, search)
        tracemalloc.start()
        run(tracers, tracers.position[:20], tracers.id[:20], box, search)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(10_000.0) < 1.5 * peak_bytes(100.0)


def test_any_array_layout_gives_the_same_result_from_one_compiled_version():
    tracers = clumps(np.random.default_rng(5), np.zeros((1, 3)), 200, 25)
    expected = run(tracers, tracers.position, tracers.id, 25.0)
    position = np.asfortranarray(tracers.position, dtype=np.float64) - 25
    ids = tracers.id.copy()
    ids.flags.writeable = False
    awkward = Tracers(ids, position, tracers.mass.astype(">f8"))
    np.testing.assert_array_equal(run(awkward, position, ids, 25), expected)
    assert len(cell_search._scan_spheres.signatures) == 1
    assert len(cell_search._sort_into_slots.signatures) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("box", [20.0, 29.52, 110.7, 3000.0001])
def test_wrap_lands_inside_the_box_at_the_same_place(box, dtype):
    position = np.array([box, -1e-30, -1e-7, box * (1 - 1e-9), 0, -3, 2 * box + 1, 7.25], dtype)
    original = position.copy()
    wrapped = wrap(position, box)
    assert wrapped.dtype == np.float32
    assert ((wrapped >= 0) & (wrapped < box) & (wrapped.astype(np.float64) < box)).all()
    turns = (wrapped.astype(np.float64) - position) / box
    np.testing.assert_allclose(turns, np.round(turns), atol=2e-7)
    np.testing.assert_array_equal(wrap(wrapped, box), wrapped)
    np.testing.assert_array_equal(position, original)


@pytest.mark.parametrize("box", [10.0, 0.075, -50.0, np.nan, np.inf])
def test_unusable_boxes_are_refused(box):
    with pytest.raises(GalscaleError, match=f"is {box:g} Mpc.*larger than 10 Mpc.*comoving"):
        check_box(box)


def test_an_unknown_search_is_refused():
    with pytest.raises(GalscaleError, match=r"'tree'.*cells, grispy"):
        check_search("tree")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"position": np.array([[1, np.nan, 1]])}, "Tracer 7 is at"),
        ({"position": np.array([[1, np.inf, 1]])}, "Tracer 7 is at"),
        ({"position": np.ones((1, 2))}, r"shape \(1, 2\)"),
        ({"mass": np.ones(2)}, r"\(2,\)"),
        ({"mass": np.array([-1.0])}, "Tracer 7 has mass -1"),
        ({"mass": np.array([np.nan])}, "Tracer 7 has mass nan"),
    ],
)
def test_bad_tracers_are_refused(change, message):
    columns = {"id": np.array([7]), "position": np.ones((1, 3)), "mass": np.ones(1)} | change
    with pytest.raises(GalscaleError, match=message):
        run(Tracers(**columns), np.ones((1, 3)), np.array([-1]), 20)


def test_bad_targets_and_densities_are_refused():
    tracers = make_tracers([1, 2, 3], 1e12, 30)
    with pytest.raises(GalscaleError, match="one row per target"):
        run(tracers, np.ones((2, 3)), np.array([-1]), 30)
    with pytest.raises(GalscaleError, match="mean density is 0"):
        measure(tracers, tracers.position, tracers.id, box_size=30, mean_density=0)
