"""Environment features per target and snapshot, against cKDTree and GriSPy, indexing included."""

import itertools
import os
import subprocess
import sys
import tempfile
import time

from timing import cpu_seconds, report

# isort: split
import numpy as np
from scipy.spatial import cKDTree

from galscale.halos.environment import RADII, least_spread, measure, wrap
from galscale.source import Tracers

TREE_BATCH = 256  # few enough that the pairs stay in the cache
QUICK_BUILD = {"balanced_tree": False, "compact_nodes": False}
GRISPY_SAMPLE = 2000

FIRST_CALL = """
import time, numba, numpy as np
from galscale.halos.environment import measure
from galscale.source import Tracers
tracers = Tracers(np.arange(1), np.ones((1, 3)), np.ones(1))
start = time.process_time()
measure(tracers, tracers.position, tracers.id, box_size=20.0, mean_density=1.0)
print(time.process_time() - start)
"""


def clustered_tracers(count, box_size, rng):
    """Half in the field and half in groups of a wide range of richness, in random order."""
    groups = count // 50
    richness = np.minimum(1 + rng.pareto(1.2, groups), 100)
    group = rng.choice(groups, count // 2, p=richness / richness.sum())
    size = 0.4 * np.cbrt(richness[group, None])
    members = rng.uniform(0, box_size, (groups, 3))[group] + rng.normal(0, size, (len(group), 3))
    field = rng.uniform(0, box_size, (count - len(group), 3))
    position = wrap(rng.permutation(np.concatenate([members, field])), box_size)
    mass = np.minimum(1e10 * (1 + rng.pareto(0.9, count)), 2e15).astype(np.float32)
    return Tracers(np.arange(count), position, mass)


def pairs_by_ball(tree, centres):
    """The usual way: lists of neighbours, whose distances NumPy then works out."""
    lists = tree.query_ball_point(centres, RADII[-1], return_sorted=False)
    lengths = [len(neighbours) for neighbours in lists]
    tracer = np.fromiter(itertools.chain.from_iterable(lists), np.intp, sum(lengths))
    offset = tree.data.take(tracer, axis=0) - np.repeat(centres, lengths, axis=0)
    offset -= tree.boxsize[0] * np.rint(offset / tree.boxsize[0])
    distance = np.sqrt(np.einsum("ij,ij->i", offset, offset))
    return np.repeat(np.arange(len(centres)), lengths), tracer, distance


def pairs_by_two_trees(tree, centres):
    """The fastest way that cKDTree has: tree against tree, straight to arrays."""
    others = cKDTree(centres, leafsize=4, boxsize=tree.boxsize, **QUICK_BUILD)
    pairs = others.sparse_distance_matrix(tree, RADII[-1], output_type="ndarray")
    return pairs["i"], pairs["j"], pairs["v"]


def with_kd_tree(find_pairs, tracers, targets, box_size, mean_density):
    """The features of the first `targets` tracers, and their mean number of neighbours."""
    tree = cKDTree(tracers.position, leafsize=32, boxsize=box_size, **QUICK_BUILD)
    mass = tracers.mass.astype(np.float64)
    nearby_order = cKDTree(tracers.position[:targets], **QUICK_BUILD).indices
    features = np.empty((targets, 6))
    pair_count = 0
    for rows in np.array_split(nearby_order, targets // TREE_BATCH):
        target, tracer, distance = find_pairs(tree, tree.data[rows])
        others = np.flatnonzero(rows[target] != tracer)
        target, distance, weight = target[others], distance[others], mass[tracer[others]]
        pair_count += len(others)
        nearest = np.full(len(rows), RADII[-1])
        np.minimum.at(nearest, target, distance)
        features[rows, 5] = nearest
        features[rows, 2] = np.bincount(target, weight, len(rows))
        for sphere in (1, 0):
            inside = np.flatnonzero(distance <= RADII[sphere])
            target, distance, weight = target[inside], distance[inside], weight[inside]
            features[rows, sphere] = total = np.bincount(target, weight, len(rows))
            farthest = np.zeros(len(rows))
            np.maximum.at(farthest, target, distance)
            features[rows, 3 + sphere] = np.where(
                farthest - nearest > least_spread(box_size),
                skews(target, distance, weight, total),
                np.nan,
            )
    features[:, :3] /= 4 / 3 * np.pi * np.array(RADII) ** 3 * mean_density
    return features, pair_count / targets


def skews(target, distance, weight, total):
    with np.errstate(invalid="ignore", divide="ignore"):
        offset = distance - (np.bincount(target, weight * distance, len(total)) / total)[target]
        square = weight * offset * offset
        variance = np.bincount(target, square, len(total)) / total
        return np.bincount(target, square * offset, len(total)) / total / variance**1.5


def timed(work, *arguments):
    """One call is enough for the peers: they take seconds, and compile nothing."""
    start = time.process_time()
    result = work(*arguments)
    return result, time.process_time() - start


def compare(stage, tracer_count, targets, box_size, goals):
    tracers = clustered_tracers(tracer_count, box_size, np.random.default_rng(0))
    mean_density = tracers.mass.sum(dtype=np.float64) / box_size**3

    def first(count, search):
        return measure(
            tracers,
            tracers.position[:count],
            tracers.id[:count],
            box_size=box_size,
            mean_density=mean_density,
            search=search,
        )

    ours = cpu_seconds(lambda: first(targets, "cells"), repeats=5) / targets
    features = first(targets, "cells")
    for name, find_pairs in [("ball", pairs_by_ball), ("two trees", pairs_by_two_trees)]:
        (by_tree, neighbours), seconds = timed(
            with_kd_tree, find_pairs, tracers, targets, box_size, mean_density
        )
        np.testing.assert_allclose(features, by_tree, rtol=1e-5, atol=1e-7)
        label = f"{stage}, {neighbours:.0f} neighbours"
        report(label, ours, f"cKDTree ({name}) + NumPy", seconds / targets, goals[0], "target")

    # GriSPy searches a sample, and its index is charged once, over all the targets.
    indexing = cpu_seconds(lambda: first(1, "grispy"), repeats=1)
    by_grispy, seconds = timed(first, GRISPY_SAMPLE, "grispy")
    np.testing.assert_allclose(features[:GRISPY_SAMPLE], by_grispy, rtol=1e-5, atol=1e-7)
    grispy = indexing / targets + (seconds - indexing) / GRISPY_SAMPLE
    report(label, ours, "GriSPy + NumPy", grispy, goals[1], "target")


def first_call_seconds():
    """In new processes: with an empty numba cache, then with the one that the first left."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", FIRST_CALL]
        variables = os.environ | {"NUMBA_CACHE_DIR": cache}
        return [float(subprocess.check_output(command, env=variables)) for _ in range(2)]


if __name__ == "__main__":
    compare("Environment", 500_000, 100_000, 86.0, goals=(40, 200))
    # Here the only goal is to stay ahead when indexing is much of the work.
    compare("Environment, 50 tracers per target", 2_500_000, 50_000, 147.0, goals=(1, 1))
    cold, cached = first_call_seconds()
    print(f"The first search compiles for {cold:.1f} s; later processes load it in {cached:.1f} s.")
