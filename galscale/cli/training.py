"""The commands that lead to a model."""

from galscale.cli.options import SEED, Command, count, option, path, running, switch
from galscale.schema import METHODS

COMMANDS = {
    "train": Command(
        "train a model on halo stores that have galaxies",
        {
            "halos": path("a halo store, such as halos.zarr", nargs="+"),
            "--out": option("MODEL", str, "the model folder to write", required=True),
            "--method": {"choices": METHODS, "help": "the kind of model (default: generative)"},
            **SEED,
            "--features": option(
                "LIST", str, "paper (default), paper-full, all, or names between commas"
            ),
            "--correct": {
                "nargs": 2,
                "action": "append",
                "metavar": ("HALOS", "FILE"),
                "help": "correct one of the stores with a file from `resolution`; may be repeated",
            },
            "--match": option(
                "HALOS", str, "degrade the training haloes to this box's resolution and snapshots"
            ),
            "--mask-optional": switch(
                "hide features at random, so that the model needs only the subhalo's mass history"
            ),
            "--min-stellar-mass": option("MSUN", float, "use only heavier galaxies (default: 0)"),
            "--max-haloes": option("N", count, "sample larger stores to this (default: 200000)"),
            "--epochs": option("N", count, "the most epochs per network (default: 70)"),
            "--donors": option(
                "N", count, "for --method paper: most donors per mass bin (default: 4096)"
            ),
        },
    ),
    "resolution": Command(
        "fit the corrections from a low resolution to a high one, for `train --correct`",
        {
            "high": path("a halo store with galaxies, at the resolution to correct to"),
            "low": path("the same, at the resolution of the run to be corrected"),
            "--out": option("FILE", str, "the JSON file to write", required=True),
        },
    ),
    "download": Command(
        "fetch a public training set, for `ingest`",
        {
            "name": path("ct23: the TNG galaxies of Chittenden & Tojeiro (2023), under 1 GB"),
            "folder": path("where to put its files"),
        },
        {"how to run": running("--quiet")},
    ),
}
