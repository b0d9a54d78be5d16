"""The commands that make halo stores and paint them."""

from galscale.cli.light import LIBRARY
from galscale.cli.options import MODEL, RUNNING, SEED, Command, count, option, path, yes_or_no
from galscale.schema import FILTERS, FORMATS, STAGES

_SOURCE = {"source": path("merger trees or plain arrays")}
_HALOS = {"halos": path("a halo store, such as halos.zarr")}
_OUTDIR = {"outdir": path("the folder for halos.zarr, galaxies.zarr and summary.png")}

_MIN_MASS = {
    "--min-mass": option(
        "MSUN", float, "the smallest peak mass (default: the model's completeness mass, or 5e10)"
    )
}
_TRACER_MASS = {
    "--tracer-mass": option("MSUN", float, "the lightest neighbour that counts (default: 1e10)")
}

_READING = {
    "--format": option("NAME", str, f"{', '.join(FORMATS)} (default: recognised from the layout)"),
    "--snapshot": option("N", count, "end the histories at this snapshot (default: the last)"),
    **_TRACER_MASS,
    "--search": option("NAME", str, "the neighbour search: cells (default) or grispy"),
    "--gravity-only": yes_or_no(
        "whether masses include the baryons' share (default: as the source says)"
    ),
    "--stars": yes_or_no("whether to read star particles (default: if they are there)"),
    "--cosmic-web": option("FILE", str, "a DisPerSE catalogue of distances"),
    "--catalogues": option("DIR", str, "the group catalogues, if they are not beside the trees"),
}

_STATED = {
    "--simulation": option("NAME", str, "a public run, such as TNG100-1, which sets the rest"),
    "--box-size": option("MPC/H", float, "the side of the box, in Mpc/h"),
    "--particle-mass": option("MSUN/H", float, "the particle mass, in Msun/h"),
    "--hubble": option("H", float, "H0 / (100 km/s/Mpc)"),
    "--omega-matter": option("X", float, "Ωm"),
    "--omega-baryon": option("X", float, "Ωb (default: Planck 2015's share of Ωm)"),
    "--scale-factors": option("FILE", str, "a text file with the scale factor of each snapshot"),
}
_WITH_SOURCE = {"for sources that do not describe themselves": _STATED, "how to run": RUNNING}

_PAINTING = {
    **MODEL,
    **_MIN_MASS,
    **SEED,
    "--realisation": option("R", int, "another draw of the same haloes (default: 0)"),
    "--draws": option("N", count, "add each galaxy's percentiles 16, 50 and 84 over N draws"),
    **LIBRARY,
}
_CORRECTING = {
    "for a model of the paper's method": {
        "--stage": {"choices": STAGES, "help": "how far to correct (default: normalised)"},
        "--filters": option("LIST", str, f"none, or some of {','.join(FILTERS)} (default: all)"),
        "--statistics-from": option("GALAXIES", str, "normalise as this catalogue was"),
    }
}

COMMANDS = {
    "demo": Command("run the packaged example box with the starter model", _OUTDIR),
    "run": Command(
        "ingest and paint, and draw a summary",
        _SOURCE | _OUTDIR | _PAINTING | _READING,
        _CORRECTING | _WITH_SOURCE,
    ),
    "ingest": Command(
        "measure the haloes of merger trees or plain arrays",
        {
            **_SOURCE,
            **_HALOS,
            "--like": option("MODEL", str, "use this model's time grid and cuts"),
            **_MIN_MASS,
            **_READING,
            "--circular-velocity": option("NAME", str, "proxy, √(m/R½) (default), or vmax"),
        },
        _WITH_SOURCE,
    ),
    "synth": Command(
        "make a synthetic box with galaxies, as a halo store",
        {
            **_HALOS,
            "--count": option("N", count, "the number of haloes", required=True),
            **SEED,
            "--min-mass": option("MSUN", float, "the smallest peak mass (default: 5e10)"),
            **_TRACER_MASS,
            "--resolution": option("MSUN", float, "the smallest subhalo found (default: 1e10)"),
            "--snapshots": option("N", count, "the number of outputs (default: TNG's 100)"),
        },
    ),
    "paint": Command(
        "give haloes their galaxies",
        _HALOS | {"galaxies": path("the catalogue to write, such as galaxies.zarr")} | _PAINTING,
        _CORRECTING | {"how to run": RUNNING},
    ),
}
