"""The command that holds a model against a box."""

from galscale.cli.options import Command, option, path

COMMANDS = {
    "transfer": Command(
        "report how a box differs from a model's training haloes, and where to trust its galaxies",
        {
            "halos": path("a halo store; it needs no galaxies"),
            "--model": option("M", str, "a model folder, or starter", required=True),
            "--out": option("DIR", str, "the folder for the report", required=True),
            "--reference": option(
                "HALOS", str, "the training stores, for a model with no summary of them", nargs="+"
            ),
        },
    ),
}
