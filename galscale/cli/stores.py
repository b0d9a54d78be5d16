"""The commands that describe, check and convert stores."""

from galscale.cli.options import Command, count, option, path, running

_STORE = {"store": path("a halo store, a catalogue or a model")}

COMMANDS = {
    "info": Command("describe a store, finished or not, or a model", _STORE, {}),
    "verify": Command(
        "find missing, truncated and corrupt files",
        _STORE,
        {"how to run": running("--workers", "--cluster", "--quiet")},
    ),
    "export": Command(
        "write a store as a Parquet, HDF5 or FITS table",
        {
            "store": path("a store of galaxies or haloes"),
            "file": path("the table to write: a .parquet, .hdf5 or .fits file"),
            "--columns": option(
                "A,B,...",
                str,
                "arrays, single columns such as magnitude_sdss_r0, patterns, default or all "
                "(default: all but histories, cubes and spectra)",
                action="append",
            ),
            "--where": option(
                "CONDITION", str, 'the rows to keep, as in "stellar_mass > 1e10 and is_central"'
            ),
            "--format": option("NAME", str, "parquet, hdf5 or fits (default: as the suffix says)"),
        },
        {
            "how to run": {
                "--block-size": option("N", count, "haloes at a time (default: up to 32 MB)"),
                **running("--dry-run", "--overwrite", "--quiet"),
            }
        },
    ),
    "methods": Command(
        "print a methods paragraph, with citations, for the settings that a catalogue used",
        {
            "galaxies": path("a catalogue, or a saved selection from one"),
            "--name": option("N", str, "the one observation to describe (default: all light)"),
            "--style": option("NAME", str, "text, latex or bibtex (default: text)"),
        },
        {},
    ),
}
