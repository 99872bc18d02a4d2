"""Finding the pairs in recordings."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError, note
from evtools.core.labels import Labels
from evtools.core.limits import check_positive
from evtools.core.progress import Progress, silent
from evtools.core.recording import Recording
from evtools.core.wording import listed
from evtools.formats.frames.folder import pictures_in
from evtools.formats.labels.label_set import LabelSet
from evtools.tasks.batch import inputs_of
from evtools.tasks.combining import has_events
from evtools.tasks.folders import clips_in, holds_run
from evtools.tasks.label_lookup import labels_in, named_recordings
from evtools.tasks.opening import Selection, open_recording
from evtools.tasks.pairing.context import with_context
from evtools.tasks.pairing.frame_views import FrameView
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.pairs import Pairs
from evtools.tasks.pairing.twins import twins_of
from evtools.tasks.pairing.views import (
    InputView,
    Shown,
    events_holder,
    second_camera,
    teacher_view,
)


@dataclass(frozen=True)
class PairReader:
    """`paired` are the other camera's files, where they lie apart from the teacher's."""

    input: NetworkInput
    shown: Shown
    selection: Selection
    paired: Sequence[Path] = ()
    every: int = 1

    def __post_init__(self) -> None:
        check_positive("--every", self.every)
        if self.paired and self.input.kind != "frames":
            raise SettingsError(
                "--paired goes with frames. Put events and frames on one clock with `evtools pack "
                "EVENTS --frames FRAMES`"
            )

    def named(self, sources: Sequence[Path]) -> dict[str, Path]:
        if not sources:
            raise SettingsError("name at least one recording")
        return named_recordings(sources, None, _stills_or_clips if self.paired else clips_in)

    def read(self, named: Mapping[str, Path], progress: Progress = silent) -> Pairs:
        pairs = Pairs(self.input)
        twins = twins_of(named, inputs_of(self.paired, _stills_or_clips)[0]) if self.paired else {}
        n_pairs, n_times, barren = 0, 0, []
        for number, (name, path) in enumerate(named.items()):
            with self._opened(path, twins.get(name)) as (view, framed):
                if pairs.scenes:
                    whose = f"{pairs.scenes[0].path} has"
                    view.match_bands(pairs.band_names, whose, is_chosen=False)
                times = pair_times(view, framed)[:: self.every]

                def advance(done: float, before: int = number, count: int = len(times)) -> None:
                    progress((before + done) / len(named), n_pairs + int(done * count))  # noqa: B023

                n_new = pairs.add(name, view, framed, times, advance)
            n_pairs, n_times = n_pairs + n_new, n_times + len(times)
            barren += [] if n_new else [str(path)]
        if not n_pairs:
            raise InputError(
                f"{listed(barren, 3)}: no frame has events around it. Check the clocks"
            )
        if n_pairs < n_times:
            note(
                f"left out {n_times - n_pairs:,} of {n_times:,} frames, which have no events "
                "around them or cannot be decoded"
            )
        return pairs

    def with_context(self, paths: Sequence[Path]) -> Self:
        """With a second, longer grid, if these recordings are busy enough to fill one."""

        @contextmanager
        def probe(path: Path) -> Iterator[tuple[InputView, Array]]:
            with self._opened(path, None) as (view, framed):
                yield view, framed.times

        return replace(self, input=with_context(self.input, paths, probe))

    def labels(self, path: Path, found: LabelSet | None, alone: bool) -> Labels | None:
        """From a file of labels, or else the recording's own."""
        with self._open(path) as recording:
            return labels_in(recording, found, alone=alone)

    @contextmanager
    def _opened(self, path: Path, twin: Path | None) -> Iterator[tuple[InputView, FrameView]]:
        device, bands = self.selection.get("device"), self.selection.get("bands")
        with ExitStack() as resources:
            recording = resources.enter_context(self._open(twin or path))
            if self.input.kind != "frames":
                recording = events_holder(recording, device is not None or bands is not None)
                if not has_events(recording) and second_camera(recording, None) is not recording:
                    raise InputError(
                        f"{path}: holds no events. For its second camera, give --input frames"
                    )
            elif device is None and not twin:
                recording = second_camera(recording, self.shown.device)
            view = InputView(recording, self.input, bands)
            if twin:
                other = resources.enter_context(self._open(path, device=self.shown.device))
                framed = FrameView(other, self.shown.bands, self.shown.levels)
                if framed.size != view.size:
                    raise InputError(
                        f"{path} and {twin} differ in size. Run `evtools align` on them, and "
                        "`evtools pack` with --frames and --align"
                    )
            else:
                framed = teacher_view(view, self.shown)
                view.fit_to(framed)
            yield view, framed

    def _open(self, path: Path, **changes: int | None) -> Recording:
        return open_for(self.input, path, self.selection | changes)  # type: ignore[arg-type]


def open_for(network_input: NetworkInput, path: Path, selection: Selection) -> Recording:
    if network_input.kind == "frames":
        # Here --bands picks channels of the frames, and not events.
        selection = {**selection, "bands": None}
    return open_recording("-" if str(path) == "-" else path, **selection).rereadable()


def pair_times(view: InputView, framed: FrameView) -> Array:
    """Those of the teacher's frames, as far as a second camera's frames come near them."""
    times = view.frames.near(framed.times) if view.frames else framed.times
    if not len(times):
        raise InputError(
            f"{view.recording.path}: the frames of the two cameras are never at one time. Put "
            "them on one clock with `evtools align` and `evtools pack`"
        )
    return times


def _stills_or_clips(folder: Path) -> list[Path]:
    stills = pictures_in(folder, recursive=True)
    runs = set(filter(holds_run, {each.parent for each in stills}))
    return [each for each in stills if each.parent not in runs] or list(clips_in(folder))
