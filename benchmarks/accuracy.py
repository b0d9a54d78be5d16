"""The accuracy figures of docs/validation.md. The tests hold them to their limits.

python benchmarks/accuracy.py [REFERENCE_DATA [FOLDER]]

The reports are kept in FOLDER, if one is given.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import galscale
from galscale.analysis.evaluation.quantities import summaries
from galscale.analysis.evaluation.tables import score_cells
from galscale.model.folder import PACKAGED

TNG_BINS = ((3e11, 1e12), (1e12, 3e12), (3e12, 1e13))
DRAWS = 15


def formed_mass_and_age(galaxies):
    edges = np.append(galaxies.time_start.values[0], galaxies.time.values)
    found = summaries({"sfr_history": galaxies.sfr_history.values}, edges)
    return np.nan_to_num(found["log_mass"]), np.nan_to_num(found["age"])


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


def best_guess(halos, model):
    """Of `formed_mass_and_age`: the smooth prediction's, or the median of some draws."""
    count = DRAWS if galscale.load_model(model).card.is_generative else 1
    each = (galscale.predict(halos, model, realisation=number) for number in range(count))
    return np.median([formed_mass_and_age(galaxies) for galaxies in each], axis=0)


def history_gain(halos, is_central, model):
    """Median errors (log M*, age) of a fit to final mass, of the model, and after shuffling."""
    halos = halos.isel(halo=halos.is_central.values == is_central).sortby("subhalo_mass")
    true, mass = np.array(formed_mass_and_age(halos)), np.log10(halos.subhalo_mass.values)[:, None]
    fitted, scored = slice(0, None, 2), slice(1, None, 2)
    regressor = HistGradientBoostingRegressor(loss="absolute_error", random_state=0)
    with threadpool_limits(1):  # threads only slow a fit this small
        mass_only = [regressor.fit(mass[fitted], each[fitted]).predict(mass) for each in true]
    network = best_guess(halos, model)
    # Rows are in order of mass, so this gives each halo the history of the next heaviest.
    swapped = halos.isel(halo=np.minimum(np.arange(len(mass)) ^ 1, len(mass) - 1))
    shuffled = best_guess(swapped, model)
    estimates = {"final mass": mass_only, "network": network, "shuffled": shuffled}
    return {name: np.median(np.abs(e - true)[:, scored], axis=1) for name, e in estimates.items()}


def evaluated(halos, model, out):
    report = galscale.evaluate(halos, model=model, out=out, progress=False)
    return json.loads((report / "metrics.json").read_text())


def illustris(data, folder):
    """The metrics of the paper's method on the held-out galaxies of the Illustris-1 set."""
    source = data / "illustris1" / "galaxies.npz"
    halos = galscale.ingest(source, folder / "halos.zarr", progress=False)
    model = galscale.train(halos, folder / "model", method="paper", progress=False)
    return evaluated(halos, model, folder / "illustris")


def print_scores(metrics):
    for kind, count in metrics["scored"]["galaxies"].items():
        print(f"{count:,} {kind}s")
        found = metrics[kind]
        rows = found["scores"] | {"noise floor": found["noise_floor"]} | found.get("ablations", {})
        for name, row in rows.items():
            print("|", " | ".join([name, *(cell or "" for cell in score_cells(row))]), "|")
        if draws := found.get("draws"):
            covered = (f"{n} {each['true']['value']:.1%}" for n, each in draws["coverage"].items())
            error = draws["mass_error"]["value"]
            print(f"The median of the draws is off by {error:.3f} dex. In range:", *covered)


def main(data, folder):
    trees = data / "trees" / "gadget4_L20_n56"
    half = galscale.synth(folder / "half", count=50_000, seed=77, progress=False)
    halos = galscale.open(half).load()
    fresh = galscale.synth(folder / "fresh.zarr", count=100_000, seed=77, progress=False)
    for model in PACKAGED:
        print(f"\n{model}")
        path = galscale.run(trees, folder / f"gadget4-{model}", model=model, progress=False)
        for (low, high), (ours, tng) in against_tng100(galscale.open(path).load(), data).items():
            print(f"| {low:.0e} to {high:.0e} | {ours:.2f} | {tng:.2f} |")
        for kind in ("centrals", "satellites"):
            for name, (mass, age) in history_gain(halos, kind == "centrals", model).items():
                print(f"| {kind} | {name} | {mass:.3f} | {age:.2f} |")
        print_scores(evaluated(fresh, model, folder / f"synthetic-{model}"))
    print("\nThe paper's method on Illustris-1")
    print_scores(illustris(data, folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        given = sys.argv[1:]
        main(*map(Path, given + ["../shared/data", scratch][len(given) :]))
