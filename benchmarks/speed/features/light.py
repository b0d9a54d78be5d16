"""`observe`, from a catalogue to its new arrays. DSPS is timed in memory."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sedpy.observate import list_available_filters

import galscale
from benchmarks.speed.inputs import bytes_of, length
from benchmarks.speed.machine import Work
from benchmarks.speed.rows import Job, Row, size_of
from galscale.engine.store import Store
from galscale.light import DEFAULT_BANDS
from galscale.schema import HISTORIES

SURVEYS = ("sdss", "galex", "twomass", "decam", "hsc", "lsst", "vista", "bessell", "euclid", "wfc3")
FIFTY = tuple(name for name in sorted(list_available_filters()) if name.startswith(SURVEYS))[:50]
NAME = "timed"


@dataclass
class Observation(Job):
    def _arrays(self):
        return list(self.arguments[0].glob(f"{NAME}_*"))

    def clear(self):
        if self._arrays():
            galscale.observe(self.arguments[0], name=NAME, remove=True)

    def written(self):
        return size_of(*self._arrays())


def observe(label, inputs, size, bands=DEFAULT_BANDS, own_dust=False, **options):
    from benchmarks.peers import light as peer

    spectra, library = "spectra" in options, options.get("library", "popstar")
    if library == "fsps" and not peer.has_fsps():
        return None
    store = inputs.galaxies("medium" if spectra and size == "large" else size)
    count, bands = length(store), tuple(bands)
    if own_dust:
        options["dust"] = inputs.scratch / "dust.npy"
        np.save(options["dust"], inputs.random().uniform(0, 1, count).astype(np.float32))
    job = Observation("observe", [store], options | {"name": NAME, "bands": ",".join(bands)})
    row = job.time_as(size, Row(f"`observe`, {label}", f"{count:,} galaxies", count))
    # Each bin of a history lies between two of the library's metallicities.
    shapes = Store.open(store).shapes
    values = sum(
        shapes.get(f"{NAME}_{name}", (0, 0))[1]
        for name in ("magnitude", "line_luminosity", "spectrum")
    )
    terms = 2 * np.prod(shapes["sfr_history"]) * values
    row.work = Work(float(terms), read=bytes_of(store, HISTORIES), written=row.work.written)
    job.clear()
    if "lines" not in options:
        row.peers[peer.NAME] = count * peer.dsps_seconds(
            library, () if spectra else bands, own_dust
        )
    if library == "fsps":
        row.peers["FSPS for each bin"] = count * peer.fsps_loop_seconds()
    return row


FEATURES = {
    "bands": partial(observe, "5 bands"),
    "bands-50": partial(observe, "50 bands", bands=FIFTY),
    "dust": partial(observe, "5 bands, each galaxy's dust", own_dust=True),
    "redshift": partial(observe, "5 bands at z = 1", redshift=1),
    "lines": partial(observe, "all of FSPS's lines", library="fsps", lines="all"),
    "spectra": partial(observe, "spectra", spectra=True),
}
