"""The commands that lead to a model."""

from galscale.cli.options import SEED, Command, count, option, path, switch
from galscale.schema import METHODS

COMMANDS = {
    "train": Command(
        "train a model on halo stores that have galaxies",
        {
            "halos": path("a halo store, such as halos.zarr", nargs="+"),
            "--out": option("MODEL", str, "the model folder to write", required=True),
            "--method": {"choices": METHODS, "help": "the kind of model (default: paper)"},
            **SEED,
            "--features": option("LIST", str, "paper (default), all, or names between commas"),
            "--mask-optional": switch(
                "hide features at random, so that the model needs only the subhalo's mass history"
            ),
            "--min-stellar-mass": option("MSUN", float, "use only heavier galaxies (default: 0)"),
            "--max-haloes": option("N", count, "sample larger stores to this (default: 200000)"),
            "--epochs": option("N", count, "the most epochs per network (default: 70)"),
            "--donors": option("N", count, "the most donors per mass bin (default: 4096)"),
        },
    ),
}
