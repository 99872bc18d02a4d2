"""Boxes, their tags and a legend, drawn as a layer of inks to lay over a picture."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from evtools.core.columns import Array
from evtools.core.labels import DEFAULT_SCORE, DEFAULT_SOURCE, class_names, column, landmarks_of
from evtools.core.limits import Size
from evtools.core.samples import Boxes

# The colour of each ink. All are in the palette of GIFs.
PALETTE = np.array(
    [
        *[(0, 0, 0), (0, 0, 0), (255, 255, 255)],
        *[(255, 0, 0), (0, 128, 255), (255, 255, 0), (0, 255, 0)],
        *[(255, 0, 255), (0, 255, 255), (255, 128, 0), (191, 128, 255)],
        *[(255, 191, 191), (0, 191, 128), (191, 191, 64), (191, 64, 128)],
    ],
    np.uint8,
)
CLEAR, BLACK, WHITE, RED, BLUE, YELLOW, GREEN, *_SPARE = range(len(PALETTE))
# As in figure 7 of the MS-EVS supplement, by a part of the source's name.
_PAPER_INKS = {"mtcnn": RED, "yolo": BLUE, DEFAULT_SOURCE: YELLOW, "final": GREEN}
_MIN_FONT_PIXELS = 9
_MAX_NAME_LETTERS = 28
# A longer tag would seem to belong to the box's neighbours.
_TAG_BOX_WIDTHS = 5


def source_inks(boxes: Boxes) -> dict[str, int]:
    """The paper's colour for the first source of each of its kinds, and spare ones for the rest."""
    sources = column(boxes, "source")
    made = set(sources[column(boxes, "is_pseudo") != 0])
    inks: dict[str, int] = {}
    spare = cycle(_SPARE)
    for name in sorted(set(sources), key=lambda name: (name != DEFAULT_SOURCE, str(name))):
        kinds = [ink for part, ink in _PAPER_INKS.items() if part in str(name).casefold()]
        if boxes.is_pseudo is not None and made and name not in made:
            kinds = kinds or [YELLOW]
        is_free = len(kinds) == 1 and kinds[0] not in inks.values()
        inks[name] = kinds[0] if is_free else next(spare)
    return inks


def class_inks(names: Iterable[str]) -> dict[str, int]:
    return dict(zip(sorted(set(names)), cycle([YELLOW, BLUE, *_SPARE, RED, GREEN])))


@lru_cache(maxsize=16)
def _font(pixels: int) -> ImageFont.FreeTypeFont:
    # Matplotlib's font stays sharp at 9 pixels, but importing Matplotlib takes long.
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(
        Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", pixels
    )


@lru_cache(maxsize=4096)
def tag(text: str, pixels: int, ink: int) -> Array:
    """A line of text on a ground of this ink. It is not smoothed, so that it needs two inks."""
    font, text = _font(pixels), " ".join(text.split())
    margin = pixels // 6
    width = math.ceil(font.getlength(text, "1")) + 2 * margin
    image = Image.new("L", (width, round(pixels * 1.15)), ink)
    draw = ImageDraw.Draw(image)
    draw.fontmode = "1"
    letters = WHITE if ink in (BLACK, RED, BLUE) else BLACK
    draw.text((margin, round(pixels * 0.9)), text, letters, font, anchor="ls")
    return np.asarray(image)


def _shortened(name: object) -> str:
    text = str(name)
    return text if len(text) <= _MAX_NAME_LETTERS else f"{text[: _MAX_NAME_LETTERS - 1]}…"


def legend(inks: Mapping[str, int], width: int, pixels: int) -> Array:
    """A tag for each name, in as many rows as this width needs."""
    tags = [tag(_shortened(name), pixels, ink)[:, :width] for name, ink in inks.items()]
    step = max(map(len, tags), default=0) + 1
    layer = np.zeros((step * len(tags), width), np.uint8)
    top = left = 0
    for each in tags:
        if left + each.shape[1] > width:
            top, left = top + step, 0
        layer[top + 1 : top + step, left : left + each.shape[1]] = each
        left += each.shape[1] + 1
    return layer[: top + step]


