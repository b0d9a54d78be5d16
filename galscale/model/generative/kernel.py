"""The compiled loop of `Sampler`. As in the runtime, vector lanes hold different haloes.

A place is the offset in the workspace of a row, which is one number for each lane.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from galscale.model.exported import UNITS_AT_ONCE
from galscale.model.generative import scheme
from galscale.model.generative.scheme import (
    BEND,
    COMPONENTS,
    LEAST_LOG_WIDTH,
    METAL_GAIN,
    METAL_UNIT,
    RECALLED,
    SHARE_OUTPUTS,
)
from galscale.model.runtime import LANES, affine, apply_elu
from galscale.randomness import mix
from galscale.simd import if_less, sqrt, store, vectors

for _shared in (scheme.within, scheme.efficiency, scheme.pace, scheme.recall, mix):
    register_jitable(error_model="numpy")(_shared)

_load, _splat = vectors(numba.float32, LANES)
_load_pair, _ = vectors(numba.float32, 2 * LANES)
_MASS_1, _MASS_2, _MASS_OUT, _FIRST, _SECOND, _CONTEXT, _START = range(7)
_GRU, _STATE, _HEAD, _OUT = range(7, 11)
_UNIFORMS = 4
# A network never quite rules an option out, and a large box would show it: a cluster with no
# stars, or with nothing else. So those this much less likely than the likeliest are dropped.
_RAREST_MASS = 0.01


@numba.njit(cache=True, nogil=True, error_model="numpy")
def draw_galaxies(
    weights: np.ndarray,
    layers: np.ndarray,
    head_biases: np.ndarray,
    output_biases: np.ndarray,
    calendar: np.ndarray,
    metal_range: np.ndarray,
    per_bin: int,
    halos: np.ndarray,
    budgets: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    metallicity: np.ndarray,
    means: np.ndarray,
    trace: np.ndarray,
) -> None:
    """`counts` and `metallicity` are (draw, halo, time). The halo's row is at place 0."""
    u, width, bins = numba.uint64, halos.shape[1], len(calendar)
    units, contexts = layers[_START, 2], layers[_CONTEXT, 2]
    slot = (layers[:, 2].max() + UNITS_AT_ONCE) * LANES
    context = (width + 2) * LANES
    recalled = context + contexts * LANES
    state = recalled + RECALLED * LANES
    one, other, mass, uniforms = state + slot, state + 2 * slot, state + 3 * slot, state + 4 * slot
    spare = uniforms + _UNIFORMS * LANES
    memory = np.zeros(spare + 3 * LANES, np.float32)
    space = memory[(-np.int64(memory.ctypes.data) // 4) % LANES :]  # on a cache line

    for tile in range(0, len(halos), LANES):
        lanes = min(LANES, len(halos) - tile)
        for lane in range(lanes):
            space[spare + lane] = budgets[tile + lane]
            for column in range(width):
                space[u(column * LANES + lane)] = halos[u(tile + lane), u(column)]
        budget = _load(space, spare)
        _summarise(weights, layers, _MASS_1, space, one, other)
        _layer(weights, layers, _MASS_OUT, space, other, mass)

        for draw in range(len(keys)):
            _fill_uniforms(space, uniforms, keys[draw, tile : tile + lanes], bins)
            total = left = _share(space, mass, uniforms, budget, _RAREST_MASS)
            formed, later = scheme.efficiency(total, budget), _splat(0.0)
            metals = _enriched(space, mass, uniforms, later, total, formed, metal_range)
            store(space, width * LANES, formed)
            store(space, (width + 1) * LANES, metals)
            store(space, spare, _metallicity(metals))
            for lane in range(lanes):
                means[draw, tile + lane] = space[spare + lane]
            _summarise(weights, layers, _FIRST, space, one, other)
            _layer(weights, layers, _CONTEXT, space, other, context)
            _layer(weights, layers, _START, space, other, state)
            for place in range(state, state + units * LANES, LANES):
                store(space, place, _tanh(_load(space, place)))
            if trace.shape[2]:
                _copy_out(space, mass, trace[draw, tile : tile + lanes, bins])

            for time in range(bins - 1, -1, -1):
                told = scheme.recall(left, total, budget, later, metals, calendar[time])
                for row in range(RECALLED):
                    store(space, recalled + row * LANES, told[row])

                at, inputs, gates = layers[_GRU]
                of_bin, of_draw = (
                    (time * per_bin * LANES, per_bin + 1),
                    (context, inputs - per_bin - 1),
                )
                affine(weights, at, space, of_bin, of_draw, (one, gates))
                _layer(weights, layers, _STATE, space, state, other)
                _advance(space, one, other, state, units)
                _layer(weights, layers, _HEAD, space, recalled, one)
                _add(space, one, head_biases[time])
                apply_elu(space, one, layers[_HEAD, 2])
                _layer(weights, layers, _OUT, space, one, other)
                _add(space, other, output_biases[time])
                if trace.shape[2]:
                    _copy_out(space, other, trace[draw, tile : tile + lanes, time])

                _fill_uniforms(space, uniforms, keys[draw, tile : tile + lanes], time)
                earlier = left - _share(space, other, uniforms, left, 0.0) if time else _splat(0.0)
                later = left - earlier  # and not the share itself, so that the sum is exact
                pace = scheme.pace(later, left, calendar[time, 2])
                metals = _enriched(space, other, uniforms, metals, later, pace, metal_range)
                left = earlier
                store(space, spare, later)
                store(space, spare + LANES, _metallicity(metals))
                for lane in range(lanes):
                    counts[draw, u(tile + lane), u(time)] = space[u(spare + lane)]
                    metallicity[draw, u(tile + lane), u(time)] = space[u(spare + LANES + lane)]


@register_jitable
def _layer(weights: Any, layers: Any, number: int, space: Any, source: int, target: int) -> None:
    at, inputs, units = layers[number, 0], layers[number, 1], layers[number, 2]
    affine(weights, at, space, (source, inputs), (source, 0 * inputs), (target, units))


@register_jitable
def _summarise(weights: Any, layers: Any, first: int, space: Any, spare: int, target: int) -> None:
    """Two layers on the halo's row."""
    for number, source, place in ((first, 0 * spare, spare), (first + 1, spare, target)):
        _layer(weights, layers, number, space, source, place)
        apply_elu(space, place, layers[number, 2])


@register_jitable
def _add(space: Any, start: int, biases: Any) -> None:
    for row in range(len(biases)):
        store(space, start + row * LANES, _load(space, start + row * LANES) + biases[row])


@register_jitable
def _copy_out(space: Any, start: int, table: Any) -> None:
    for lane in range(table.shape[0]):
        for row in range(table.shape[1]):
            table[lane, row] = space[start + row * LANES + lane]


@register_jitable
def _sigmoid(x: Any) -> Any:
    return 1.0 / (1.0 + np.exp(0.0 - x))


@register_jitable
def _tanh(x: Any) -> Any:
    return 1.0 - 2.0 / (1.0 + np.exp(x + x))


@register_jitable
def _advance(space: Any, fed: int, kept: int, state: int, units: int) -> None:
    """Keras's GRU, from its two products. Short loops let the processor overlap the rows."""
    size = units * LANES
    for at in range(0, 2 * size, 2 * LANES):
        store(space, fed + at, _sigmoid(_load_pair(space, fed + at) + _load_pair(space, kept + at)))
    for at in range(0, size, 2 * LANES):
        update, reset = _load_pair(space, fed + at), _load_pair(space, fed + size + at)
        proposed = reset * _load_pair(space, kept + 2 * size + at)
        proposed = _tanh(proposed + _load_pair(space, fed + 2 * size + at))
        store(space, state + at, proposed + update * (_load_pair(space, state + at) - proposed))


@register_jitable
def _fill_uniforms(space: Any, start: int, keys: Any, step: int) -> None:
    """Numbers in (0, 1), on a grid that float32 holds exactly."""
    u = numba.uint64
    for half in range(_UNIFORMS // 2):
        offset = mix(u(2 * step + half))
        for lane in range(len(keys)):
            bits, place = mix(keys[lane] ^ offset), u(start + 2 * half * LANES + lane)
            space[place] = np.float32(np.int32(bits >> u(40)) | 1) * np.float32(2.0**-24)
            low = np.int32(bits & u(2**24 - 1))
            space[place + u(LANES)] = np.float32(low | 1) * np.float32(2.0**-24)


@register_jitable
def _choose(space: Any, logits: int, options: int, uniform: Any, rarest: float) -> Any:
    """The number of an option."""
    top = _load(space, logits)
    for option in range(1, options):
        top = np.maximum(top, _load(space, logits + option * LANES))
    total = _splat(0.0)
    for option in range(options):
        total = total + _odds(_load(space, logits + option * LANES) - top, rarest)
    chosen = passed = _splat(0.0)
    for option in range(options - 1):
        passed = passed + _odds(_load(space, logits + option * LANES) - top, rarest)
        chosen = if_less(passed, uniform * total, chosen + 1.0, chosen)
    return chosen


@register_jitable
def _odds(logit: Any, rarest: float) -> Any:
    odds = np.exp(logit)
    return if_less(odds, _splat(rarest), _splat(0.0), odds)


@register_jitable
def _of_component(space: Any, start: int, component: Any) -> Any:
    value = _load(space, start)
    for number in range(1, COMPONENTS):
        value = if_less(
            component, _splat(number - 0.5), value, _load(space, start + number * LANES)
        )
    return value


@register_jitable
def _bell(space: Any, centres: int, component: Any, uniform: Any) -> Any:
    log_width = _of_component(space, centres + COMPONENTS * LANES, component)
    width = np.exp(np.minimum(np.maximum(log_width, LEAST_LOG_WIDTH), 20.0))
    logit = np.log(uniform / (1.0 - uniform))
    score = logit / sqrt(0.5 + sqrt(0.25 + logit * logit / BEND))
    return _of_component(space, centres, component) + width * score


@register_jitable
def _share(space: Any, outputs: int, uniforms: int, whole: Any, rarest: float) -> Any:
    chosen = _choose(space, outputs, 2 + COMPONENTS, _load(space, uniforms), rarest)
    centres = outputs + (2 + COMPONENTS) * LANES
    logit = _bell(space, centres, chosen - 2.0, _load(space, uniforms + LANES))
    some = np.maximum(np.floor(whole * _sigmoid(logit) + 0.5), 1.0)
    some = np.maximum(np.minimum(some, whole - 1.0), 0.0)
    return if_less(chosen, _splat(1.5), whole * chosen, some)


@register_jitable
def _enriched(
    space: Any, outputs: int, uniforms: int, level: Any, stars: Any, trend: Any, limits: Any
) -> Any:
    """The next metal level, which is the last one again where there are no stars."""
    if not len(limits):
        return level
    logits = outputs + SHARE_OUTPUTS * LANES
    component = _choose(space, logits, COMPONENTS, _load(space, uniforms + 2 * LANES), 0.0)
    change = _bell(
        space, logits + COMPONENTS * LANES, component, _load(space, uniforms + 3 * LANES)
    )
    change = change + trend * _of_component(space, logits + 3 * COMPONENTS * LANES, component)
    changed = np.minimum(np.maximum(level + change, limits[0]), limits[1])
    return if_less(_splat(0.0), stars, changed, level)


@register_jitable
def _metallicity(level: Any) -> Any:
    return np.exp(level / METAL_GAIN) * METAL_UNIT
