"""What `train --match` gains on a coarse box, and whether `transfer` foresees the errors.

python benchmarks/transfer.py [--method paper] [--haloes N] [--folder FOLDER_TO_KEEP]

All the boxes are synthetic, so each has true galaxies. Both models have the same inputs: all but
the environment, with which `paint` would refuse the unmatched one.
"""

import argparse
import json
import logging
import tempfile
from pathlib import Path

import numpy as np
from accuracy import formed_mass_and_age

import galscale
from galscale.schema import FEATURES, GALAXY_TYPES, METHODS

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
STAGES = {"generative": ("drawn",), "paper": ("predicted", "normalised")}
STARTERS = {"generative": "starter", "paper": "starter-paper"}


def train(folder, method, name, count, match):
    settings = {"features": INPUTS, "max_haloes": count, "epochs": 30, "progress": False}
    return galscale.train(
        folder / "training.zarr",
        folder / f"{method}-{name}",
        method=method,
        match=match,
        **settings,
    )


def errors(halos, model, stage=None):
    """Painted less true: log formed mass, and age."""
    painted = galscale.predict(halos, model)
    if stage == "normalised":
        painted = galscale.correct(painted, model)
    return np.subtract(formed_mass_and_age(painted), formed_mass_and_age(halos))


def members(halos, kind, span):
    mass = np.log10(halos.peak_mass.values)
    return (halos.is_central.values == (kind == "central")) & (mass > span[0]) & (mass <= span[1])


def report(folder, box, model):
    out = folder / f"{Path(model).name}_on_{box}"
    galscale.transfer(folder / f"{box}.zarr", model=model, out=out, overwrite=True, progress=False)
    return json.loads((out / "metrics.json").read_text())


def print_gain(halos, models, stages, trust):
    """The median error of each bin, and the mean of their sizes over the haloes."""
    cells = [(kind, span) for kind in GALAXY_TYPES for span in SMALLEST]
    rows = [members(halos, *cell) for cell in cells]
    print("| Model | Stage |", *(f"{k} {s[0]} |" for k, s in cells), "Mean size |")
    for stage in stages:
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
    error = errors(halos, model)
    for kind in GALAXY_TYPES:
        low, high = np.log10(trust[kind]["peak_mass_range"] or [1, 1])
        for each in trust[kind]["bins"]:
            if (rows := members(halos, kind, span := each["log_peak_mass"])).sum() >= FEWEST:
                trusted = low < span[1] - 0.01 and span[0] + 0.01 < high
                yield trusted, *np.abs(np.median(error[:, rows], axis=1))


def main(method, count, folder):
    logging.getLogger("galscale").setLevel(logging.ERROR)
    galscale.synth(folder / "training.zarr", count=4 * count, seed=101, progress=False)
    for seed, (name, settings) in enumerate(BOXES.items(), 102):
        path = folder / f"{name}.zarr"
        galscale.synth(path, count=2 * count, seed=seed, progress=False, **settings)
    matches = {"unmatched": None, "matched": folder / "coarse.zarr"}
    models = {name: train(folder, method, name, count, match) for name, match in matches.items()}

    pairs = [(box, models["unmatched"]) for box in BOXES]
    pairs += [("coarse", models["matched"]), ("coarsest", STARTERS[method])]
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
            print_gain(halos, models, STAGES[method], trust)
    trusted, *sizes = np.transpose(bins)
    print("| Bins | Number | Median and largest error in log M* | And in age |")
    for name, chosen in (("trusted", trusted == 1), ("others", trusted == 0)):
        cells = (f"{np.median(each[chosen]):.3f}, {each[chosen].max():.3f} |" for each in sizes)
        print(f"| {name} | {chosen.sum()} |", *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=METHODS, default="generative")
    parser.add_argument("--haloes", type=int, default=8000)
    parser.add_argument("--folder", type=Path)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(asked.method, asked.haloes, asked.folder or Path(scratch))
