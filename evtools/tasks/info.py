"""`info`: what a recording holds, from one pass over it."""

from collections import Counter
from dataclasses import asdict
from typing import Any, Unpack

import numpy as np

from evtools.core.events import Events
from evtools.core.progress import Progress, silent
from evtools.core.recording import printable
from evtools.core.samples import Frame, Triggers
from evtools.tasks.opening import AnyPath, Selection, open_recording


def info(
    source: AnyPath, *, progress: Progress = silent, **selection: Unpack[Selection]
) -> dict[str, Any]:
    """A summary that `json.dumps` accepts. docs/commands.md lists its keys."""
    events = _EventTotals()
    counts: Counter[str] = Counter()
    trigger_kinds: Counter[str] = Counter()
    band_events: Counter[object] = Counter()
    frames: dict[str, Any] = dict.fromkeys(["first_frame_t_us", "frame_shape", "frame_dtype"])
    with open_recording(source, **selection) as recording:
        for band, packet in recording.packets(lambda done: progress(done, events.count)):
            counts[type(packet).__name__] += 1 if isinstance(packet, Frame) else len(packet)
            if isinstance(packet, Events):
                events.add(packet)
                band_events[band] += len(packet)
            elif isinstance(packet, Triggers):
                trigger_kinds.update(packet.count_by_kind())
            elif isinstance(packet, Frame) and counts["Frame"] == 1:
                frames["first_frame_t_us"] = packet.t
                frames["frame_shape"] = list(packet.pixels.shape)
                frames["frame_dtype"] = packet.pixels.dtype.name
        size = recording.size if events.count else recording.stated_size
        return {
            "path": printable(str(recording.path)),
            "format": recording.format,
            "bytes": recording.path.stat().st_size,
            "device": recording.device,
            "n_devices": recording.n_devices,
            "width": size and size[0],
            "height": size and size[1],
            "size_source": size and recording.size_source,
            **events.summary(),
            "bands": [asdict(band) | {"n_events": band_events[band]} for band in recording.bands],
            "n_frames": counts["Frame"],
            **frames,
            "n_imu": counts["Imu"],
            "n_triggers": counts["Triggers"],
            "trigger_kinds": dict(trigger_kinds),
            "n_boxes": counts["Boxes"],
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
