"""The boxes that a network finds in one recording, piece by piece."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from evtools.core.columns import Array
from evtools.core.detector import Detector
from evtools.core.errors import note
from evtools.core.labels import Labels, join_labels
from evtools.core.numbering import ClassNumbers
from evtools.core.progress import Progress, silent
from evtools.core.window import Window
from evtools.formats.labels.tables import Frames
from evtools.learn.runs.feeding import timed_inputs, view_for
from evtools.learn.runs.run import Run
from evtools.ops.representations import EventImage
from evtools.ops.windows import Windows
from evtools.tasks.combining import holder
from evtools.tasks.framing import has_frames
from evtools.tasks.opening import Selection
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.live import LiveWindows, is_live
from evtools.tasks.pairing.moments import Moments
from evtools.tasks.pairing.reading import open_for, pair_times
from evtools.tasks.pairing.views import InputView, teacher_view
from evtools.tasks.predicting import Predictor, timed_detections
from evtools.tasks.window_output import Extras, write_windows

_FRAMES = NetworkInput("frames")
_TIMES_A_PIECE = 32


@dataclass
class Finder:
    """`teacher` looks at the frames, beside a graft.

    frames: if given, it is told the frames of each recording.
    """

    run: Run | None
    detector: Detector
    teacher: Detector | None
    predictor: Predictor
    moments: Moments
    selection: Selection
    frames: dict[str, Frames] | None = None
    _numbers: ClassNumbers = field(default_factory=ClassNumbers)

    def __post_init__(self) -> None:
        mapping = self.predictor.classes
        own = self.run.description.classes if self.run else self.detector.classes()
        if own is not None:
            mapping.check([*(mapping.kept or ()), *mapping.renames], own)
        self.classes = mapping.kept or list(dict.fromkeys(map(mapping.renamed, own or ())))
        self._numbers.add((name, number) for number, name in enumerate(self.classes))

    def search(
        self,
        path: Path,
        name: str | None,
        take: Callable[[Labels], None],
        video: Path | None,
        force: bool,
        progress: Progress,
    ) -> None:
        with open_for(self.run.input if self.run else _FRAMES, path, self.selection) as recording:
            if self.run:
                view = view_for(self.run.description, recording, self.selection)
            else:
                framed = holder(recording, has_frames, pixels=False)
                view = InputView(framed, _FRAMES, self.selection.get("bands"))
            name, kept = name or recording.stem, []
            if self.frames is not None:
                framed = holder(view.recording.whole(), has_frames, pixels=False)
                self.frames[name] = Frames(framed.frame_times())
            if self.teacher:
                pieces = self._combined(view, name, progress)
            elif is_live(view, self.moments) and not video:
                bursts = LiveWindows(view, self.moments).bursts()
                pieces = self._pieces(self.detector, view, name, bursts, lambda n: progress(0, n))
            else:
                pieces = self._at(self.detector, view, name, self.moments.of(view), progress)
            with closing(pieces):
                for piece in pieces:
                    take(piece := replace(piece, boxes=self._numbers.numbered(piece.boxes)))
                    kept += [piece] if video else []
            if video:
                _film(
                    view, join_labels(kept)[0], video, "source" if self.teacher else "class", force
                )

    def _combined(self, view: InputView, name: str, progress: Progress) -> Generator[Labels]:
        assert self.run and self.teacher
        framed = teacher_view(view, self.run.grafted.shown)
        view.fit_to(framed)
        times = pair_times(view, framed)
        shown = InputView(
            framed.recording, NetworkInput("frames", levels=framed.levels), framed.bands
        )
        both: list[Labels] = []
        for detector, seen in (self.detector, view), (self.teacher, shown):

            def advance(done: float, count: int, before: int = len(both)) -> None:
                progress((before + done) / 2, before * len(times) + count)

            both += join_labels(self._at(detector, seen, name, times, advance))
        yield self.predictor.merged(both)

    def _at(
        self, detector: Detector, view: InputView, name: str, times: Array, progress: Progress
    ) -> Generator[Labels]:
        bursts = [view.windows(times)]
        return self._pieces(detector, view, name, bursts, lambda n: progress(n / len(times), n))

    def _pieces(
        self,
        detector: Detector,
        view: InputView,
        name: str,
        bursts: Iterable[Iterable[Window | None]],
        advance: Callable[[int], None],
    ) -> Generator[Labels]:
        """All that a burst holds is given before the next is asked for."""
        waiting: list[int] = []
        n_times = n_seen = 0

        def noted(windows: Iterable[Window | None]) -> Iterator[Window]:
            nonlocal n_times
            for n_times, window in enumerate(filter(None, windows), n_times + 1):  # noqa: B020
                waiting.append(window.t_anchor or 0)
                yield window
                advance(n_times)

        def piece(found: Any, n_done: int) -> Labels:
            labels = self.predictor.labels(name, view.size, found, detector.name)
            times, waiting[:] = np.array(waiting[:n_done], np.int64), waiting[n_done:]
            return replace(labels, times=times)

        for burst in bursts:
            inputs = timed_inputs(view, noted(burst))
            with closing(timed_detections(detector, inputs, self.predictor.confidence)) as results:
                for found in batched(results, _TIMES_A_PIECE, strict=False):
                    n_seen += len(found)
                    yield piece(found, waiting.index(found[-1][0]) + 1)
            if waiting or not n_times:
                yield piece((), len(waiting))
        if n_blank := n_times - n_seen:
            note(f"{view.recording.path}: {n_blank:,} of {n_times:,} times have no events near")


def _film(view: InputView, labels: Labels, output: Path, color: Any, force: bool) -> None:
    """The boxes on what the network saw."""
    extras = Extras(labels=labels, box_color=color)
    if view.frames:
        image, windows = EventImage("frames"), Windows(at=labels.times)
        extras = replace(extras, frame_bands=view.frames.bands, levels=view.frames.levels)
    else:
        image, windows = EventImage("polarity"), view.input.own_windows(labels.times)
    write_windows(view.recording, output, image, windows, extras, force, silent)
