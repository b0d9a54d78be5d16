"""The accuracy figures of docs/validation.md. The tests hold them to their limits.

python benchmarks/accuracy.py [REFERENCE_DATA]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

import galscale

TNG_BINS = ((3e11, 1e12), (1e12, 3e12), (3e12, 1e13))


def formed_mass_and_age(galaxies):
    start, end = galaxies.time_start.values, galaxies.time.values
    mass = galaxies.sfr_history.values * (end - start) * 1e9
    total = np.maximum(mass.sum(axis=1), 1)
    return np.log10(total), mass @ (end[-1] - (start + end) / 2) / total


def against_tng100(galaxies, data):
    """Median log surviving mass of centrals, painted and in TNG100, in bins of dark mass."""
    tng = np.load(data / "tng" / "tng100_z0.npz")
    centrals = galaxies.isel(halo=galaxies.is_central.values)
    pairs = [
        (centrals.subhalo_mass.values, centrals.stellar_mass.values),
        (tng["central_subhalo_mass"], tng["central_stellar_mass"]),
    ]
    return {
        (low, high): [
            np.log10(np.median(stars[(dark >= low) & (dark < high)])) for dark, stars in pairs
        ]
        for low, high in TNG_BINS
    }


def history_gain(halos, is_central):
    """Median errors (log M*, age) of a fit to final mass, of the starter, and after shuffling."""
    halos = halos.isel(halo=halos.is_central.values == is_central).sortby("subhalo_mass")
    true, mass = np.array(formed_mass_and_age(halos)), np.log10(halos.subhalo_mass.values)[:, None]
    fitted, scored = slice(0, None, 2), slice(1, None, 2)
    regressor = HistGradientBoostingRegressor(loss="absolute_error", random_state=0)
    mass_only = [regressor.fit(mass[fitted], each[fitted]).predict(mass) for each in true]
    network = np.array(formed_mass_and_age(galscale.predict(halos, "starter")))
    # Rows are in order of mass, so this gives each halo the history of the next heaviest.
    swapped = halos.isel(halo=np.minimum(np.arange(len(mass)) ^ 1, len(mass) - 1))
    shuffled = np.array(formed_mass_and_age(galscale.predict(swapped, "starter")))
    estimates = {"final mass": mass_only, "network": network, "shuffled": shuffled}
    return {name: np.median(np.abs(e - true)[:, scored], axis=1) for name, e in estimates.items()}


def fast_power(galaxies):
    """log of the share of a history's Fourier power in its faster half of modes."""
    power = np.abs(np.fft.rfft(galaxies.sfr_history.values.astype(float))) ** 2
    return np.log10(power[:, power.shape[1] // 2 :].sum(axis=1) / power.sum(axis=1))


def illustris(data, folder, seed=0):
    """By stage, on held-out galaxies: median |Δ log M*|, and the distance in fast power."""
    from scipy.stats import wasserstein_distance

    halos = galscale.ingest(data / "illustris1" / "galaxies.npz", folder / "halos", progress=False)
    model = galscale.train(
        halos, folder / f"model{seed}", method="paper", seed=seed, progress=False
    )
    true, scores = galscale.open(halos).load().swap_dims(halo="halo_id"), {}
    for stage in ("predicted", "modified", "normalised"):
        path = folder / f"{stage}{seed}"
        painted = galscale.open(
            galscale.paint(halos, path, model=model, stage=stage, progress=False)
        )
        painted = painted.isel(halo=galscale.held_out(painted, model).values).load()
        same = true.sel(halo_id=painted.halo_id.values)
        error = formed_mass_and_age(painted)[0] - formed_mass_and_age(same)[0]
        distance = (
            wasserstein_distance(fast_power(painted), fast_power(same)) / fast_power(same).std()
        )
        scores[stage] = {
            "galaxies": len(error),
            "mass": np.median(np.abs(error)),
            "power": distance,
        }
    return scores


def main(data, folder):
    path = galscale.run(data / "trees" / "gadget4_L20_n56", folder, model="starter", progress=False)
    for (low, high), (ours, tng) in against_tng100(galscale.open(path).load(), data).items():
        print(f"| {low:.0e} to {high:.0e} | {ours:.2f} | {tng:.2f} |")
    halos = galscale.open(galscale.synth(folder / "fresh", count=50_000, seed=77, progress=False))
    for kind in ("centrals", "satellites"):
        for name, (mass, age) in history_gain(halos.load(), kind == "centrals").items():
            print(f"| {kind} | {name} | {mass:.3f} | {age:.2f} |")
    for seed in range(3):
        for stage, score in illustris(data, folder, seed).items():
            print(
                "| {} | {} | {galaxies} | {mass:.3f} | {power:.2f} |".format(seed, stage, **score)
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data"), Path(scratch))
