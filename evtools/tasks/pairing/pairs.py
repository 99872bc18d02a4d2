"""A network's inputs, each with any frame for a teacher, to be taken in any order."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evtools.core.columns import Array, Columns
from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.core.reader import Band
from evtools.core.window import Window
from evtools.tasks.pairing.frame_views import FrameView
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.spool import Spool, check_room
from evtools.tasks.pairing.views import BandNames, InputView, is_about

_HASHED_PAIRS = 8
_NOTHING = 0, 0
_EVENT_TYPES = {"t": np.int64, "x": np.uint16, "y": np.uint16, "p": np.int8, "band": np.uint16}


@dataclass(frozen=True)
class Scene:
    """A recording that gave pairs."""

    name: str
    path: Path
    size: Size
    device: int
    bands: tuple[Band, ...]


@dataclass(frozen=True, eq=False)
class Rows(Columns):
    """`t` is the frame's time. `input` and `frame` hold a start and a stop in their spools."""

    scene: Array
    t_start: Array
    t_end: Array
    input: Array
    frame: Array


class Pairs:
    """In the order of their recordings, and within each of time."""

    def __init__(self, network_input: NetworkInput) -> None:
        self.input = network_input
        self.scenes: list[Scene] = []
        self.band_names: BandNames = []
        self._parts: list[Rows] = []
        self._pixels = Spool(np.uint8)
        self._events = {name: Spool(dtype) for name, dtype in _EVENT_TYPES.items()}

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def rows(self) -> Rows:
        self._parts = [Rows.concatenate(self._parts)]
        return self._parts[0]

    @property
    def channels(self) -> int:
        return self.input.channels(len(self.band_names))

    def filled(self, numbers: Array) -> Array:
        """Those of these that are not blank."""
        return numbers[np.diff(self.rows.input[numbers])[:, 0] > 0]

    def scene_of(self, number: int) -> Scene:
        return self.scenes[self.rows.scene[number]]

    def origin(self, number: int) -> tuple[str, int]:
        return self.scene_of(number).name, int(self.rows.t[number])

    def has_frame(self, numbers: Array) -> Array:
        return np.diff(self.rows.frame[numbers])[..., 0] > 0

    def frame(self, number: int) -> Array:
        """(3, H, W) uint8, or (1, H, W) if it is grey."""
        return self._picture(number, self.rows.frame[number])

    def network_input(self, number: int) -> Array:
        """(C, H, W): the float32 grid that `voxelize` gives, or else as `frame`."""
        scene = self.scene_of(number)
        if self.input.kind == "frames":
            return self._picture(number, self.rows.input[number])
        return self.input.draw(self.window(number), scene.size, scene.bands)

    def window(self, number: int) -> Window:
        rows, scene = self.rows, self.scene_of(number)
        start, stop = rows.input[number].tolist()
        names = _EVENT_TYPES.keys() - ({"band"} if len(scene.bands) < 2 else set())
        columns = {name: self._events[name].read(start, stop) for name in names}
        times = rows.t_start[number], rows.t_end[number], rows.t[number]
        return Window(Events.unchecked(**columns), *times)

    def add(
        self,
        name: str,
        view: InputView,
        framed: FrameView | None,
        times: Array,
        advance: Callable[[float], None],
        keeps_all: bool = False,
    ) -> int:
        """Read a recording at these times, and return how many of them gave a pair.

        With `keeps_all` each time gives one, which may lack its frame or be blank.
        """
        width, height = view.size
        check_room(len(times) * width * height * bool(framed or view.frames))
        rows, n_passed = [], 0
        windows = view.windows(times)
        frames = framed.frames(times) if framed else iter([None] * len(times))
        if keeps_all:
            windows, frames = _if_near(windows, times, view.frames), _if_near(frames, times, framed)
        both = zip(times.tolist(), windows, frames, strict=True)
        for number, (t_us, window, frame) in enumerate(both, 1):
            if window and (frame or keeps_all) and is_about(window):
                if window.frame:
                    stored = self._add_picture(window.frame.pixels)
                else:
                    stored = self._add_events(window.events, max(n_passed - window.first, 0))
                    n_passed = window.first + len(window.events)
                picture = self._add_picture(frame.pixels) if frame else _NOTHING
                rows.append((t_us, len(self.scenes), window.t_start, window.t_end, stored, picture))
            elif keeps_all:
                rows.append((t_us, len(self.scenes), t_us, t_us, _NOTHING, _NOTHING))
            advance(number / len(times))
        if rows:
            self._parts.append(
                Rows(*(np.array(each, np.int64) for each in zip(*rows, strict=True)))
            )
            source = view.recording
            bands = () if view.frames else source.bands
            path = (view if keeps_all or not framed else framed).recording.path
            self.scenes.append(Scene(name, path, view.size, source.device, bands))
            self.band_names = self.band_names or view.band_names
        return len(rows)

    def fingerprint(self, train: Array, held_out: Array, *more: Array) -> str:
        """Of the pairs and their division, wherever their files have moved."""
        parts = [*self.rows.columns().values(), train, held_out]
        for number in train[:: -(-len(train) // _HASHED_PAIRS)]:
            inputs = self.network_input(number)
            # Another CPU may round a grid differently.
            parts += [self.frame(number), inputs != 0 if inputs.dtype.kind == "f" else inputs]
        digest = hashlib.sha256(b"".join(each.tobytes() for each in [*parts, *more]))
        return f"{len(train):,} pairs, {digest.hexdigest()[:16]}"

    def _picture(self, number: int, place: Array) -> Array:
        width, height = self.scene_of(number).size
        return self._pixels.read(*place.tolist()).reshape(-1, height, width)

    def _add_picture(self, pixels: Array) -> tuple[int, int]:
        planes, start = np.ascontiguousarray(pixels.transpose(2, 0, 1)), len(self._pixels)
        self._pixels.append(planes[0] if (planes[1:] == planes[0]).all() else planes)
        return start, len(self._pixels)

    def _add_events(self, events: Events, n_stored: int) -> tuple[int, int]:
        """The first `n_stored` ended the window before, and are kept only once."""
        for name, column in events[n_stored:].columns().items():
            self._events[name].append(column)
        stop = len(self._events["t"])
        return stop - len(events), stop


def _if_near[Item](
    items: Iterator[Item | None], times: Array, frames: FrameView | None
) -> Iterator[Item | None]:
    is_near = np.isin(times, frames.near(times) if frames else times)
    return (item if is_kept else None for item, is_kept in zip(items, is_near, strict=True))
