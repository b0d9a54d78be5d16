"""The command that writes other formats."""

from galscale.cli.options import Command, count, option, path, running

COMMANDS = {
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
    )
}
