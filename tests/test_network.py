"""The Keras networks, and the runtime that stands in for them."""

import numpy as np
import pytest

import galscale
from galscale.model.runtime import Runtime

pytestmark = pytest.mark.xdist_group("tensorflow")


def network_module():
    from galscale.model import network

    return network


def random_inputs(shapes, count):
    random = np.random.default_rng(0)
    return {
        n: random.normal(size=(count, *shape)).astype(np.float32) for n, shape in shapes.items()
    }


def test_the_network_has_the_papers_layers():
    network = network_module().build_network({"temporal": (33, 8), "static": (9,)}, 69)
    widths = [layer.units for layer in network.layers if hasattr(layer, "units")]
    widening = [width for width in range(45, 67, 3) for _ in range(3)]
    assert sorted(widths) == [9] * 7 + [33] * 8 + [42] * 4 + widening + [69] * 4
    assert network.count_params() == pytest.approx(115_000, rel=0.01)


@pytest.mark.parametrize(
    ("shapes", "outputs"),
    [
        ({"temporal": (33, 7), "static": (11,)}, 34),
        ({"temporal": (5, 1)}, 7),
        ({"static": (1,)}, 203),
    ],
)
def test_the_runtime_equals_keras(shapes, outputs):
    module, inputs = network_module(), random_inputs(shapes, 77)
    for halo, history in enumerate(inputs.get("temporal", ())):
        history[: halo % 40] = 0  # haloes form at different times, and some never
    network, random = module.build_network(shapes, outputs), np.random.default_rng(1)
    network.set_weights([w + random.normal(0, 0.04, w.shape) for w in network.get_weights()])
    runtime = Runtime(module.export_network(network, {n: x[:1] for n, x in inputs.items()}))
    expected = network(inputs).numpy()
    assert expected.std(axis=0).mean() > 1e-3
    np.testing.assert_allclose(runtime(inputs), expected, atol=1e-4)
    # A halo's result is the same to the last bit in any company.
    np.testing.assert_array_equal(
        runtime({n: x[3::5] for n, x in inputs.items()}), runtime(inputs)[3::5]
    )
    assert runtime({name: x[:0] for name, x in inputs.items()}).shape == (0, outputs)


@pytest.mark.parametrize("kind", ["central", "satellite"])
def test_the_starters_weights_give_the_same_in_keras(kind, synthetic_halos):
    halos, predictor = (
        galscale.open(synthetic_halos),
        galscale.load_model("starter-paper").predictors[kind],
    )
    labels = {"temporal": list(halos.feature.values), "static": list(halos.static_feature.values)}
    rows = np.flatnonzero(halos.is_central == (kind == "central"))
    inputs = predictor.encoder({cube: halos[cube].values for cube in labels}, labels, rows).inputs
    exported = predictor.networks["history"].exported
    network = network_module().build_network({n: x.shape[1:] for n, x in inputs.items()}, 69)
    network.set_weights(exported.weights)
    np.testing.assert_allclose(Runtime(exported)(inputs), network(inputs), atol=1e-4)
