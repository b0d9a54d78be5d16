"""The commands that analyse phases and describe methods."""

from galscale.cli.options import SEED, Command, count, option, path

COMMANDS = {
    "phases": Command(
        "report on which timescales haloes and their galaxies keep in step",
        {
            "halos": path("a halo store, which needs galaxies unless --galaxies gives them"),
            "--out": option("DIR", str, "the folder for the report", required=True),
            "--galaxies": option("GALAXIES", str, "a catalogue painted from HALOS, to compare"),
            "--min-stellar-mass": option("MSUN", float, "the least mass formed (default: 0)"),
            "--max-galaxies": option("N", count, "the sample of each group (default: 10000)"),
            "--false-alarm": option("P", float, "for the whole report (default: 0.05)"),
            **SEED,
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
