"""The commands that write a report."""

from galscale.cli.light import LIBRARY
from galscale.cli.options import MODEL, SEED, Command, count, option, path, switch

_OUT = {"--out": option("DIR", str, "the folder for the report", required=True)}

_RETRAINING = {
    "halos": path("a halo store with galaxies, such as the model's training store", nargs="+"),
    **MODEL,
    **_OUT,
    "--runs": option("N", count, "runs of each case (default: 10)"),
    **SEED,
    "--epochs": option("N", count, "the most epochs per run (default: the model's)"),
    "--max-haloes": option("N", count, "sample larger stores to this (default: the model's)"),
}

COMMANDS = {
    "evaluate": Command(
        "compare a model's galaxies with a store's true ones, in a report",
        {
            "halos": path("a halo store that has galaxies"),
            **MODEL,
            **_OUT,
            "--split": {
                "choices": ("auto", "held-out", "all"),
                "help": "which galaxies to score (default: auto, those that training did not see)",
            },
            "--min-mass": option(
                "MSUN", float, "the smallest peak mass (default: the model's completeness mass)"
            ),
            "--max-galaxies": option("N", count, "score a sample of this size (default: 100000)"),
            **LIBRARY,
            **SEED,
        },
    ),
    "transfer": Command(
        "report how a box differs from a model's training haloes, and where to trust its galaxies",
        {
            "halos": path("a halo store; it needs no galaxies"),
            **MODEL,
            **_OUT,
        },
    ),
    "phases": Command(
        "report on which timescales haloes and their galaxies keep in step",
        {
            "halos": path("a halo store, which needs galaxies unless --galaxies gives them"),
            **_OUT,
            "--galaxies": option("GALAXIES", str, "a catalogue painted from HALOS, to compare"),
            "--min-stellar-mass": option("MSUN", float, "the least mass formed (default: 0)"),
            "--max-galaxies": option("N", count, "the sample of each group (default: 10000)"),
            "--false-alarm": option("P", float, "for the whole report (default: 0.05)"),
            **SEED,
        },
    ),
    "importance": Command(
        "report which groups of features a model needs, by retraining it with each as noise",
        {
            **_RETRAINING,
            "--groups": option(
                "LIST",
                str,
                "paper (default), table, names of groups or features between commas, or "
                "NAME=FEATURE,FEATURE for a group of your own; may be repeated",
                action="append",
            ),
            "--quick": switch("replace the features in the trained model, and retrain nothing"),
        },
    ),
    "ablate": Command(
        "report how the paper's reduced dense and semi-recurrent networks compare", _RETRAINING
    ),
}
