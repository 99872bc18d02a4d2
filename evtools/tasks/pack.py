"""`pack`: recordings into one HDF5 file, a device for each camera."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Unpack

from evtools.core.errors import SettingsError, note
from evtools.core.events import Events
from evtools.core.output import publishing
from evtools.core.progress import Progress, silent
from evtools.core.reader import Band, Packet
from evtools.core.recording import Recording, printable
from evtools.formats.hdf5_chunks import create_file
from evtools.formats.packed.writer import DeviceWriter, mark_file
from evtools.formats.sinks.registry import extension
from evtools.tasks.opening import AnyPath, Selection, holds_nothing, open_recording, select


def pack(
    sources: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> None:
    """Pack every camera of each source, or only the one that `device` names.

    Clocks are kept as they are. `start` and `end` count from the first camera's first event.
    """
    paths = [Path(sources)] if isinstance(sources, str | PathLike) else list(map(Path, sources))
    if not paths:
        raise SettingsError("name at least one recording to pack")
    if extension(output) != "h5":
        raise SettingsError(f"{output}: the output must be a file that ends in .h5")
    with ExitStack() as resources:
        recordings = _open_devices(paths, selection, resources)
        staged = resources.enter_context(publishing(Path(output), force=force, inputs=paths))
        file = resources.enter_context(create_file(staged))
        mark_file(file)
        tracker = _Tracker(progress, len(recordings))
        for number, recording in enumerate(recordings):
            group = file.create_group(f"device{number}")
            writer = DeviceWriter(group, recording.bands, recording.threads, recording.path)
            if not writer.write(tracker.packets(recording, number)):
                if recording.is_clipped or len(recordings) == 1:
                    raise holds_nothing(recording, "events or frames")
                note(f"{recording.path}: device {recording.device} holds nothing")
            provenance = {
                "source": printable(recording.path.name),
                "source_format": recording.format,
                "size_source": recording.size_source,
            }
            size = recording.size if number in tracker.spans else recording.stated_size
            writer.describe(size, provenance, recording.metadata)
    starts, ends = [[span[side] for span in tracker.spans.values()] for side in (0, 1)]
    if starts and max(starts) > min(ends):
        note(f"{output}: the devices' times do not overlap; each keeps its own clock")


def _open_devices(paths: list[Path], selection: Selection, resources: ExitStack) -> list[Recording]:
    untimed: Selection = {**selection, "start": None, "end": None}
    recordings: list[Recording] = []
    for path in paths:
        first = resources.enter_context(
            open_recording(path, **untimed if recordings else selection)
        )
        recordings.append(first)
        if selection.get("device") is None:
            others = range(1, first.n_devices)
            recordings += [select(first.reader, {**untimed, "device": other}) for other in others]
        if unread := first.reader.unread():
            more = f" and {len(unread) - 5} more" if len(unread) > 5 else ""
            note(f"{path}: not packed, as evtools does not read it: {', '.join(unread[:5])}{more}")
    return [each.between(recordings[0].start_us, recordings[0].end_us) for each in recordings]


class _Tracker:
    """Reports progress over all devices, and remembers the time span of each one's events."""

    def __init__(self, progress: Progress, n_devices: int) -> None:
        self._progress = progress
        self._n_devices = n_devices
        self._n_events = 0
        self.spans: dict[int, tuple[int, int]] = {}

    def packets(self, recording: Recording, number: int) -> Iterator[tuple[Band | None, Packet]]:
        def advance(fraction: float) -> None:
            self._progress((number + fraction) / self._n_devices, self._n_events)

        for band, packet in recording.packets(advance):
            if isinstance(packet, Events):
                self._n_events += len(packet)
                first_us, last_us = int(packet.t[0]), int(packet.t[-1])
                start_us, end_us = self.spans.get(number, (first_us, last_us))
                self.spans[number] = min(start_us, first_us), max(end_us, last_us)
            yield band, packet
