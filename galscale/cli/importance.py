"""The commands that retrain a model to see what it needs."""

from galscale.cli.options import SEED, Command, count, option, path, switch

_SHARED = {
    "halos": path("a halo store with galaxies, such as the model's training store", nargs="+"),
    "--model": option("MODEL", str, "a model folder, or starter", required=True),
    "--out": option("DIR", str, "the folder for the report", required=True),
    "--runs": option("N", count, "runs of each case (default: 10)"),
    **SEED,
    "--epochs": option("N", count, "the most epochs per run (default: the model's)"),
    "--max-haloes": option("N", count, "sample larger stores to this (default: the model's)"),
}

COMMANDS = {
    "importance": Command(
        "report which groups of features a model needs, by retraining it with each as noise",
        {
            **_SHARED,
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
        "report how the paper's reduced dense and semi-recurrent networks compare", _SHARED
    ),
}
