"""`train` and `paint`, by both methods."""

from functools import partial

import galscale
from benchmarks.speed.features.kernels import multiply_adds
from benchmarks.speed.inputs import BOX, EPOCHS, HALOES, bytes_of, length
from benchmarks.speed.machine import Work
from benchmarks.speed.rows import Job, Row
from galscale.schema import METHODS, SHARED_VARIABLES

TRAINING_WAYS = {"small": ["command"], "large": ["python"]}
"""Networks compile for many seconds, whichever way. A cluster would only draw the sample."""
PAINTED = ("temporal", "static", *SHARED_VARIABLES)
_EVERY_BIN = ("history.gru.", "history.head.", "history.readout.")
TUNED = "scikit-learn + tuned TensorFlow"
KERAS = "Keras's defaults"


def work_per_halo(model):
    """Multiply-adds, for a central."""
    model = galscale.load_model(model)
    bins = len(model.card.grid)
    if model.card.method == "paper":
        networks = model.predictors["central"].networks.values()
        return sum(multiply_adds(each.exported, bins) for each in networks)
    return sum(
        weights.size * (bins if name.startswith(_EVERY_BIN) else 1)
        for name, weights in model.generators["central"].sampler.weights.items()
        if name.endswith("kernel")
    )


def train(method, inputs, size):
    halos, model = inputs.halos("medium" if size == "large" else size), inputs.scratch / "model"
    count = {"small": HALOES["small"], "large": 20_000}[size]
    options = {"out": model, "method": method, "epochs": EPOCHS, "max_haloes": count}
    # Three in five are trained on, and a gradient costs twice the network's own work.
    work = Work(count * 0.6 * EPOCHS * 3 * work_per_halo(inputs.model(method)))
    row = Row(f"`train`, {method}, {EPOCHS} epochs", f"{count:,} haloes", count, work)
    return Job("train", [halos], options, model).time(row, TRAINING_WAYS[size])


def race(inputs, size):
    """Until each has reached the best validation loss that both reach."""
    from benchmarks.peers import keras_defaults

    box = BOX | {"count": {"small": HALOES["small"], "large": 7000}[size], "seed": inputs.seed}
    halos = galscale.synth(inputs.scratch / "halos.zarr", progress=False, **box)
    examples = keras_defaults.examples(halos, inputs.scratch)
    keras = keras_defaults.keras_curve(*examples)
    goal = min(loss for _, loss in keras)
    curves = keras_defaults.our_curve(*examples, inputs.scratch, goal), keras
    loss = max(min(loss for _, loss in curve) for curve in curves)
    ours, theirs = (next(time for time, found in curve if found <= loss) for curve in curves)
    name, count = "The paper's network to one validation loss", len(examples[0])
    return Row(name, f"{count:,} galaxies", count, Work(), {"python": ours}, {KERAS: theirs})


def paint(method, inputs, size, **options):
    from benchmarks.peers import tuned_tensorflow as peer

    halos, model = (
        inputs.halos("medium" if options and size == "large" else size),
        inputs.model(method),
    )
    count, store = length(halos), inputs.scratch / "galaxies.zarr"
    work = Work(
        count * options.get("draws", 1) * work_per_halo(model), read=bytes_of(halos, PAINTED)
    )
    name = f"`paint`, {method}" + "".join(f", {value} {name}" for name, value in options.items())
    row = Row(name, f"{count:,} haloes", count, work)
    if not options:
        row.peers[TUNED] = count * peer.painting_seconds(peer.tuned_seconds)
    options |= {"model": model, "min_mass": 5e10}
    return Job("paint", [halos, store], options, store).time_as(size, row)


FEATURES = {
    **{f"train-{method}": partial(train, method) for method in METHODS},
    "train-race": race,
    **{f"paint-{method}": partial(paint, method) for method in METHODS},
    "paint-draws": partial(paint, "generative", draws=16),
}
