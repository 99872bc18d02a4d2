"""AEDAT 3: packets of one type from one source, and each source is a device."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from evtools.core.errors import InputError, LimitError
from evtools.core.events import Events
from evtools.core.limits import Size, check_size
from evtools.core.reader import Device, Hints, Packet, Reader, Request, Surveyed
from evtools.core.samples import Frame, Imu, Triggers
from evtools.core.source import Source
from evtools.formats.aedat3 import samples
from evtools.formats.aedat3.packets import (
    FRAME,
    IMU6,
    IMU9,
    POLARITY,
    SPECIAL,
    polarity_events,
    walk,
)
from evtools.formats.aedat_header import chip_size, read_header

MAX_SOURCES = 256


class Aedat3Reader(Reader):
    format = "aedat3"
    clock_range_us = 2**31

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        header = read_header(source, 4)
        self._offset = len(header.text)
        self._flipped = header.text.startswith(b"#!AER-DAT3.0")
        if header.is_cut or not (self._flipped or b"\n#!END-HEADER" in header.text):
            raise InputError(f"the header is damaged or cut short after byte {self._offset:,}")
        if (encoding := header.field(b"Format:") or "RAW") != "RAW":
            raise InputError(
                f"is compressed as {encoding[:80]!r}, and evtools reads only the format RAW. "
                "Play it through cAER into a file output with no compression"
            )
        lines = re.findall(
            r"\n#Source (\d{1,5}): *([^\r\n]*)", header.text.decode(errors="replace")
        )
        names = {int(number): name.strip() for number, name in lines}
        if len(names) > MAX_SOURCES:
            raise LimitError(f"names {len(names):,} sources, and the limit is {MAX_SOURCES}")
        if len(names) < 2:
            # A lone source is the one that the packets come from, whatever its number.
            names = {int.from_bytes(header.following[2:], "little"): "".join(names.values())}
        self._source_ids = list(names)
        self.devices = [
            Device(_size(name), metadata={"source": name} if name else {})
            for name in names.values()
        ]
        self._given_size = hints.size

    def unread(self) -> list[str]:
        types: set[int] = set()
        # Damage is for the pass that reads up to it to report.
        with suppress(InputError):
            for _, runs in walk(self.source, Request(0, ()), self._offset):
                types.update(runs["type"][runs["type"] > IMU9].tolist())
        return [f"packets of type {code}" for code in sorted(types)]

    def packets(self, request: Request) -> Iterator[Packet | Surveyed]:
        size = self.devices[request.device].size or self._given_size
        if self._flipped and not size:
            raise InputError(
                "is AEDAT 3.0, which counts y from the bottom, and its sensor's height is "
                "unknown. Give it with --size WxH"
            )
        flipped_height = check_size(size)[1] if self._flipped and size else 0
        triggers = samples.TriggerDecoder()
        n_blank = n_strays = 0
        for data, runs in walk(self.source, request, self._offset):
            types = np.where(runs["source"] == self._source_ids[request.device], runs["type"], -1)
            if (types < 0).any():
                is_stray = ~np.isin(runs["source"], self._source_ids) & (runs["type"] <= IMU9)
                n_strays += runs["n"][is_stray].sum()
            event_runs = runs[types == POLARITY]
            if Events in request.kinds and len(event_runs):
                events, n_zeros = polarity_events(data, event_runs, flipped_height)
                n_blank += n_zeros
                yield events
            if Triggers in request.kinds:
                yield triggers(data, runs[types == SPECIAL], event_runs)
            if Imu in request.kinds:
                yield samples.imu(data, runs[(types == IMU6) | (types == IMU9)])
            if Frame in request.kinds:
                yield from samples.frames(data, runs[types == FRAME], size, self._flipped)
        if n_blank:
            request.damage(f"has zero bytes in place of {n_blank:,} events, which are left out")
        if n_strays:
            request.damage(
                f"has {n_strays:,} records from sources that its header does not name, "
                "which are left out"
            )


def _size(name: str) -> Size | None:
    """From a chip's name, or from the description that cAER gives a source that is no camera."""
    stated = re.search(r"dvsSizeX=([1-9]\d{0,4}),dvsSizeY=([1-9]\d{0,4})", name)
    return (int(stated[1]), int(stated[2])) if stated else chip_size(name)
