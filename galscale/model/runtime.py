"""Running an exported network without TensorFlow, close to the processor's arithmetic limit.

Vector lanes hold different haloes, so layers of odd widths waste little, and each halo's result
is the same whichever others it is run with.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from galscale.model.exported import TIMELESS, UNITS_AT_ONCE, Exported, translate
from galscale.simd import store, vectors

LANES = 16
Span = tuple[int, int]
"""An offset in the workspace, and a number of rows."""

_load, _splat = vectors(numba.float32, LANES)
# Two rows at once, because the activation is one long chain of dependent instructions.
_load_pair, _splat_pair = vectors(numba.float32, 2 * LANES)


class Runtime:
    def __init__(self, exported: Exported) -> None:
        self._program = program = translate(exported)
        # Until a halo forms its temporal inputs are all 0, so the recurrent layers' states are
        # the same for every halo. They are worked out here, once, and those steps are skipped.
        self._idle = np.zeros((len(program.steps), program.steps[:, 5].max()), np.float32)
        zeros = {name: np.zeros((1, width), np.float32) for name, width in program.inputs.items()}
        for step in np.flatnonzero(program.steps[:, 8] != TIMELESS):
            state = self._run(program.steps[: step + 1], zeros, np.zeros(1, np.int64))[0]
            self._idle[step, : len(state)] = state

    def __call__(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        widths = self._program.inputs
        tables = {name: inputs[name].reshape(-1, width) for name, width in widths.items()}
        first_time = np.zeros(len(next(iter(tables.values()))), np.int64)
        if "temporal" in tables:
            first_time = (tables["temporal"] != 0).argmax(axis=1) // inputs["temporal"].shape[2]
        return self._run(self._program.steps, tables, first_time)

    def _run(
        self, steps: np.ndarray, tables: dict[str, np.ndarray], first_time: np.ndarray
    ) -> np.ndarray:
        """What the last of `steps` writes."""
        program, count = self._program, len(first_time)
        first, second = (
            np.require(table, np.float32, ["C", "W"])
            for table in [*tables.values(), np.empty((count, 0))][:2]
        )
        outputs = np.empty((count, steps[-1, 5]), np.float32)
        memory = np.empty((program.rows + 1) * LANES, np.float32)
        workspace = memory[-memory.ctypes.data // memory.itemsize % LANES :]  # on a cache line
        workspace[: sum(program.inputs.values()) * LANES] = 0
        workspace[program.first_zero_row * LANES :] = 0
        order = np.argsort(first_time)
        _take_steps(
            steps, program.weights, self._idle, first, second, first_time, order, workspace, outputs
        )
        return outputs


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _take_steps(
    steps: np.ndarray,
    weights: np.ndarray,
    idle: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    first_time: np.ndarray,
    order: np.ndarray,
    workspace: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """`workspace` is (row, lane), flattened. Unsigned indices spare numba's test for negatives."""
    u = numba.uint64
    for tile in range(0, len(outputs), LANES):
        lanes = min(LANES, len(outputs) - tile)
        row = 0
        for table in (first, second):
            for lane in range(lanes):
                halo = u(order[tile + lane])
                for column in range(table.shape[1]):
                    workspace[u((row + column) * LANES + lane)] = table[halo, u(column)]
            row += table.shape[1]

        last_idle = first_time[order[tile]] - 1
        for step in range(len(steps)):
            start, units, at = steps[step, 4] * LANES, steps[step, 5], steps[step, 6]
            if steps[step, 8] == last_idle:
                for unit in range(units):
                    store(workspace, start + unit * LANES, _splat(idle[step, unit]))
            if steps[step, 8] <= last_idle:
                continue
            one = steps[step, 0] * LANES, steps[step, 1]
            other = steps[step, 2] * LANES, steps[step, 3]
            affine(weights, at, workspace, one, other, (start, units))
            if steps[step, 7]:
                apply_elu(workspace, start, units)

        for lane in range(lanes):
            halo, row = u(order[tile + lane]), steps[len(steps) - 1, 4]
            for column in range(outputs.shape[1]):
                outputs[halo, u(column)] = workspace[u((row + column) * LANES + lane)]


@register_jitable
def affine(
    weights: np.ndarray, at: int, workspace: np.ndarray, first: Span, second: Span, target: Span
) -> None:
    """Map two spans to one, by the packed weights from `at`. It writes whole groups of units."""
    start, units = target
    u = numba.uint64
    for place in range(start, start + units * LANES, UNITS_AT_ONCE * LANES):
        a = _splat(weights[u(at)])
        b = _splat(weights[u(at + 1)])
        c = _splat(weights[u(at + 2)])
        d = _splat(weights[u(at + 3)])
        e = _splat(weights[u(at + 4)])
        f = _splat(weights[u(at + 5)])
        at += UNITS_AT_ONCE
        # Many of the paper's layers end in half a group.
        is_whole = start + units * LANES - place > UNITS_AT_ONCE // 2 * LANES
        for span in range(2):
            source, width = second if span else first
            for _ in range(width):
                x = _load(workspace, source)
                a = a + x * _splat(weights[u(at)])
                b = b + x * _splat(weights[u(at + 1)])
                c = c + x * _splat(weights[u(at + 2)])
                if is_whole:
                    d = d + x * _splat(weights[u(at + 3)])
                    e = e + x * _splat(weights[u(at + 4)])
                    f = f + x * _splat(weights[u(at + 5)])
                source += LANES
                at += UNITS_AT_ONCE
        store(workspace, place, a)
        store(workspace, place + LANES, b)
        store(workspace, place + 2 * LANES, c)
        store(workspace, place + 3 * LANES, d)
        store(workspace, place + 4 * LANES, e)
        store(workspace, place + 5 * LANES, f)


@register_jitable
def apply_elu(workspace: np.ndarray, start: int, units: int) -> None:
    for place in range(start, start + units * LANES, 2 * LANES):
        store(workspace, place, _elu(_load_pair(workspace, place)))


@register_jitable
def _elu(x: Any) -> Any:
    """To 3e-7: expm1 of a sixteenth of the negative part, as a series, doubled four times."""
    zero = _splat_pair(0.0)
    y = np.maximum(np.minimum(x, zero), -17.0)
    series = _splat_pair(1 / 24 / 16**4) + y * _splat_pair(1 / 120 / 16**5)
    series = _splat_pair(1 / 6 / 16**3) + y * series
    series = _splat_pair(1 / 2 / 16**2) + y * series
    expm1 = y * (_splat_pair(1 / 16) + y * series)
    for _ in range(4):
        expm1 = expm1 * (expm1 + _splat_pair(2.0))
    return expm1 + np.maximum(zero, x)
