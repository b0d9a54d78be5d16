"""What the arrays of an observation say about themselves."""

from typing import Any

K_CORRECTION = "observer, K-correction only"
"""The frame of an observation at another redshift than that of the histories' end."""


def array_attributes(settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By variable: what to say beside, or instead of, the registry's attributes."""
    dust = _dust_in_words(settings)
    dusty = "without dust" if dust == "none" else "with dust"
    source = {"library": settings["library"]["description"], "dust": dust}
    seen = source | {"frame": settings["frame"]}
    magnitude, spectrum = f"rest-frame absolute AB magnitude, {dusty}", {}
    lines = "with" if (settings["spectra"] or {}).get("lines") else "without"
    spectrum["long_name"] = f"rest-frame spectrum, {dusty}, {lines} lines"
    wavelength = {}
    if redshift := settings["redshift"]:
        seen |= {"redshift": redshift, "igm": settings["igm"] or "none"}
        only = " (K-correction only)" * (settings["frame"] == K_CORRECTION)
        magnitude = f"apparent AB magnitude at z = {redshift:g}{only}, {dusty}"
        name = f"observed flux density at z = {redshift:g}{only}, {dusty}, {lines} lines"
        spectrum = {"long_name": name, "units": "Jy"}
        wavelength = {"long_name": "observed vacuum wavelength"}
    along = f"position inferred from redshift, along {settings['redshift_space']}"
    return {
        "magnitude": seen | {"long_name": magnitude},
        "spectrum": seen | spectrum,
        "wavelength": wavelength,
        "line_luminosity": source | {"long_name": f"luminosity of the line, {dusty}"},
        "redshift_space_position": {"long_name": along},
    }


def _dust_in_words(settings: dict[str, Any]) -> str:
    if not (dust := settings["dust"]):
        return "the library's own" if settings["library"].get("dusty") else "none"
    depths = "each galaxy's own optical depths"
    if dust["depths"]:
        depths = "V-band optical depth {:g}, and {:g} more in birth clouds".format(*dust["depths"])
    return f"{dust['curve']}; {depths}"
