"""Writing recordings in any format, and saying what that format cannot carry."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtools.core.errors import InputError, note
from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.core.output import publishing_file
from evtools.core.progress import Progress
from evtools.core.reader import ALL_KINDS, Band, Packet, Reader
from evtools.core.recording import Recording, printable
from evtools.core.samples import Boxes, Frame, Imu, Labelled, Triggers
from evtools.core.stdout import is_stdout, writing_stdout
from evtools.core.track import Track
from evtools.formats.targets import Target
from evtools.tasks.opening import AnyPath, holds_nothing

Edit = Callable[[Recording, Track], Track]
"""Changes a device's track on its way out. The recording is there for any pass that comes first."""

_PLURALS = {
    Frame: "frames",
    Triggers: "triggers",
    Imu: "IMU samples",
    Boxes: "boxes",
    Labelled: "labelled times",
}


class Written(NamedTuple):
    """What a job wrote, and the counts of what its format could not carry."""

    n_events: int
    lost: dict[str, int]


def write_recordings(
    recordings: Sequence[Recording],
    output: AnyPath,
    target: Target,
    *,
    force: bool,
    progress: Progress,
    zero_time: bool = False,
    edit: Edit = lambda recording, track: track,
    other_inputs: Sequence[Path] = (),
) -> Written:
    """Write each recording as a device, or the first alone if the target holds only one."""
    kept = recordings if target.devices else recordings[:1]
    inputs = [path for recording in recordings for path in recording.inputs]
    name = "the output" if is_stdout(output) else os.fspath(output)
    opened = (
        writing_stdout(marks_failure=not target.marks_end)
        if is_stdout(output)
        else publishing_file(Path(output), force=force, inputs=[*inputs, *other_inputs])
    )
    with opened as file:
        # Before the writing, which a pipe's reader may cut short.
        _note_flattening(name, target, recordings)
        job = _Job(target, progress, kept, _origin_us(kept) if zero_time else 0)
        tracks = [job.track(number, edit) for number in range(len(kept))]
        target.load()(file, tracks)

    lost = sum((track.lost for track in tracks[1:]), tracks[0].lost)
    if lost:
        listing = ", ".join(f"{count:,} {what}" for what, count in lost.items())
        note(f"{name}: {target.title} cannot carry {listing}. A packed .h5 file keeps them")
    starts, ends = [[span[side] for span in job.spans.values()] for side in (0, 1)]
    is_aligned = all(track.aligned_to == 0 and track.alignment for track in tracks[1:])
    if starts and max(starts) > min(ends) and not is_aligned:
        note(f"{name}: the devices' times do not overlap; each keeps its own clock")
    return Written(job.n_events, dict(+lost))


def _note_flattening(name: str, target: Target, recordings: Sequence[Recording]) -> None:
    if len(recordings) > 1 and not target.devices:
        note(
            f"{name}: {target.title} holds one device, and got device 0 of {len(recordings)}. "
            "Choose another with --device"
        )
    if (bands := recordings[0].bands) and not target.bands:
        channels = ", ".join(str(band.channel) for band in bands)
        merged = "are merged into one stream. Choose one with --bands"
        fate = merged if len(bands) > 1 else "are a plain stream"
        note(f"{name}: {target.title} cannot carry bands, so the events of {channels} {fate}")


def _origin_us(recordings: Sequence[Recording]) -> int:
    firsts = [first for each in recordings if (first := each.first_event_time()) is not None]
    return min(firsts) if firsts else recordings[0].first_time()


class _Job:
    """Makes the tracks, and follows progress and each device's span of time over all of them."""

    def __init__(
        self, target: Target, progress: Progress, recordings: Sequence[Recording], origin_us: int
    ) -> None:
        self._target = target
        self._progress = progress
        self._recordings = recordings
        self._origin_us = origin_us
        self._kinds_found: dict[Reader, set[type]] = defaultdict(set)
        self.n_events = 0
        self.spans: dict[int, tuple[int, int]] = {}

    def track(self, number: int, edit: Edit) -> Track:
        recording = self._recordings[number]
        camera, has_events = recording.camera, recording.reader.may_hold(Events)
        grids = [(each.reader, each.grid) for each in self._recordings]
        leader = grids.index(grids[number])
        whole = Track(
            packets=partial(self._read, number),
            size=partial(_size, recording),
            source=recording.path,
            bands=recording.bands if has_events else (),
            metadata=recording.metadata,
            provenance={
                "source": printable(recording.path.name),
                "source_format": recording.format,
                "size_source": recording.size_source,
            },
            threads=recording.threads,
            kinds=tuple(filter(recording.reader.may_hold, ALL_KINDS)),
            stream_band=camera.stream_band,
            frame_bands=camera.frame_bands if has_events else camera.bands,
            aligned_to=None if leader == number else leader,
            alignment=camera.alignment,
        )
        edited = edit(recording, whole)
        return replace(
            edited,
            packets=partial(self._carried, number, edited),
            bands=edited.bands if self._target.bands else (),
        )

    def _read(self, number: int) -> Iterator[tuple[Band | None, Packet]]:
        recording = self._recordings[number]

        def advance(fraction: float) -> None:
            self._progress((number + fraction) / len(self._recordings), self.n_events)

        # Devices of one stream share its bytes, which only the last may use up.
        view = recording if recording is self._recordings[-1] else recording.rereadable()
        kinds, found = ALL_KINDS, set[type]()
        if self._target.triggers_first and recording.reader.may_hold(Triggers):
            kinds = tuple(kind for kind in kinds if kind is not Triggers)
            if len(triggers := recording.triggers()):
                found.add(Triggers)
                yield None, triggers[triggers.t.argsort(kind="stable")]
        for band, packet in view.packets(advance, kinds, merged=not self._target.bands):
            found.add(type(packet))
            yield band, packet
        self._kinds_found[recording.reader] |= found
        if not any(later.reader is recording.reader for later in self._recordings[number + 1 :]):
            self._check_found(recording)
        if not found:
            where = " between --start and --end" * recording.is_clipped
            note(f"{recording.path}: device {recording.device} holds nothing{where}")

    def _check_found(self, recording: Recording) -> None:
        """Of the recording's whole file, once its last device has been read."""
        kinds = self._kinds_found[recording.reader]
        is_only_file = all(each.reader is recording.reader for each in self._recordings)
        if not kinds and (recording.is_clipped or is_only_file):
            raise holds_nothing(recording, "events or frames")
        if kinds and kinds.isdisjoint(self._target.carries):
            others = " or ".join(sorted(_PLURALS[kind] for kind in kinds))
            raise InputError(
                f"{recording.path}: has no events to write, and {self._target.title} cannot carry "
                f"its {others}. Write a packed .h5 file"
            )

    def _carried(self, number: int, track: Track) -> Iterator[tuple[Band | None, Packet]]:
        for band, packet in track.packets():
            if type(packet) not in self._target.carries:
                n_items = 1 if isinstance(packet, Frame) else len(packet)
                track.lost[_PLURALS[type(packet)]] += n_items
                continue
            if self._origin_us:
                packet = packet.shifted(-self._origin_us)
            if isinstance(packet, Events):
                self.n_events += len(packet)
            if isinstance(packet, Events | Frame):
                first_us, last_us = np.atleast_1d(packet.t)[[0, -1]].tolist()
                start_us, end_us = self.spans.get(number, (first_us, last_us))
                self.spans[number] = min(start_us, first_us), max(end_us, last_us)
            yield band, packet


def _size(recording: Recording) -> Size | None:
    return recording.size if recording.stated_size or recording.extent[0] else None
