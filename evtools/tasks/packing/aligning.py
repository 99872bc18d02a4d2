"""Putting one device on the first one's clock and pixel grid."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from evtools.core.errors import InputError, reading
from evtools.core.events import Events
from evtools.core.reader import Band, Packet
from evtools.core.recording import Recording
from evtools.core.rig import Alignment, Rig
from evtools.core.samples import Boxes, Frame
from evtools.core.track import Track
from evtools.core.units import format_seconds
from evtools.formats.rig import read_rig
from evtools.ops.geometry import move_boxes
from evtools.ops.warp import Warp
from evtools.tasks.packing.rigs import AnyRig, camera_of, fitted, sized, title


class Aligner:
    """`ref` and `other` are the recordings to write, both cut to `ref`'s time range."""

    def __init__(self, given: AnyRig, ref: Recording, other: Recording, same_clocks: bool) -> None:
        rig = given if isinstance(given, Rig) else read_rig(given)
        self._name = Path("the rig" if isinstance(given, Rig) else given)
        self.ref, other = sized(ref, rig.ref), sized(other, rig.other)
        cameras = camera_of(self.ref), camera_of(other)
        with reading(self._name):
            if (earlier := other.camera.alignment) and _maps_alike(earlier.rig, rig):
                raise InputError(f"has already been applied to {title(other)}. Leave it out")
            self._rig = fitted(rig, *cameras, same_clocks)
            self._warp = Warp(self._rig.homography, cameras[1].size, cameras[0].size)
            if not self._warp.back.lands.any() and not self._warp.forth.lands.any():
                raise InputError(
                    f"puts all of {title(other)} outside the sensor of {title(ref)}. Its "
                    "homography must map the pixels of the second to those of the first"
                )
        self._t0 = (rig.other or cameras[1]).first_us
        self._check_overlap(other, cameras[0].first_us, cameras[1].first_us)
        start_us, end_us = (self._rig.other_time(t, self._t0) for t in (ref.start_us, ref.end_us))
        self.other = replace(other, start_us=start_us, end_us=end_us)
        self.alignment = Alignment(self._rig)

    def _check_overlap(self, other: Recording, ref_first_us: int, other_first_us: int) -> None:
        begins_us = int(self._rig.ref_time(other_first_us, self._t0))
        if begins_us > ref_first_us:
            early, until_us = self.ref, begins_us
        else:
            early, until_us = other, self._rig.other_time(ref_first_us, self._t0)
        if not early.whole().reaches(until_us):
            raise InputError(
                f"{self._name}: leaves no time in common. {title(self.ref)} begins at "
                f"{format_seconds(ref_first_us)}, and by this rig {title(other)} begins at "
                f"{format_seconds(begins_us)}. time_offset_us is added to the times of the second; "
                "`evtools align` measures it"
            )

    def watching(self, ref: Track) -> Track:
        """REF's track as it is, counting the events that the other device cannot see."""

        def packets() -> Iterator[tuple[Band | None, Packet]]:
            for band, packet in ref.packets():
                if isinstance(packet, Events):
                    self.alignment.n_ref_events_unseen += self._warp.back.count_lost(packet)
                yield band, packet

        return replace(ref, packets=packets)

    def aligned(self, other: Track) -> Track:
        return replace(
            other,
            packets=partial(self._packets, other),
            size=lambda: self._warp.size,
            aligned_to=0,
            alignment=self.alignment,
        )

    def _packets(self, track: Track) -> Iterator[tuple[Band | None, Packet]]:
        for band, packet in track.packets():
            with reading(track.source):
                moved = self._moved(packet)
            if moved:
                t = self._rig.ref_time(moved.t, self._t0)
                yield band, _at(moved, t)

    def _moved(self, packet: Packet) -> Packet:
        if isinstance(packet, Events):
            events = self._warp.events(packet)
            self.alignment.n_events_dropped += len(packet) - len(events)
            return events
        if isinstance(packet, Boxes):
            boxes = move_boxes(packet, [self._warp])
            self.alignment.n_boxes_dropped += len(packet) - len(boxes)
            return boxes
        if not isinstance(packet, Frame):
            return packet
        (height, width, _), sensor = packet.pixels.shape, self._warp.before
        if (width, height) != sensor:
            raise InputError(
                f"its frames are {width}x{height} and its sensor is {sensor[0]}x{sensor[1]}, so "
                "one rig cannot fit both. Give the sensor's true --size, or convert it to a "
                "format without frames, such as .npz"
            )
        return replace(packet, pixels=self._warp.pixels(packet.pixels))


def _maps_alike(first: Rig, second: Rig) -> bool:
    """Two rigs that change nothing do not count."""
    mappings = [
        (np.asarray(rig.homography).tolist(), rig.time_offset_us, rig.clock_drift_ppm)
        for rig in (first, second, Rig(np.eye(3)))
    ]
    return mappings[0] == mappings[1] != mappings[2]


def _at(packet: Packet, t: Any) -> Packet:
    if isinstance(packet, Frame):
        return replace(packet, t=int(t))
    return packet.unchecked(**packet.columns() | {"t": t})
