"""What `train` and `resolution` would cost, for a dry run. The times are rough."""

from galscale.corrections.tables import DONOR_BINS
from galscale.engine.plan import Plan, size
from galscale.pipeline.training_set import TrainingSet

_TRAINING_SHARE = 0.6
_NETWORKS = 4
_NETWORK_BYTES = 4 * 115_000
_PROCESS_BYTES, _TENSORFLOW_BYTES = 3e8, 1.2e9
_SAMPLE_COPIES = 3
_SECONDS_TO_READ, _SECONDS_TO_LEARN = 5e-6, 2e-4  # a halo; a halo in one epoch of one network
_SECONDS_TO_COMPILE = 8
_GENERATIVE_BYTES, _GENERATIVE_SECONDS = 1e6, 1e-4  # a model; a halo in one epoch


def _history_bytes(data: TrainingSet) -> int:
    return 4 * len(data.boxes[0].grid) * len(data.histories)


def _reading(data: TrainingSet, row_bytes: float, block_size: int) -> dict[str, float]:
    counts = [len(store) for store in data.stores]
    return {
        "worker_memory": _PROCESS_BYTES + _SAMPLE_COPIES * row_bytes * min(block_size, max(counts)),
        "core_seconds": _SECONDS_TO_READ * sum(counts),
    }


def training_plan(
    data: TrainingSet, method: str, max_haloes: int, epochs: int, donors: int, block_size: int
) -> Plan:
    """If no network stops early."""
    count = min(max_haloes, sum(map(len, data.stores)))
    features = len(data.boxes[0].grid) * len(data.labels["temporal"]) + len(data.labels["static"])
    row_bytes, learnt = 4 * features + _history_bytes(data) + 40, _TRAINING_SHARE * count
    reading = _reading(data, row_bytes, block_size)
    driver = _TENSORFLOW_BYTES + _SAMPLE_COPIES * count * row_bytes
    seconds = 2 * learnt * epochs * _SECONDS_TO_LEARN + _NETWORKS * _SECONDS_TO_COMPILE
    kept = min(learnt, 2 * DONOR_BINS * donors)
    stored, files = _NETWORKS * _NETWORK_BYTES + 0.8 * kept * _history_bytes(data), 6
    if method == "generative":
        seconds = learnt * epochs * _GENERATIVE_SECONDS + 2 * _SECONDS_TO_COMPILE
        stored, files = _GENERATIVE_BYTES, 4
    return Plan(
        bytes=stored,
        files=files,
        # A checkpoint has the weights, the best weights and the optimiser's averages.
        scratch_bytes=count * row_bytes + 3 * _NETWORKS * _NETWORK_BYTES,
        worker_memory=reading["worker_memory"],
        core_seconds=reading["core_seconds"] + seconds,
        subject=f"a model from {int(count):,} haloes, trained in this process, with {size(driver)}",
    )


def resolution_plan(pair: TrainingSet, block_size: int) -> Plan:
    reading = _reading(pair, _history_bytes(pair), block_size)
    return Plan(
        bytes=5e4,
        files=1,
        scratch_bytes=0,
        worker_memory=reading["worker_memory"],
        core_seconds=reading["core_seconds"],
        subject="resolution corrections",
    )
