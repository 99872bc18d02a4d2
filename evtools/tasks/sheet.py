"""A contact sheet: pictures with their boxes, coloured by source."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError
from evtools.core.labels import column, join_boxes
from evtools.core.output import publishing_file
from evtools.core.samples import Boxes
from evtools.ops.drawing import BLACK, CLEAR, PALETTE, Pen, legend, source_inks, tag

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".pdf": "PDF"}
_TILE_SIDE = 520
_MAX_COLUMNS = 6
_GAP = 6
_TITLE_PIXELS, _LEGEND_PIXELS = 13, 16


class Tile(NamedTuple):
    title: str
    picture: Array
    """(H, W, 3) uint8."""
    boxes: Boxes


def sheet_format(path: str | PathLike[str]) -> str:
    if (suffix := Path(path).suffix.lower()) not in _FORMATS:
        raise SettingsError(f"{path}: a contact sheet must end in {', '.join(_FORMATS)}")
    return _FORMATS[suffix]


def draw_sheet(
    tiles: Sequence[Tile],
    path: str | PathLike[str],
    *,
    force: bool,
    inputs: Iterable[Path] = (),
    n_columns: int | None = None,
) -> None:
    """The tiles in rows and at one size, under a legend of the sources."""
    image_format = sheet_format(path)
    if not tiles:
        raise InputError(f"{path}: there is no frame to show in it")
    inks = source_inks(join_boxes([tile.boxes for tile in tiles]))
    cells = [_cell(tile, inks) for tile in tiles]
    width, height = (max(cell.size[axis] for cell in cells) + _GAP for axis in (0, 1))
    n_columns = n_columns or min(math.ceil(math.sqrt(len(cells))), _MAX_COLUMNS)
    key = PALETTE[legend(inks, n_columns * width - _GAP, _LEGEND_PIXELS)]
    top = len(key) + 2 * _GAP
    n_rows = math.ceil(len(cells) / n_columns)
    sheet = Image.new("RGB", (n_columns * width + _GAP, top + n_rows * height))
    if len(key):
        sheet.paste(Image.fromarray(key), (_GAP, _GAP))
    for number, cell in enumerate(cells):
        row, place = divmod(number, n_columns)
        sheet.paste(cell, (_GAP + place * width, top + row * height))
    with publishing_file(Path(path), force=force, inputs=inputs) as file:
        sheet.save(file, image_format, quality=92, subsampling=0)


def _cell(tile: Tile, inks: Mapping[str, int]) -> Image.Image:
    """Boxes are drawn after resizing, so that they are as sharp on any picture."""
    original = Image.fromarray(tile.picture)
    width, height = (max(round(n * _TILE_SIDE / max(original.size)), 1) for n in original.size)
    picture = np.array(original.resize((width, height), Image.Resampling.BICUBIC))
    rows = tile.boxes.descriptor
    factors = np.resize(np.divide((width, height), original.size), rows.shape[1])
    # Corners are the edges of pixels, and landmarks their centres.
    centres = 0.5 * (np.arange(rows.shape[1]) >= 4)
    boxes = replace(tile.boxes, descriptor=(rows + centres) * factors - centres)
    colours = np.array([inks[name] for name in column(boxes, "source")], np.uint8)
    layer = Pen((width, height)).draw(boxes, colours)
    picture[layer != CLEAR] = PALETTE[layer[layer != CLEAR]]
    letters = tag(tile.title, _TITLE_PIXELS, BLACK)[:, :width]
    title = np.pad(letters, [(0, 2), (0, width - letters.shape[1])])
    return Image.fromarray(np.vstack([PALETTE[title], picture]))
