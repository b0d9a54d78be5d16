"""A network as plain data, and its translation into the steps that the runtime takes."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

UNITS_AT_ONCE = 6
"""Units that the runtime sums together. With AVX2 their sums just fill the registers."""
TIMELESS = 2**30


@dataclass(frozen=True)
class Exported:
    layers: list[dict[str, Any]]
    """In order of evaluation, the output last. Each has a `kind`, and the numbers of its `inputs`.

    An "input" has a `name` and a `shape`; a "dense" or "recurrent" layer an `activation`, "elu"
    or "linear", and the numbers of its `weights`; a "concatenate" layer nothing more.
    """
    weights: list[np.ndarray]
    """Keras's own, in the order of its `get_weights`."""


@dataclass(frozen=True)
class _Span:
    """Rows of the runtime's workspace, which hold one layer's values at one time."""

    start: int
    width: int


@dataclass(frozen=True)
class Program:
    steps: np.ndarray
    """(step, 9): two spans to read and one to write, as start and width; where its weights start;
    whether it has ELU; and its time, which is `TIMELESS` outside recurrent layers."""
    weights: np.ndarray
    inputs: dict[str, int]
    """The widths of the inputs, which fill the first rows of the workspace in this order."""
    first_zero_row: int
    rows: int


def packed(*weights: np.ndarray) -> np.ndarray:
    """The bias and then the kernels, with the weights of `UNITS_AT_ONCE` units side by side."""
    table = np.vstack([weights[-1], *weights[:-1]])
    table = np.pad(table, ((0, 0), (0, -table.shape[1] % UNITS_AT_ONCE)))
    return table.reshape(len(table), -1, UNITS_AT_ONCE).swapaxes(0, 1).ravel()


def translate(exported: Exported) -> Program:
    """Unroll every layer into steps of one kind: an affine map of up to two spans, then ELU."""
    sources = [layer for layer in exported.layers if layer["kind"] == "input"]
    inputs = {layer["name"]: int(np.prod(layer["shape"])) for layer in sources}
    starts = dict(zip(inputs, itertools.accumulate(inputs.values(), initial=0), strict=False))
    slot = max(weights.shape[-1] for weights in exported.weights) + UNITS_AT_ONCE
    first_slot, free = sum(inputs.values()), list[int]()
    rows, steps, blocks = first_slot, [], list[np.ndarray]()
    values: list[list[list[_Span]]] = []  # by layer and time
    for number, layer in enumerate(exported.layers):
        sequences = [values[source] for source in layer["inputs"]]
        if layer["kind"] == "input":
            start, width = starts[layer["name"]], layer["shape"][-1]
            ends = range(start, start + inputs[layer["name"]], width)
            values.append([[_Span(row, width)] for row in ends])
            continue
        if layer["kind"] == "concatenate":
            values.append([[span for sequence in sequences for span in sequence[-1]]])
            continue
        weights = [exported.weights[index] for index in layer["weights"]]
        units, offset = len(weights[-1]), sum(map(len, blocks))
        blocks.append(packed(*weights))
        is_recurrent = layer["kind"] == "recurrent"
        # The workspace has rows of zeros at its end, where a recurrent layer finds its first state.
        state, outputs = _Span(-slot, units if is_recurrent else 0), []
        for time, spans in (
            enumerate(sequences[0]) if is_recurrent else [(TIMELESS, sequences[0][-1])]
        ):
            if not free:
                free, rows = [rows], rows + slot
            output = _Span(free.pop(), units)
            first, second = [*spans, state] if is_recurrent or len(spans) == 1 else spans
            places = (first.start, first.width, second.start, second.width, output.start, units)
            steps.append((*places, offset, layer["activation"] == "elu", time))
            outputs.append([state := output])
        values.append(outputs)
        # Reusing rows keeps the workspace in cache.
        (source,) = layer["inputs"]
        if exported.layers[source]["kind"] in ("dense", "recurrent") and not any(
            source in later["inputs"] for later in exported.layers[number + 1 :]
        ):
            free += [spans[0].start for spans in values[source]]
    table = np.array(steps, np.int64)
    table[:, 2] %= rows + slot
    return Program(table, np.concatenate(blocks), inputs, rows, rows + slot)
