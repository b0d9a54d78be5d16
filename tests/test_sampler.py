"""The generative kernel against distributions that are known in closed form, and against Keras."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import galscale
from galscale import GalscaleError
from galscale.engine.store import Store
from galscale.model.generative.scheme import Scales, chain
from galscale.pipeline.description import feature_labels
from galscale.randomness import keyed_bits
from galscale.timegrid import TimeGrid

GRID, COUNT = TimeGrid.standard(), 20_000
CHANCES = np.array([0.1, 0.05, 0.45, 0.3, 0.1])
CENTRES, WIDTHS = np.array([-2.0, -1.0, 1.0]), np.array([0.1, 0.3, 0.6])
SIGMA = (8 / np.pi) ** 0.5  # of the Gaussian that a bell of width 1 all but equals
SHARE = np.concatenate([np.log(CHANCES), CENTRES, np.log(WIDTHS)]).astype(np.float32)
OUTPUTS = np.append(SHARE, np.repeat([0, 0.3, np.log(0.2), 0], 3)).astype(np.float32)


@pytest.fixture(scope="module")
def generator():
    return galscale.load_model("starter").generators["central"]


@pytest.fixture(scope="module")
def inputs(generator, synthetic_halos):
    store = Store.open(synthetic_halos)
    columns = store.read(["temporal", "static", "peak_mass", "is_central"], slice(0, 200))
    return generator.encoder(columns, feature_labels(store), np.arange(200)).inputs


def planted(generator, inputs, particle_mass=1.0, peak_mass=1e12):
    """Draws of networks that ignore their inputs and always give SHARE, and the budget."""
    weights = {name: np.zeros_like(each) for name, each in generator.sampler.weights.items()}
    weights["mass.readout.bias"][:] = weights["history.readout_bins.bias"][:] = OUTPUTS
    scales = Scales(np.array(particle_mass), np.array([1e-7, 1.0]))
    sampler = replace(generator.sampler, weights=weights, scales=scales)
    one = {name: np.repeat(values[:1], COUNT, axis=0) for name, values in inputs.items()}
    one["peak_mass"] = np.full(COUNT, peak_mass)
    drawn = sampler.draw(one, keyed_bits(np.arange(COUNT), "test")[None], GRID)
    return drawn, scales.budget(one["peak_mass"], GRID).astype(np.float32)[0]


def mixture(logit):
    each = stats.norm.cdf(np.asarray(logit)[..., None], CENTRES, SIGMA * WIDTHS)
    return each @ CHANCES[2:] / CHANCES[2:].sum()


def test_shares_and_metals_follow_the_distributions_given(generator, inputs):
    drawn, budget = planted(generator, inputs)
    total = drawn.counts.sum(axis=1, dtype=float)
    last = drawn.counts[total > 0, -1] / total[total > 0]
    for share in (total / budget, last):
        np.testing.assert_allclose(
            [(share == 0).mean(), (share == 1).mean()], CHANCES[:2], atol=0.007
        )
        assert stats.kstest(special.logit(share[(share > 0) & (share < 1)]), mixture).pvalue > 0.01
    assert abs(stats.spearmanr(total[total > 0], last).statistic) < 0.03
    metals = np.column_stack([drawn.mean_metallicity, drawn.metallicity[:, :-3:-1]])
    levels = 3 * np.log(metals[(drawn.counts[:, -2:] > 0).all(axis=1)] / 0.01)
    for change in np.diff(levels, prepend=0).T:
        assert stats.kstest(change, stats.norm(0.3, SIGMA * 0.2).cdf).pvalue > 0.01


@pytest.mark.xdist_group("tensorflow")
def test_few_particles_are_drawn_as_often_as_the_likelihood_says(generator, inputs):
    from galscale.model.generative.network import mass_loss

    drawn, budget = planted(generator, inputs, particle_mass=2e10)
    assert budget == 9
    totals = np.zeros((10, len(GRID)))
    totals[:, 0] = np.arange(10)
    shares = chain(totals, (), np.full(10, 9.0), np.zeros((len(GRID), 5)))["whole"]
    # The loss is of a density where the range of logits is narrower than 1.
    chances = [np.exp(-mass_loss(OUTPUTS, share)) for share in shares]
    chances *= np.where((totals[:, 0] % 9 == 0), 1, np.minimum(shares[:, 2], 1))
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    seen = np.bincount(drawn.counts.sum(axis=1).astype(int))
    assert stats.chisquare(seen, chances / chances.sum() * COUNT).pvalue > 0.01


@given(st.integers(0, 2**32), st.floats(0.1, 1000), st.floats(5, 20))
def test_no_weights_can_overspend_the_baryons(generator, inputs, seed, size, log_peak):
    random = np.random.default_rng(seed)
    weights = {
        name: random.normal(0, size, each.shape).astype(np.float32)
        for name, each in generator.sampler.weights.items()
    }
    halos = inputs | {"peak_mass": np.full(200, 10**log_peak, np.float32)}
    sampler = replace(generator.sampler, weights=weights)
    drawn = sampler(halos, np.arange(200), GRID, seed, range(1))
    formed = drawn["sfr_history"].astype(float) @ np.diff(GRID.edges) * 1e9
    assert (drawn["sfr_history"] >= 0).all()
    assert formed.max() <= 10**log_peak * 0.0486 / (0.3089 - 0.0486)
    low, high = sampler.scales.metallicity_range
    metals = drawn["metallicity_history"][drawn["sfr_history"] > 0]
    assert ((metals > 0.999 * low) & (metals < 1.001 * high)).all()


def test_a_particle_mass_is_found_only_where_there_is_one():
    random, years = np.random.default_rng(0), np.diff(GRID.edges) * 1e9
    counts = random.poisson(10 ** random.uniform(-1, 5, (300, len(GRID))))

    def found(masses):
        return Scales.fit({"sfr_history": (masses / years).astype(np.float32)}, GRID.edges)

    assert found(counts * 7.3e5).particle_mass == pytest.approx(7.3e5, rel=1e-6)
    assert found(counts * 7.3e5 * random.uniform(0.9, 1.1, counts.shape)).particle_mass == 1


@pytest.mark.xdist_group("tensorflow")
def test_the_kernel_gives_keras_s_distributions_and_the_check_can_fail(generator, inputs):
    from galscale.model.generative.fitting import check_sampler
    from galscale.model.generative.inputs import halo_rows, per_bin
    from galscale.model.generative.network import build_history_network, build_mass_network

    sampler, table = generator.sampler, {"halo": halo_rows(inputs), "whole": np.ones((1, 7))}
    calendar = sampler.scales.calendar(GRID.edges)
    networks = {
        "mass": build_mass_network(table, 0),
        "history": build_history_network(table, per_bin(inputs), calendar, 0),
    }
    for name, network in networks.items():
        for layer in network.layers:
            layer.set_weights(
                [sampler.weights[f"{name}.{layer.name}.{w.name}"] for w in layer.weights]
            )
    check_sampler(sampler, networks, inputs, GRID)
    gru = networks["history"].get_layer("gru")
    gru.set_weights([1.01 * each for each in gru.get_weights()])
    with pytest.raises(GalscaleError, match="does not give Keras's results"):
        check_sampler(sampler, networks, inputs, GRID)
