"""The generative method against the paper's, over five splits and seeds: docs/validation.md.

python -m benchmarks.generative FOLDER [--data REFERENCE_DATA] [--validation] [--figure FILE]

Stores and models stay in FOLDER, and are used again. With --validation it scores the validation
split, on which settings are to be chosen, and leaves the held-out one unseen.
"""

import argparse
import json
import logging
import warnings
from pathlib import Path

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.neighbors import NearestNeighbors

import galscale
from galscale.analysis.evaluation.quantities import BANDS, photometry, quenched, summaries
from galscale.analysis.evaluation.scores import CLASSIFIED, SUMMARIES, Scorer, classifier_auc
from galscale.columns import take
from galscale.light import build_table
from galscale.model.card import TEST, TRAINING, VALIDATION, split_of
from galscale.pipeline.datasets import time_edges
from galscale.schema import HISTORIES

SEEDS, DRAWS = range(5), 64
SYNTHETIC_HALOES, SYNTHETIC_SAMPLE = 200_000, 30_000
MASS_BINS, FEWEST_IN_BIN = np.arange(7.5, 12.6, 0.5), 100
QUIET = {"progress": False}


def measured(galaxies):
    edges = time_edges(galaxies)
    found = {name: galaxies[name].values for name in HISTORIES if name in galaxies}
    if "metallicity_history" in found:
        table = build_table("popstar", edges, bands=[f"sdss_{band}0" for band in BANDS])
        found["g-r"] = photometry(found, table)["g-r"]
    return found | summaries(found, edges)


def auc(true, drawn, halos):
    """The classifier sees every bin of both histories, their summaries and the halo's masses."""
    masses = [halos.subhalo_mass.values, halos.peak_mass.values]
    names = [name for name in (*HISTORIES, *SUMMARIES, "metallicity") if name in true]
    tables = (np.column_stack([*masses, *(each[n] for n in names)]) for each in (true, drawn))
    hosts = halos.get("host_id", halos.halo_id).values[:CLASSIFIED]
    return classifier_auc(*(table[:CLASSIFIED] for table in tables), hosts, 0)["value"]


def extra_trees(training, scored):
    """Log M* from the log mass history and every static feature."""

    def table(halos):
        masses = np.log10(1e8 + np.column_stack([halos.subhalo_mass_history, halos.peak_mass]))
        return np.nan_to_num(np.column_stack([masses, halos.static, halos.is_central]))

    trees = ExtraTreesRegressor(300, min_samples_leaf=3, random_state=0)
    return trees.fit(table(training), measured(training)["log_mass"]).predict(table(scored))


def novelty(training, true, drawn):
    """The draws' median distance to the nearest training history, over that of true galaxies."""

    def logs(sfr):
        return np.log10(sfr + 0.01)

    nearest = NearestNeighbors(n_neighbors=1).fit(logs(training.sfr_history.values))
    ours, theirs = (
        nearest.kneighbors(logs(g["sfr_history"][:CLASSIFIED]))[0] for g in (drawn, true)
    )
    return np.median(ours) / np.median(theirs)


def relations(true, drawn):
    """In bins of each galaxy's own mass: the ratio of scatters, and the quenched fractions' gap."""
    found = {}
    for low in MASS_BINS:
        bins = [
            take(g, (g["log_mass"] >= low) & (g["log_mass"] < low + 0.5)) for g in (drawn, true)
        ]
        if len(bins[1]["log_mass"]) >= FEWEST_IN_BIN:
            scatters = [np.log10(each["metallicity"]).std() for each in bins]
            found[f"scatter ratio at {low:04.1f}"] = scatters[0] / scatters[1]
            found[f"quenched gap at {low:04.1f}"] = (
                quenched(bins[0]).mean() - quenched(bins[1]).mean()
            )
    return found


def scores(halos, training, painted):
    """{method: {score: value}}, for haloes in random order."""
    true = measured(halos)
    stars = np.isfinite(true["log_mass"])
    scorer = Scorer(true, halos.get("host_id", halos.halo_id).values)

    def error(log_mass):
        return np.median(np.abs(log_mass - true["log_mass"])[stars])

    floors = scorer.noise_floor["distances"]
    found = {"noise floor": {name: each["value"] for name, each in floors.items()}}
    for method, galaxies in painted.items():
        drawn = measured(galaxies)
        found[method] = {name: scorer.distance(drawn, name)["value"] for name in floors} | {
            "AUC": auc(true, drawn, halos),
            "error": error(drawn["log_mass"]),
            "bias": np.nanmean(drawn["log_mass"] - true["log_mass"]),
            "novelty": novelty(training, true, drawn),
        }
        if "metallicity" in true:
            found[method] |= relations(true, drawn)
    with np.errstate(divide="ignore"):
        low, median, high = np.log10(painted["generative"].formed_mass_percentiles.values.T)
    found["generative"]["error of the median"] = error(median)
    found["generative"]["coverage"] = np.mean(
        (low <= true["log_mass"]) & (true["log_mass"] <= high)
    )
    if "metallicity" not in true:
        found["extra trees"] = {"error": error(extra_trees(training, halos))}
    return found


