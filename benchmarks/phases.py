"""Whether `phases` recovers planted timescales, and how often it sees coupling that is not there.

python benchmarks/phases.py [TRIALS]
"""

import sys

import numpy as np

from galscale.analysis.phases.curves import Key, measure_curves
from galscale.analysis.phases.groups import memberships
from galscale.timegrid import TimeGrid

EDGES = TimeGrid.standard().edges
BINS, WINDOW = len(EDGES) - 1, EDGES[-1]
HEADLINE = Key("true", "central", "all", "accretion_sfr", "locking")


def planted(random, count, timescale, *, coherence=0.6, delay=0.0, trends=False):
    """Synthetic histories, of which only modes slower than `timescale` (Gyr) are coupled.

    Star formation follows accretion after `delay` Gyr. With `trends`, the shapes of both also
    follow halo mass, and each pair shares a slope across the window.
    """
    modes = np.arange(BINS // 2 + 1)
    halo, own = random.normal(size=(2, count, len(modes), 2)).view(complex)[..., 0]
    share = np.where(modes <= WINDOW / timescale, coherence, 0)
    galaxy = share * halo * np.exp(-2j * np.pi * modes * delay / WINDOW)
    galaxy += np.sqrt(1 - share**2) * own
    spectrum = np.where(modes > 0, 1.3 / np.sqrt(modes.clip(1)), 0)
    shapes = 1 + np.fft.irfft(np.array([halo, galaxy]) * spectrum, BINS)
    log_mass = random.uniform(11, 13.5, (count, 1))
    if trends:
        time = np.linspace(-0.5, 0.5, BINS)
        shapes += 1 + random.uniform(-1.5, 1.5, (count, 1)) * time
        shapes += 0.4 * (log_mass - 12.25) * np.cos(2 * np.pi * 5 * time)
    accretion, sfr = shapes.clip(0.01) * 10**log_mass
    return {"accretion": accretion / WINDOW, "sfr_history": sfr * 1e-12}


def bursty(random, count):
    """Synthetic, independent histories that start late, rise, fall and have heavy tails."""
    centre = random.uniform(8, 20, (3, count, 1))
    shapes = np.exp(-(((np.arange(BINS) - centre) / 9) ** 2)) * random.lognormal(
        0, 0.8, (3, count, BINS)
    )
    shapes *= np.arange(BINS) >= random.integers(0, 6, (3, count, 1))
    scale = 10 ** random.uniform(-1, 1.5, (count, 1))
    return {
        "accretion": 1e11 * scale * shapes[0],
        "sfr_history": scale * shapes[1],
        "metallicity_history": 0.005 + 0.005 * shapes[2],
    }


def curves_of(histories, false_alarm=0.05, groups=slice(None)):
    """The analysis of `phases`, for centrals in memory."""
    sfr = histories["sfr_history"]
    members = np.zeros_like(found := memberships(sfr, EDGES, 0))
    members[:, groups] = found[:, groups]
    sample = {
        "is_central": np.ones(len(sfr), bool),
        "peak_mass": histories["accretion"] @ np.diff(EDGES),
        "members": members,
    }
    return measure_curves({"true": histories | sample}, WINDOW, false_alarm)


def main(trials):
    random, everyone = np.random.default_rng(1), slice(1)
    repeats = max(trials // 10, 1)
    print(f"| Planted, Gyr | Right modes, of {repeats} | Planted within the range |")
    for timescale in (9, 6, 4, 2, 1):
        right = covered = 0
        for _ in range(repeats):
            histories = planted(random, 2000, timescale, delay=1)
            found = curves_of(histories, groups=everyone)[HEADLINE].decoupling
            right += found.coupled_modes == WINDOW // timescale
            covered += (found.shortest or 0) <= timescale <= (found.longest or np.inf)
        print(f"| {timescale} | {right} | {covered} |", flush=True)

    print(f"| Independent histories | Reports with a false alarm, of {trials} | With a timescale |")
    cases = {
        "Gaussian, 300 galaxies": lambda: curves_of(planted(random, 300, np.inf), groups=slice(2)),
        "Bursty, 100 galaxies": lambda: curves_of(bursty(random, 100), groups=everyone),
    }
    for name, analyse in cases.items():
        alarms = timescales = 0
        for _ in range(trials):
            curves = analyse()
            alarms += any(curve.significant.any() for curve in curves.values())
            timescales += any(curve.decoupling.coupled_modes for curve in curves.values())
        print(f"| {name} | {alarms} | {timescales} |", flush=True)

    curves = curves_of(planted(random, 5000, np.inf, trends=True), groups=everyone)
    for key, curve in curves.items():
        coupled = np.flatnonzero(curve.significant & (np.abs(curve.value) >= 0.1)) + 1
        print(f"Shared trends alone, by {key.coefficient}: coupled modes {coupled.tolist()}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
