"""The names and wavelengths of spectral bands. `--help` loads this, so it does without NumPy."""

import re
from collections.abc import Sequence

from evtools.core.errors import SettingsError

BandName = tuple[str, float | None]
"""A name, and a wavelength in nanometres if it is known."""
BandNames = str | Sequence[str | BandName]

# From far ultraviolet to a millimetre. A number below it was meant in micrometres.
WAVELENGTH_RANGE_NM = (100, 1_000_000)
_NANOMETRES_PER = {"": 1, "nm": 1, "um": 1_000}
_EXAMPLE = "such as gray:550,ir:850"
# Below the usual greens, so that green is drawn green beside it.
_GRAY_NM = 520
_USUAL_NM = {
    365: "uv ultraviolet",
    410: "violet",
    460: "b blue",
    490: "cyan",
    550: "g green",
    580: "yellow",
    600: "orange",
    630: "r red",
    850: "ir nir infrared",
    1_500: "swir",
    4_000: "mwir",
    10_000: "lwir tir fir thermal",
}


def usual_wavelength_nm(name: str | None) -> float:
    """Where a band with no stated wavelength lies: `ir`, `left_nir`, `940nm`. Else with gray."""
    key = band_key(name or "")
    if stated := re.search(r"(\d+) ?nm", key):
        return float(stated[1])
    words = set(re.findall("[a-z]+", key))
    return max(
        (nm for nm, usual in _USUAL_NM.items() if words & {*usual.split()}), default=_GRAY_NM
    )


def band_key(name: object) -> str:
    """The form in which names are compared."""
    return str(name).strip().casefold().replace("grey", "gray")


def name_bands(names: BandNames) -> list[BandName]:
    """Parse `blue:450,green,thermal:10um`, or a sequence of such items or of pairs."""
    items = names.split(",") if isinstance(names, str) else names
    named = [_band_name(*(item.split(":", 1) if isinstance(item, str) else item)) for item in items]
    keys = [band_key(name) for name, _ in named]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise SettingsError(f"--band-names has {repeated[0]} twice. Give each band its own name")
    return named


def _band_name(name: str, wavelength: object = None) -> BandName:
    name = str(name).strip()
    # These are the other things that --bands takes.
    if re.fullmatch(r"\d*|all|device\d+|.*[,:/].*", band_key(name)) or not name.isprintable():
        raise SettingsError(
            f"{name!r} cannot name a band. Give a word with an optional wavelength, {_EXAMPLE}"
        )
    if wavelength is None:
        return name, None
    spelled = band_key(wavelength).replace("\N{GREEK SMALL LETTER MU}", "u")
    match = re.fullmatch(r"(\d+\.?\d*) ?(nm|um|)", spelled)
    nanometres = round(float(match[1]) * _NANOMETRES_PER[match[2]], 6) if match else 0
    shortest, longest = WAVELENGTH_RANGE_NM
    if not shortest <= nanometres <= longest:
        raise SettingsError(
            f"band {name} has a wavelength of {wavelength!r}. Give {shortest} to {longest:,} "
            f"nanometres, {_EXAMPLE}, or micrometres as in thermal:10um"
        )
    return name, nanometres
