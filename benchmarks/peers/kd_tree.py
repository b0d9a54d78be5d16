"""Environment with SciPy's cKDTree and NumPy, in the fastest way found, and with GriSPy."""

import grispy  # noqa: F401 - so that its import is not timed
import numpy as np
from scipy.spatial import cKDTree

from benchmarks.speed.timing import timed
from galscale.halos.environment import RADII, least_spread, measure

NAME = "cKDTree + NumPy"
TREE_BATCH = 256  # few enough that the pairs stay in the cache
QUICK_BUILD = {"balanced_tree": False, "compact_nodes": False}


def mean_density(tracers, box_size):
    return tracers.mass.sum(dtype=np.float64) / box_size**3


def with_galscale(tracers, targets, box_size, search="cells"):
    """The features of the tracers in the rows `targets`."""
    box = {"box_size": box_size, "mean_density": mean_density(tracers, box_size)}
    return measure(tracers, tracers.position[targets], tracers.id[targets], search=search, **box)


def grispy_seconds(tracers, targets, box_size, sample):
    """GriSPy searches a sample of the targets, and its index is charged once."""
    indexing = timed(with_galscale, tracers, targets[:1], box_size, "grispy")[1]
    features, seconds = timed(with_galscale, tracers, targets[:sample], box_size, "grispy")
    assert_same(features, with_galscale(tracers, targets[:sample], box_size))
    return indexing + max(seconds - indexing, 0) * len(targets) / len(features)


def assert_same(first, second):
    np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-6)


def pairs_by_two_trees(tree, centres):
    """Tree against tree, straight to arrays: faster than `query_ball_point`'s lists."""
    others = cKDTree(centres, leafsize=4, boxsize=tree.boxsize, **QUICK_BUILD)
    pairs = others.sparse_distance_matrix(tree, RADII[-1], output_type="ndarray")
    return pairs["i"], pairs["j"], pairs["v"]


def with_kd_tree(tracers, targets, box_size):
    """As `with_galscale`, and the number of pairs of a target and a neighbour."""
    tree = cKDTree(tracers.position, leafsize=32, boxsize=box_size, **QUICK_BUILD)
    mass = tracers.mass.astype(np.float64)
    nearby_order = cKDTree(tracers.position[targets], **QUICK_BUILD).indices
    features = np.empty((len(targets), 6))
    pair_count = 0
    for rows in np.array_split(nearby_order, 1 + len(targets) // TREE_BATCH):
        target, tracer, distance = pairs_by_two_trees(tree, tree.data[targets[rows]])
        others = np.flatnonzero(targets[rows][target] != tracer)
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
    features[:, :3] /= 4 / 3 * np.pi * np.array(RADII) ** 3 * mean_density(tracers, box_size)
    return features, pair_count


def skews(target, distance, weight, total):
    with np.errstate(invalid="ignore", divide="ignore"):
        offset = distance - (np.bincount(target, weight * distance, len(total)) / total)[target]
        square = weight * offset * offset
        variance = np.bincount(target, square, len(total)) / total
        return np.bincount(target, square * offset, len(total)) / total / variance**1.5
