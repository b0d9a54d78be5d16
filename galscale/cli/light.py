"""The commands that compute light."""

from galscale.cli.options import RUNNING, Command, option, path, running, switch, yes_or_no
from galscale.schema import AXES, DUST_CURVES

_LIBRARIES = "popstar, fsps, or a file: a saved table or a DSPS grid"
LIBRARY = {"--library": option("NAME", str, f"{_LIBRARIES} (default: popstar)")}
_FSPS = {
    "--fsps": option(
        "NAME=VALUE",
        str,
        "FSPS's parameters, between commas: imf_type=2,gas_logu=-3",
        action="append",
    )
}

_OBSERVING = {
    "galaxies": path("a catalogue, or a file of anyone's histories"),
    "--name": option("N", str, "the prefix of the new arrays, as in N_magnitude"),
    "--out": option("GALAXIES", str, "the new catalogue, for a file of histories"),
    "--remove": switch("delete the observation of this --name, and add nothing"),
    **LIBRARY,
    **_FSPS,
    "--bands": option("LIST", str, "sedpy's names or two-column files, or none (default: SDSS's)"),
    "--lines": option("LIST", str, "such as hbeta,oiii5007, or all or none (default: halpha)"),
}
_SPECTRA = {
    "--spectra": switch("store spectra, on the library's wavelengths"),
    "--wavelengths": option("GRID", str, "or on these, in Å: START:STOP:STEP[:log], or FILE.npy"),
    "--spectrum-lines": yes_or_no("whether spectra include emission lines (default: they do)"),
}
_DUST = {
    "--dust": option(
        "TAU", str, "V-band optical depth of diffuse dust: a number, a variable or FILE.npy"
    ),
    "--birth-cloud-dust": option("TAU", str, "what young stars have more (default: as --dust)"),
    "--dust-curve": option("NAME", str, f"{', '.join(DUST_CURVES)} (default: powerlaw)"),
    "--dust-slope": option("X", float, "the exponent of powerlaw (-0.7), or kriek-conroy's δ (0)"),
    "--birth-cloud-age": option("MYR", float, "when stars leave their clouds (default: 10)"),
}
_OBSERVER = {
    "--redshift": option("Z", str, "apparent magnitudes at this redshift, or at `epoch`"),
    "--igm": yes_or_no("whether the intergalactic medium absorbs (default: it does)"),
    "--redshift-space": {"choices": AXES, "help": "add positions as seen along this axis"},
}

COMMANDS = {
    "observe": Command(
        "add bands, lines or spectra to a catalogue, with dust and redshift",
        _OBSERVING,
        {"spectra": _SPECTRA, "dust": _DUST, "observer": _OBSERVER, "how to run": RUNNING},
    ),
    "library": Command(
        "save a stellar library as one file, for machines without FSPS",
        {
            "name": path(_LIBRARIES),
            "--out": option("FILE", str, "the table to write, such as fsps.npz", required=True),
            **_FSPS,
        },
        {"how to run": running("--overwrite")},
    ),
}
