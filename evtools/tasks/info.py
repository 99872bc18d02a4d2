"""`info`: what a recording holds, from one pass over it."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from evtools.core.errors import InputError, LimitError
from evtools.core.events import Events
from evtools.core.output import publishing
from evtools.core.picking import file_bands
from evtools.core.progress import Progress, silent
from evtools.core.reader import Band, Packet
from evtools.core.recording import Recording, printable
from evtools.core.samples import Boxes, Frame, Labelled, Triggers
from evtools.formats.rig import rig_fields
from evtools.tasks.figures import figure_format
from evtools.tasks.opening import AnyPath, Selection, holds_nothing, open_recording, select

if TYPE_CHECKING:
    from evtools.tasks.checking import Inspection


def info(
    source: AnyPath,
    *,
    check: bool = False,
    plot: AnyPath | None = None,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> dict[str, Any]:
    """A summary that `json.dumps` accepts. docs/commands.md lists its keys.

    `check` reads on past damage, in every device unless one is selected, and adds `damaged` and
    `findings`. `plot` is a picture to write of the event rate and of the activity by pixel.
    """
    image_format = "" if plot is None else figure_format(plot)
    with ExitStack() as resources:
        recording = resources.enter_context(open_recording(source, **selection))
        if not check and plot is None:
            tally = _Tally(recording)
            for band, packet in recording.packets(lambda done: progress(done, tally.events.count)):
                tally.add(band, packet)
            return tally.summary()

        if plot is not None:
            staged = resources.enter_context(
                publishing(Path(plot), force=force, inputs=recording.inputs)
            )
        others = [number for number in range(recording.n_devices) if number != recording.device]
        others = others if check and selection.get("device") is None else []
        tally, inspection = _inspect(
            recording.rereadable() if others else recording, check, progress
        )
        summary = tally.summary()
        if check:
            findings = inspection.findings()
            for device in others:
                other = select(
                    recording.reader, {**selection, "device": device, "bands": None}
                ).rereadable()
                findings += _inspect(other, check, progress)[1].findings()
            summary |= {"damaged": any(each["damage"] for each in findings), "findings": findings}
        if plot is not None:
            from evtools.tasks import plotting

            if inspection.pixels is None:
                raise inspection.failure or holds_nothing(recording, "events to plot")
            plotting.plot(inspection, inspection.pixels.counts, staged, image_format)
        return summary


def _inspect(
    recording: Recording, forgiving: bool, progress: Progress
) -> tuple[_Tally, Inspection]:
    # Imported here, since it loads numba.
    from evtools.tasks.checking import Inspection

    inspection = Inspection(recording, forgiving)
    recording = inspection.recording
    tally = _Tally(recording)
    try:
        for band, packet in recording.packets(
            lambda done: progress(done, tally.events.count), merged=True
        ):
            tally.add(band, packet)
            if isinstance(packet, Events):
                inspection.add(packet)
    except (InputError, LimitError) as error:
        if not forgiving:
            raise
        inspection.failure, tally.is_whole = error, False
    return tally, inspection


class _Tally:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._bands = recording.named_bands
        self._counts: Counter[str] = Counter()
        self._trigger_kinds: Counter[str] = Counter()
        self._band_events: Counter[int] = Counter()
        self._labelled: set[int] = set()
        self._classes: Counter[str] = Counter()
        self._frames: dict[str, Any] = dict.fromkeys(
            ["first_frame_t_us", "frame_shape", "frame_dtype"]
        )
        self.events = _EventTotals()
        self.is_whole = True

    def add(self, band: Band | None, packet: Packet) -> None:
        self._counts[type(packet).__name__] += 1 if isinstance(packet, Frame) else len(packet)
        if isinstance(packet, Events):
            self.events.add(packet)
            if packet.band is not None:
                self._band_events.update(dict(enumerate(np.bincount(packet.band).tolist())))
            elif self._bands:
                self._band_events[(band or self._bands[0]).channel] += len(packet)
        elif isinstance(packet, Triggers):
            self._trigger_kinds.update(packet.count_by_kind())
        elif isinstance(packet, Boxes | Labelled):
            self._labelled.update(packet.t.tolist())
            if isinstance(packet, Boxes) and packet.class_name is not None:
                self._classes.update(filter(None, packet.class_name.ravel().tolist()))
        elif isinstance(packet, Frame) and self._counts["Frame"] == 1:
            self._frames["first_frame_t_us"] = packet.t
            self._frames["frame_shape"] = list(packet.pixels.shape)
            self._frames["frame_dtype"] = packet.pixels.dtype.name

    def summary(self) -> dict[str, Any]:
        recording, counts = self._recording, self._counts
        devices = recording.reader.devices
        size = recording.size if self.events.count and self.is_whole else recording.stated_size
        return {
            "path": printable(str(recording.path)),
            "format": recording.format,
            "bytes": recording.reader.source.n_bytes,
            "device": recording.device,
            "n_devices": recording.n_devices,
            "width": size and size[0],
            "height": size and size[1],
            "size_source": size and recording.size_source,
            **self.events.summary(),
            "bands": [
                asdict(band) | {"n_events": self._band_events[band.channel]} for band in self._bands
            ],
            "file_bands": [
                {"number": number, "device": device, **asdict(band), "has_events": has_events}
                for number, device, band, has_events in file_bands(devices)
            ]
            * recording.reader.may_hold(Events),
            "alignments": [
                {"device": number, "aligned_to": device.aligned_to}
                | {"rig": rig_fields(device.alignment.rig), **device.alignment.counts()}
                for number, device in enumerate(devices)
                if device.alignment
            ],
            "n_frames": counts["Frame"],
            **self._frames,
            "n_imu": counts["Imu"],
            "n_triggers": counts["Triggers"],
            "trigger_kinds": dict(self._trigger_kinds),
            "n_boxes": counts["Boxes"],
            "n_labelled": len(self._labelled),
            "box_classes": dict(self._classes.most_common()),
            "metadata": recording.metadata,
        }


class _EventTotals:
    def __init__(self) -> None:
        self.count = 0
        self._on = self._sum_x = self._sum_y = self._sum_t = self._x_max = self._y_max = 0
        self._first_us = self._last_us = 0

    def add(self, events: Events) -> None:
        first_us, last_us = int(events.t[0]), int(events.t[-1])
        self._first_us = min(self._first_us, first_us) if self.count else first_us
        self._last_us = max(self._last_us, last_us) if self.count else last_us
        self.count += len(events)
        self._on += int(np.count_nonzero(events.p > 0))
        self._x_max = max(self._x_max, int(events.x.max()))
        self._y_max = max(self._y_max, int(events.y.max()))
        self._sum_x += int(events.x.sum())
        self._sum_y += int(events.y.sum())
        # From the chunk's start, since a plain sum of Unix times overflows.
        self._sum_t += int((events.t - first_us).sum()) + first_us * len(events)

    def summary(self) -> dict[str, int | float | None]:
        duration_us = self._last_us - self._first_us
        measures = {
            "t_first_us": self._first_us,
            "t_last_us": self._last_us,
            "duration_us": duration_us,
            "events_per_second": self.count * 1e6 / duration_us if duration_us else None,
            "x_max": self._x_max,
            "y_max": self._y_max,
            "sum_x": self._sum_x,
            "sum_y": self._sum_y,
            "sum_t_rel_us": self._sum_t - self._first_us * self.count,
        }
        counts = {"n_events": self.count, "n_on": self._on, "n_off": self.count - self._on}
        return {**counts, **(measures if self.count else dict.fromkeys(measures))}
