"""Choosing an output's format from its name. A new format is one module and one row here."""

import os
import pkgutil
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from evtools.core.errors import SettingsError
from evtools.formats.sinks.base import Sink


class SinkFormat(NamedTuple):
    """`pictures` formats take grey or RGB only. `owns` tells the file names of a folder format."""

    sink: str
    pictures: bool = False
    timed: bool = False
    owns: Callable[[str], bool] | None = None

    def load(self) -> type[Sink]:
        return pkgutil.resolve_name(f"evtools.formats.sinks.{self.sink}")


def _is_png_output(name: str) -> bool:
    return bool(re.fullmatch(r"frame_\d{8}\.png|windows\.csv", name))


SINKS = {
    "h5": SinkFormat("hdf5:Hdf5Sink"),
    "npy": SinkFormat("npy:NpySink"),
    "png": SinkFormat("png:PngSink", pictures=True, owns=_is_png_output),
    "gif": SinkFormat("video:GifSink", pictures=True, timed=True),
    "mp4": SinkFormat("video:Mp4Sink", pictures=True, timed=True),
}


def extension(output: str | os.PathLike[str]) -> str:
    """The format that a name asks for: its extension, or "" for a folder."""
    if os.fspath(output).endswith(("/", os.sep)) or Path(output).is_dir():
        return ""
    suffix = Path(output).suffix.lower().removeprefix(".")
    return "h5" if suffix == "hdf5" else suffix


def sink_for(output: str | os.PathLike[str], allow_pictures: bool) -> SinkFormat:
    name = extension(output)
    allowed = {key: known for key, known in SINKS.items() if allow_pictures or not known.pictures}
    files = {key: known for key, known in allowed.items() if not known.owns}
    if name in files:
        return files[name]
    if not name and allow_pictures and os.fspath(output) not in ("", "-"):
        return allowed["png"]
    choices = ", ".join(f".{key}" for key in files)
    folder = ", or a folder for PNGs, such as frames/" if allow_pictures else ""
    raise SettingsError(f"{output}: the output must be a file that ends in {choices}{folder}")
