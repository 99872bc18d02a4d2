"""`filter`: a recording through `Filters`, into any format."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Unpack, cast

from evtools.core.choices import TargetName
from evtools.core.errors import InputError, SettingsError, note, reading
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US, MAX_SIDE, Size
from evtools.core.passes import Faults
from evtools.core.progress import Progress, silent
from evtools.core.reader import Band, Packet
from evtools.core.recording import Recording, printable
from evtools.core.samples import Boxes, Frame
from evtools.core.track import Track
from evtools.formats.targets import Target, target_for
from evtools.ops.filters import Filters
from evtools.tasks.filter_chain import FilterChain, FilterReport, rectify_map
from evtools.tasks.opening import AnyPath, Selection, open_devices
from evtools.tasks.writing import write_recordings

# Of the progress, where hot pixels take a pass of their own.
_LEARNING_SHARE = 0.25


class Filtered(NamedTuple):
    """What `convert` returns, and a report for each device that was written."""

    n_events: int
    lost: dict[str, int]
    reports: list[FilterReport]


def filter(
    source: AnyPath,
    output: AnyPath,
    filters: Filters = Filters(),  # noqa: B008 (it is frozen)
    *,
    to: TargetName | None = None,
    zero_time: bool = False,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> Filtered:
    """Write what `filters` leave of a recording, as `convert` writes all of it."""
    ends = [f"--{name} {selection.get(name)}" for name in ("start", "end") if selection.get(name)]
    if not (description := " ".join([*ends, str(filters)]).strip()):
        raise SettingsError(
            "give a filter, such as --hot-pixels or --crop, or a time range with --start and "
            "--end. To change the format alone, use `evtools convert`"
        )
    target = target_for(output, to)
    map_files = [Path(filters.rectify)] if isinstance(filters.rectify, str | PathLike) else []
    targets = rectify_map(filters)
    with open_devices([source], selection, stacked=not target.devices) as opened:
        recordings = [replace(each, watch=_Skipped(each.start_us)) for each in opened]
        n_written = len(recordings) if target.devices else 1
        if targets is not None and n_written > 1:
            raise InputError(
                f"{opened[0].path}: has {n_written} devices, and a rectification map fits one "
                "camera. Choose it with --device"
            )
        if targets is not None and targets.ndim == 3 and not opened[0].stated_size:
            recordings[0] = replace(recordings[0], given_size=targets.shape[1::-1])
        job = _Job(replace(filters, rectify=targets), description, target, progress, n_written)
        written = write_recordings(
            recordings,
            output,
            target,
            force=force,
            progress=job.progress_of_writing,
            zero_time=zero_time,
            edit=job.edit,
            other_inputs=map_files,
        )
        if not written.n_events and any(report.n_given for report in job.reports):
            note(f"{opened[0].path}: the filters removed every event")
    return Filtered(*written, job.reports)


@dataclass
class _Skipped:
    """Counts the events that a reader gives from before the time range."""

    start_us: int
    n_events: int = 0
    first_us: int | None = None

    def __call__(self, events: Events) -> None:
        self.n_events += int(events.t.searchsorted(self.start_us))
        self.first_us = int(events.t[0]) if self.first_us is None else self.first_us


class _Job:
    def __init__(
        self, filters: Filters, description: str, target: Target, progress: Progress, n_devices: int
    ) -> None:
        self._filters = filters
        self._description = description
        self._target = target
        self._progress = progress
        self._n_devices = n_devices
        self._learning_share = 0.0
        self.reports: list[FilterReport] = []

    def progress_of_writing(self, fraction: float, n_events: int) -> None:
        self._progress(self._learning_share + fraction * (1 - self._learning_share), n_events)

    def edit(self, recording: Recording, track: Track) -> Track:
        size = self._size(recording, track)
        with reading(recording.path):
            chain = FilterChain(self._filters, size or (MAX_SIDE, MAX_SIDE))
        if self._learns_first(recording):
            self._learning_share = _LEARNING_SHARE
            self._learn(recording, chain)
        self.reports.append(chain.report)
        return replace(
            track,
            packets=partial(self._packets, recording, track, chain),
            size=(lambda: chain.size) if size else track.size,
            provenance={**track.provenance, "filters": printable(self._description)},
        )

    def _learns_first(self, recording: Recording) -> bool:
        # Bands come merged or one by one as the target needs, which must not move the blocks.
        is_fixed = bool(self._filters.hot_learn_us) or len(recording.bands) > 1
        return self._filters.hot_pixels is True and is_fixed

    def _size(self, recording: Recording, track: Track) -> Size | None:
        """None if no step needs it, which may spare a scan, or if there is nothing to filter."""
        if not str(replace(self._filters, polarity=None)):
            return None
        if size := track.size():
            return size
        frame = next(recording.rereadable().frames(), None)
        if frame is None and self._filters.moves_pixels and self._n_devices == 1:
            raise InputError(f"{recording.path}: holds no events or frames, and states no size")
        return (frame.pixels.shape[1], frame.pixels.shape[0]) if frame else None

    def _learn(self, recording: Recording, chain: FilterChain) -> None:
        def advance(fraction: float) -> None:
            done = (len(self.reports) + fraction) / self._n_devices
            self._progress(done * self._learning_share, 0)

        # Faults are left to the pass that writes, so that each is noted once.
        view = replace(recording.rereadable(), faults=Faults())
        if self._filters.hot_learn_us:
            view = view.between(None, view.first_time() + self._filters.hot_learn_us)
        chain.learn(Events.empty())  # in case the pass gives none
        for band, events in view.packets(advance, (Events,)):
            chain.learn(cast(Events, events), band.channel if band else None)

    def _packets(
        self, recording: Recording, track: Track, chain: FilterChain
    ) -> Iterator[tuple[Band | None, Packet]]:
        counts_skipped = recording.start_us != -FOREVER_US and len(recording.bands) <= 1
        first_us = replace(recording, start_us=-FOREVER_US).first_time() if counts_skipped else 0
        skipped = cast(_Skipped, recording.watch)
        skipped.n_events, skipped.first_us = 0, None
        filtered: Iterator[tuple[Band | None, Packet]]
        if len(recording.bands) > 1 or self._learns_first(recording):
            filtered = (
                (band, chain(each, _channel(recording, band)) if isinstance(each, Events) else each)
                for band, each in track.packets()
            )
        else:
            lone_band = next(iter(recording.bands), None) if self._target.bands else None
            packets = chain.stream((each for _, each in track.packets()), _channel(recording, None))
            filtered = ((lone_band, each) for each in packets)
        for band, packet in filtered:
            if isinstance(packet, Frame | Boxes) and type(packet) in self._target.carries:
                with reading(recording.path):
                    packet = (
                        chain.frame(packet) if isinstance(packet, Frame) else chain.boxes(packet)
                    )
            if packet:
                yield band, packet
        # A reader that seeks never gave the first event, and so the count is short.
        if counts_skipped and skipped.first_us == first_us:
            chain.report.n_before_start = skipped.n_events


def _channel(recording: Recording, band: Band | None) -> int | None:
    """A target without bands gets a lone band as a plain stream."""
    band = recording.bands[0] if len(recording.bands) == 1 else band
    return band.channel if band else None
