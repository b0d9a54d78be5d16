"""FSPS (Conroy et al. 2009; Byler et al. 2017) as a library. This process never imports it."""

import json
import logging
import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.light.cache import cached
from galscale.light.fsps_parameters import DEFAULTS, checked_parameters
from galscale.light.populations import LIGHT_KM_S, SOLAR_LUMINOSITY, Populations

log = logging.getLogger("galscale")

_SCRIPT = Path(__file__).with_name("fsps_process.py")
_LINE_LIST = "data/emlines_info.dat"
_DATA_FOLDERS = ("ISOCHRONES", "SPECTRA", "data", "dust", "nebular")
_TO_IAU_LSUN = 3.839e33 / SOLAR_LUMINOSITY
_IMFS = ("Salpeter", "Chabrier", "Kroupa", "van Dokkum", "Davé", "tabulated")
_ELSEWHERE = "Or run `galscale library fsps --out FILE` where FSPS works, and use --library FILE."
_GET_DATA = (
    "Clone https://github.com/cconroy20/fsps at the version that your python-fsps asks for, and "
    f"set SPS_HOME to that folder. {_ELSEWHERE}"
)


def read(parameters: Any) -> Populations:
    """FSPS's populations, made once for each build of it, set of data and choice of parameters."""
    chosen, package, home = checked_parameters(parameters), _package(), _home()
    chosen = {name: value for name, value in chosen.items() if DEFAULTS.get(name) != value}
    # The data is gigabytes, too much to read on every run.
    data = sorted(file for folder in _DATA_FOLDERS for file in (home / folder).rglob("*"))
    listing = [(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in data if f.is_file()]
    code = [*sorted(package.glob("*.py")), *sorted(package.glob("_fsps*.*")), _SCRIPT]
    arrays = cached(
        lambda: _populations(_run(chosen, home), chosen, home).arrays(),
        settings=[DEFAULTS, chosen, listing],
        files=[*code, Path(__file__), Path(__file__).with_name("populations.py")],
    )
    return Populations.from_arrays(arrays)


def _package() -> Path:
    spec = find_spec("fsps")
    if not (spec and spec.origin):
        raise GalscaleError(
            f"The library fsps needs python-fsps, which is not installed. Run `pip install fsps`. "
            f"{_ELSEWHERE}"
        )
    return Path(spec.origin).parent


def _home() -> Path:
    if not (home := os.environ.get("SPS_HOME")):
        raise GalscaleError(f"SPS_HOME is not set; expected the folder of FSPS's data. {_GET_DATA}")
    path = Path(home).expanduser().resolve()
    if not (path / _LINE_LIST).is_file():
        raise GalscaleError(
            f"SPS_HOME is {home}, which has no {_LINE_LIST}; expected the folder of FSPS's data. "
            f"{_GET_DATA}"
        )
    return path


def _run(chosen: dict[str, float], home: Path) -> Columns:
    log.info("Running FSPS for its table, which is then cached. This can take minutes.")
    with tempfile.TemporaryDirectory() as folder:
        result, request = Path(folder) / "result.npz", {"base": DEFAULTS, "chosen": chosen}
        process = subprocess.run(
            [sys.executable, "-P", _SCRIPT, json.dumps(request), result],
            env=os.environ | {"SPS_HOME": str(home)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        # Fortran's STOP exits with status 0, so only the result shows success.
        if process.returncode or not result.exists():
            said = [" ".join(line.split()) for line in process.stdout.splitlines() if line.strip()]
            errors = [line for line in said if "error" in line.lower() and "Backtrace" not in line]
            last = (errors or said or [f"nothing, and ended with status {process.returncode}"])[-1]
            parameters = "Check the parameters. If they are sound, the" if chosen else "The"
            raise GalscaleError(
                f"FSPS stopped without a result. It said: {last.rstrip('.')}. {parameters} data in "
                f"SPS_HOME ({home}) is incomplete, or not that of this build of python-fsps. "
                f"{_GET_DATA}"
            )
        with np.load(result) as arrays:
            if "refusal" in arrays:
                raise GalscaleError(str(arrays["refusal"]))
            return dict(arrays)


def _line_labels(home: Path, wavelengths: np.ndarray) -> tuple[str, ...]:
    text = (home / _LINE_LIST).read_text(errors="replace")
    rows = [line.split(",", 1) for line in text.splitlines() if "," in line]
    listed = np.genfromtxt([row[0] for row in rows] or ["nan"], ndmin=1)
    if listed.shape != wavelengths.shape or not np.allclose(listed, wavelengths, rtol=1e-3):
        raise GalscaleError(
            f"{home / _LINE_LIST} lists {len(rows)} lines, which are not the {len(wavelengths)} "
            f"that FSPS computed: SPS_HOME and python-fsps are of different versions. {_GET_DATA}"
        )
    return tuple(" ".join(row[1].split()) for row in rows)


def _line_widths(result: Columns, parameters: dict[str, float]) -> np.ndarray:
    """As FSPS draws them: at the library's resolution, and smoothed as the continuum is."""
    axis, centres = result["wavelengths"], result["line_wavelengths"]
    per_km_s = centres / LIGHT_KM_S
    below = np.searchsorted(axis, centres).clip(1, len(axis) - 1) - 1
    narrowest = np.diff(axis)[below] * 2 / 2.355  # two samples across the half maximum
    resolution = np.maximum(np.abs(result["resolutions"][below]) * per_km_s, narrowest)
    smoothed = (centres > parameters["min_wave_smooth"]) & (centres < parameters["max_wave_smooth"])
    smoothing = parameters["sigma_smooth"] * (per_km_s if parameters["smooth_velocity"] else 1)
    return np.hypot(resolution, smoothing * smoothed)


def _populations(result: Columns, chosen: dict[str, float], home: Path) -> Populations:
    facts = json.loads(str(result["facts"]))
    parameters, (isochrones, spectra) = facts["parameters"], facts["libraries"][:2]
    labels = _line_labels(home, result["line_wavelengths"])
    lines = slice(None if parameters["add_neb_emission"] else 0)
    imf = "BPASS's" if isochrones == "bpss" else _IMFS[parameters["imf_type"]]
    details = [f"{isochrones} isochrones", f"{spectra} spectra", f"{imf} IMF"]
    details += [f"{name}={value}" for name, value in chosen.items() if name != "imf_type"]
    populations = Populations(
        metallicities=result["metallicities"],
        ages=10 ** (result["log_years"] - 9),
        wavelengths=result["wavelengths"],
        continuum=result["continuum"] * _TO_IAU_LSUN,
        line_names=labels[lines],
        line_wavelengths=result["line_wavelengths"][lines],
        line_widths=_line_widths(result, parameters)[lines],
        line_luminosity=result["line_luminosity"][..., lines] * _TO_IAU_LSUN,
        surviving_fraction=result["surviving_fraction"],
        provenance={
            "library": "fsps",
            "description": f"FSPS, by python-fsps {facts['version']} ({', '.join(details)})",
            "package": "fsps",
            "package_version": facts["version"],
            "isochrones": isochrones,
            "spectra": spectra,
            "solar_metallicity": facts["solar_metallicity"],
            "imf": imf,
            "settings": {"gas_logu": parameters["gas_logu"], "gas_logz": "that of the stars"}
            | DEFAULTS
            | chosen,
            "dusty": bool(
                parameters["dust1"] or parameters["dust2"] or parameters["dust_type"] == 3
            ),
        },
    )
    return populations.checked(
        "FSPS's result", f"Check the parameters, and the data in SPS_HOME ({home}). {_GET_DATA}"
    )
