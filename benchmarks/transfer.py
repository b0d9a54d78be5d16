"""What `train --match` gains on a coarse box, and whether `transfer` foresees the errors.

python benchmarks/transfer.py [TRAINING_HALOES] [FOLDER_TO_KEEP]

All the boxes are synthetic, so each has true galaxies. Both models have the same inputs: all but
the environment, with which `paint` would refuse the unmatched one.
"""

import json
import logging
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from accuracy import formed_mass_and_age

import galscale
from galscale.schema import FEATURES, GALAXY_TYPES

INPUTS = [name for name, each in FEATURES.items() if each.group not in ("environment", "web")]
BOXES = {
    "fresh": {"resolution": 1e10},
    "sparse": {"resolution": 1e10, "snapshots": 20},
    "middling": {"resolution": 3e10},
    "coarse": {"resolution": 1e11},
    "coarsest": {"resolution": 2e11, "snapshots": 64},
}
SMALLEST = ((11.0, 11.2), (11.2, 11.4), (11.4, 11.6))
"""In log peak mass: up to four times the coarse box's limit."""
FEWEST = 100


def train(folder, name, count, match):
    settings = {"features": INPUTS, "max_haloes": count, "epochs": 30, "progress": False}
    return galscale.train(folder / "training.zarr", folder / name, match=match, **settings)


def errors(halos, model, stage):
    """Painted less true: log formed mass, and age."""
    painted = galscale.correct(galscale.predict(halos, model), model, stage=stage)
    return np.subtract(formed_mass_and_age(painted), formed_mass_and_age(halos))


def members(halos, kind, span):
    mass = np.log10(halos.peak_mass.values)
    return (halos.is_central.values == (kind == "central")) & (mass > span[0]) & (mass <= span[1])


def report(folder, box, model):
    out = folder / f"{Path(model).name}_on_{box}"
    galscale.transfer(folder / f"{box}.zarr", model=model, out=out, overwrite=True, progress=False)
    return json.loads((out / "metrics.json").read_text())


def print_gain(halos, models, trust):
    """The median error of each bin, and the mean of their sizes over the haloes."""
    cells = [(kind, span) for kind in GALAXY_TYPES for span in SMALLEST]
    rows = [members(halos, *cell) for cell in cells]
    print("| Model | Stage |", *(f"{k} {s[0]} |" for k, s in cells), "Mean size |")
    for stage in ("predicted", "normalised"):
        for name, model in models.items():
            mass = errors(halos, model, stage)[0]
            biases = [np.median(mass[each]) for each in rows]
            mean = np.average(np.abs(biases), weights=[each.sum() for each in rows])
            print(f"| {name} | {stage} |", *(f"{b:+.3f} |" for b in biases), f"{mean:.3f} |")
    for kind, span in cells:
        (found,) = (each for each in trust[kind]["bins"] if each["log_peak_mass"] == list(span))
        print(f"Unmatched, {kind}s from {span[0]}: {found['status']}")


def real_errors(halos, model, trust):
    """For each well-filled bin: whether it is trusted, and its median errors in mass and age."""
    error = errors(halos, model, "predicted")
    for kind in GALAXY_TYPES:
        low, high = np.log10(trust[kind]["peak_mass_range"] or [1, 1])
        for each in trust[kind]["bins"]:
            if (rows := members(halos, kind, span := each["log_peak_mass"])).sum() >= FEWEST:
                trusted = low < span[1] - 0.01 and span[0] + 0.01 < high
                yield trusted, *np.abs(np.median(error[:, rows], axis=1))


def main(count, folder):
    logging.getLogger("galscale").setLevel(logging.ERROR)
    galscale.synth(folder / "training.zarr", count=4 * count, seed=101, progress=False)
    for seed, (name, settings) in enumerate(BOXES.items(), 102):
        path = folder / f"{name}.zarr"
        galscale.synth(path, count=2 * count, seed=seed, progress=False, **settings)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        matches = {"unmatched": None, "matched": folder / "coarse.zarr"}
        runs = {name: pool.submit(train, folder, name, count, m) for name, m in matches.items()}
        models = {name: run.result() for name, run in runs.items()}

    pairs = [(box, models["unmatched"]) for box in BOXES]
    pairs += [("coarse", models["matched"]), ("coarsest", "starter")]
    bins = []
    for box, model in pairs:
        halos, metrics = galscale.open(folder / f"{box}.zarr").load(), report(folder, box, model)
        trust, flagged = metrics["trust"], metrics["flagged_features"]
        bins += real_errors(halos, model, trust)
        ranges = (np.log10(trust[k]["peak_mass_range"] or np.nan).round(1) for k in GALAXY_TYPES)
        print(
            f"{Path(model).name} on {box}: trusted {' and '.join(map(str, ranges))}, "
            f"{sum(map(len, flagged.values()))} features flagged, "
            f"{metrics['satellites']['lost']:.0%} of satellites lost"
        )
        if (box, model) == ("coarse", models["unmatched"]):
            print_gain(halos, models, trust)
    trusted, *sizes = np.transpose(bins)
    print("| Bins | Number | Median and largest error in log M* | And in age |")
    for name, chosen in (("trusted", trusted == 1), ("others", trusted == 0)):
        cells = (f"{np.median(each[chosen]):.3f}, {each[chosen].max():.3f} |" for each in sizes)
        print(f"| {name} | {chosen.sum()} |", *cells)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        size = int(float(sys.argv[1])) if len(sys.argv) > 1 else 8000
        main(size, Path(sys.argv[2] if len(sys.argv) > 2 else scratch))
