"""The inner loops, on arrays in memory."""

from functools import partial

import numpy as np

from benchmarks.peers import kd_tree
from benchmarks.speed.machine import Work
from benchmarks.speed.rows import Row
from benchmarks.speed.timing import cpu_seconds, timed
from galscale.halos.environment import wrap
from galscale.model.quantile import Transform
from galscale.source import Tracers

PAIR = 2 * 7
"""Float64 operations for each neighbour: three differences, their squares, and the mass."""
TRACER_BYTES = 24
_DENSITY = 0.79  # tracers per Mpc³, which gives each about 470 neighbours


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


def environment(tracers_per_target, inputs, size):
    targets = np.arange({"small": 2000, "large": 40_000}[size])
    count = tracers_per_target * len(targets)
    box_size = (count / _DENSITY) ** (1 / 3)
    arguments = clustered_tracers(count, box_size, inputs.random()), targets, box_size
    (features, pairs), peer = timed(kd_tree.with_kd_tree, *arguments)
    kd_tree.assert_same(kd_tree.with_galscale(*arguments), features)
    return Row(
        f"Environment, {tracers_per_target} tracers a target",
        f"{len(targets):,} targets",
        len(targets),
        Work(PAIR * pairs, copied=TRACER_BYTES * count),
        {"python": cpu_seconds(lambda: kd_tree.with_galscale(*arguments))},
        {kd_tree.NAME: peer, "GriSPy + NumPy": kd_tree.grispy_seconds(*arguments, sample=1000)},
    )


def quantiles(inputs, size):
    """Both ways, for the inputs of the centrals' network."""
    from benchmarks.peers.tuned_tensorflow import transform_seconds

    names = [f"temporal {n}" for _ in range(33) for n in range(8)]
    names += [f"static {n}" for n in range(9)]
    kinds = {name: "vector" if name >= "temporal 3" else "scalar" for name in names}
    shape = (2, {"small": 2000, "large": 50_000}[size], len(names))
    training, table = inputs.random().lognormal(size=shape).astype(np.float32)
    ours = Transform.fit(training, names, kinds)
    return Row(
        "Quantile transform and inverse",
        f"{table.size:,} values",
        table.size,
        Work(copied=2 * table.nbytes),
        {"python": cpu_seconds(lambda: ours.inverse(ours.forward(table).values))},
        {
            "scikit-learn": table.size
            * sum(map(transform_seconds, ("transform", "inverse_transform")))
        },
    )


def multiply_adds(network, bins):
    """Of an exported network, for one halo."""
    return sum(
        network.weights[place].size * (bins if layer["kind"] == "recurrent" else 1)
        for layer in network.layers
        for place in layer.get("weights", ())
        if network.weights[place].ndim == 2
    )


def network(inputs, size):
    from benchmarks.peers import tuned_tensorflow as peer
    from galscale.model.network import build_network, export_network
    from galscale.model.runtime import Runtime

    count, outputs = {"small": 2000, "large": 50_000}[size], peer.OUTPUTS[0]
    halos = {n: inputs.random().standard_normal((count, *s), "f4") for n, s in peer.SHAPES.items()}
    probe = {name: values[:100] for name, values in halos.items()}
    exported = export_network(build_network(peer.SHAPES, outputs), probe)
    return Row(
        "The paper's network",
        f"{count:,} haloes",
        count,
        Work(count * multiply_adds(exported, peer.SHAPES["temporal"][0])),
        {"python": cpu_seconds(partial(Runtime(exported), halos))},
        {
            "tuned `tf.function`": count * peer.tuned_seconds(outputs),
            "`model.predict`": count * peer.predict_seconds(outputs),
        },
    )


FEATURES = {
    "environment": partial(environment, 5),
    "environment-50": partial(environment, 50),
    "quantiles": quantiles,
    "network": network,
}