class Pen:
    """Draws on pictures of one size, which sets the weight of lines and letters."""

    def __init__(self, size: Size, named: Mapping[str, int] | None = None) -> None:
        """`named` goes into a legend at the bottom, if it needs little of the picture."""
        self._size = size
        side = math.sqrt(size[0] * size[1])
        self._line = round(side / 400 + 0.8)
        self._pixels = max(round(side / 48), _MIN_FONT_PIXELS)
        self._blank = np.zeros(size[::-1], np.uint8)
        key = legend(named or {}, size[0], self._pixels)
        if 0 < len(key) <= size[1] // 6:
            self._blank[-len(key) :] = key

    def draw(self, boxes: Boxes, inks: Array) -> Array:
        """(H, W) inks, given one for each box. Where boxes meet, the best is on top."""
        layer = np.zeros_like(self._blank)
        corners = boxes.descriptor[:, :4].astype(np.float64)
        is_seen = ((corners[:, :2] < self._size) & (corners[:, 2:] > 0)).all(axis=1)
        order = np.flatnonzero(is_seen)[column(boxes, "score")[is_seen].argsort(kind="stable")]
        boxes, colours = boxes[order], inks[order].tolist()
        edges = np.floor(corners[order] + 0.5).clip(0, self._size * 2).astype(np.int64)
        edges[:, :2] = np.minimum(edges[:, :2], np.subtract(self._size, 1))
        edges[:, 2:] = np.maximum(edges[:, 2:], edges[:, :2] + 1)
        rectangles = edges.tolist()
        # A black rim sets a line apart from events of its own colour.
        for x1, y1, x2, y2 in rectangles:
            _outline(layer, x1 - 1, y1 - 1, x2 + 1, y2 + 1, 1, BLACK)
        for (x1, y1, x2, y2), ink in zip(rectangles, colours, strict=True):
            _outline(layer, x1, y1, x2, y2, self._line, ink)
        self._dot(layer, landmarks_of(boxes), colours)
        taken = self._blank != CLEAR
        for box in list(zip(rectangles, _captions(boxes), colours, strict=True))[::-1]:
            self._caption(layer, taken, *box)
        rows = slice(-(self._size[1] // 6) - 1, None)
        np.copyto(layer[rows], self._blank[rows], where=self._blank[rows] != CLEAR)
        return layer

    def _dot(self, layer: Array, landmarks: Array, inks: list[int]) -> None:
        points = np.floor(landmarks + 0.5)
        rows, numbers = np.nonzero(((points >= 0) & (points < self._size)).all(axis=2))
        reach = (self._line + 1) // 2
        for row, (x, y) in zip(rows, points[rows, numbers].astype(int).tolist(), strict=True):
            for radius, ink in (reach + 1, BLACK), (reach, inks[row]):
                layer[max(y - radius, 0) : y + radius + 1, max(x - radius, 0) : x + radius + 1] = (
                    ink
                )

    def _caption(
        self, layer: Array, taken: Array, edges: list[int], texts: list[str], ink: int
    ) -> None:
        """The longest of the texts that has room by its box, where it hides the least."""
        x1, y1, x2, y2 = edges
        for text in texts:
            letters = tag(text, self._pixels, ink)
            height, width = letters.shape
            if width > min(_TAG_BOX_WIDTHS * (x2 - x1), self._size[0]):
                continue
            left = min(x1, self._size[0] - width)
            places = [
                np.s_[top : top + height, left : left + width]
                for top in [y1 - height, y2] + [y1] * (y2 - y1 >= 4 * height)
                if 0 <= top <= self._size[1] - height
            ]
            if free := [place for place in places if not taken[place].any()]:
                place = min(free, key=lambda place: np.count_nonzero(layer[place] > BLACK))
                layer[place], taken[place] = letters, True
                return


def _captions(boxes: Boxes) -> list[list[str]]:
    """For each box, what to write from the longest down. A certain box needs no score."""
    captions = []
    scores, crowds = (column(boxes, name).tolist() for name in ("score", "is_crowd"))
    is_named = boxes.class_name is not None or boxes.class_id is not None
    for name, score, is_crowd in zip(class_names(boxes), scores, crowds, strict=True):
        number = "crowd" if is_crowd else "" if score == DEFAULT_SCORE else f"{score:.2f}"
        whole = f"{_shortened(name) * is_named} {number}".strip()
        captions.append(list(filter(None, [whole, number])))
    return captions


def _outline(layer: Array, x1: int, y1: int, x2: int, y2: int, weight: int, ink: int) -> None:
    """Inwards from these edges."""
    rows, columns = slice(max(y1, 0), y2), slice(max(x1, 0), x2)
    layer[rows.start : min(y1 + weight, y2), columns] = ink
    layer[max(y2 - weight, rows.start) : y2, columns] = ink
    layer[rows, columns.start : min(x1 + weight, x2)] = ink
    layer[rows, max(x2 - weight, columns.start) : x2] = ink
