"""The command that scores a model."""

from galscale.cli.options import SEED, Command, count, option, path

COMMANDS = {
    "evaluate": Command(
        "compare a model's galaxies with a store's true ones, in a report",
        {
            "halos": path("a halo store that has galaxies"),
            "--model": option(
                "M", str, "a model folder, or starter (trained on synthetic data)", required=True
            ),
            "--out": option("DIR", str, "the report's folder", required=True),
            "--split": {
                "choices": ("auto", "held-out", "all"),
                "help": "which galaxies to score (default: auto, those that training did not see)",
            },
            "--min-mass": option(
                "MSUN", float, "the smallest peak mass (default: the model's completeness mass)"
            ),
            "--max-galaxies": option("N", count, "score a sample of this size (default: 100000)"),
            "--library": option("NAME", str, "popstar (default), fsps, or a table's file"),
            **SEED,
        },
    ),
}