def painted_split(store, name, seed, split, methods):
    """The haloes of one split in random order, the training split, and each method's galaxies."""
    halos, stem = galscale.open(store), store.with_name(name)
    ids = {each: halos[each].values for each in ("halo_id", "host_id") if each in halos.variables}
    splits = split_of(ids, seed)
    rows = np.flatnonzero(splits == split)
    order = np.random.default_rng(seed).permutation(len(rows))
    scored = halos.isel(halo=rows).load().isel(halo=order)
    scored.drop_encoding().to_zarr(f"{stem}-scored.zarr", mode="w")
    painted = {}
    for method in methods:
        model = Path(f"{stem}-{method}-{seed}")
        if not (model / "model.json").exists():
            settings = {"method": method, "seed": seed, "max_haloes": SYNTHETIC_SAMPLE}
            galscale.train(store, model, **settings, **QUIET)
        settings = {"model": model, "seed": seed, "min_mass": 0, "overwrite": True, **QUIET}
        if method == "paper":  # its normalisation is of the whole catalogue
            whole = galscale.open(galscale.paint(store, f"{stem}-galaxies.zarr", **settings))
            painted["paper"] = whole.isel(halo=rows).load().isel(halo=order)
            painted["paper's network"] = galscale.predict(scored, model)
        else:
            path = galscale.paint(
                f"{stem}-scored.zarr", f"{stem}-galaxies.zarr", draws=DRAWS, **settings
            )
            painted[method] = galscale.open(path).load()
    training = halos.drop_vars(["temporal", "position_history"], errors="ignore")
    return scored, training.isel(halo=splits == TRAINING).load(), painted


def compare(store, name, split=TEST, seeds=SEEDS, methods=("generative", "paper")):
    """{group: {method: {score: [value for each seed]}}}."""
    table = {}
    for seed in seeds:
        halos, training, painted = painted_split(store, name, seed, split, methods)
        central = halos.is_central.values
        groups = {"centrals": central, "satellites": ~central}
        for group, rows in (groups if halos.attrs["synthetic"] else {"all": slice(None)}).items():
            chosen = {method: each.isel(halo=rows) for method, each in painted.items()}
            for method, found in scores(halos.isel(halo=rows), training, chosen).items():
                for score, value in found.items():
                    of_method = table.setdefault(f"{name}, {group}", {}).setdefault(method, {})
                    of_method.setdefault(score, []).append(float(value))
    return table


def print_table(table):
    for group, methods in table.items():
        print(f"\n| {group} |", " | ".join(methods), "|")
        for score in methods["generative"]:
            each = (found.get(score) for found in methods.values())
            cells = (
                f"{np.mean(v):.3f} ± {np.std(v) / max(len(v) - 1, 1) ** 0.5:.3f}" if v else ""
                for v in each
            )
            print(f"| {score} |", " | ".join(cells), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, default="../shared/data")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--figure", type=Path)
    asked = parser.parse_args()
    logging.getLogger("galscale").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "Consolidated metadata")
    real, synthetic = asked.folder / "illustris.zarr", asked.folder / "synthetic.zarr"
    if not real.exists():
        galscale.ingest(asked.data / "illustris1" / "galaxies.npz", real, **QUIET)
    if not synthetic.exists():
        galscale.synth(synthetic, count=SYNTHETIC_HALOES, seed=77, **QUIET)
    split = VALIDATION if asked.validation else TEST
    table = compare(real, "illustris", split) | compare(synthetic, "synthetic", split)
    (asked.folder / "scores.json").write_text(json.dumps(table, indent=1))
    print_table(table)
    if asked.figure:
        from benchmarks.generative_figure import draw

        runs = [painted_split(real, "illustris", s, split, ("generative", "paper")) for s in SEEDS]
        draw(runs, table["illustris, all"], asked.figure)


if __name__ == "__main__":
    main()
