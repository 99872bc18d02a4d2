"""What the pictures that report on a job share."""

import io
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from evtools.core.errors import SettingsError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf", "jpg")


def figure_format(path: str | PathLike[str]) -> str:
    if (name := Path(path).suffix.lower()[1:]) not in _FORMATS:
        raise SettingsError(f"{path}: a plot must end in .{', .'.join(_FORMATS)}")
    return name


def save_figure(figure: Figure, path: Path, image_format: str, dpi: int = 150) -> None:
    # In memory, since matplotlib reports a full disk as any of several errors.
    figure.savefig(picture := io.BytesIO(), format=image_format, dpi=dpi)
    path.write_bytes(picture.getvalue())
