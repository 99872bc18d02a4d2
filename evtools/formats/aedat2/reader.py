"""AEDAT 2.0 and 1.0: an address and a 32-bit time per record, whatever the record holds."""

from collections.abc import Iterator

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.reader import Device, Hints, Packet, Reader, Request, Surveyed
from evtools.core.samples import Frame, Imu, Triggers
from evtools.core.source import Source
from evtools.formats.aedat2 import events, layout, samples
from evtools.formats.aedat_header import read_header
from evtools.formats.blocks import record_blocks
from evtools.formats.clock import CLOCK_RANGE_US, Unwrapper

_RECORD = np.dtype([("address", ">u4"), ("t", ">u4")])
_RECORD_OF_VERSION_1 = np.dtype([("address", ">u2"), ("t", ">u4")])
# Enough records to tell the layout of a file that names no chip.
_SAMPLED_BYTES = 2**15


class Aedat2Reader(Reader):
    format = "aedat2"
    clock_range_us = CLOCK_RANGE_US

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        self._header = header = read_header(source, _SAMPLED_BYTES)
        self._record = _RECORD_OF_VERSION_1 if header.text.startswith(b"#!AER-DAT1") else _RECORD
        in_preferences = header.text.rfind(b"\n#End of Pref") < header.text.find(b"#Start of Pref")
        if header.following and (in_preferences or not header.text):
            raise InputError(f"the header is damaged after byte {len(header.text):,}")
        # The chip is named by its Java class.
        chip = "" if header.is_cut else (header.field(b"AEChip:") or "").rpartition(".")[2]
        first = np.frombuffer(
            header.following, self._record, len(header.following) // self._record.itemsize
        )
        if chip:
            self._layout = layout.of_chip(chip)
        else:
            self._layout = layout.of_addresses(first["address"].astype("u4"), header, hints.size)
        size = self._layout.size if chip or len(first) else None
        metadata = {"chip": chip} if chip else {}
        self.devices = [Device(size, (), metadata) for _ in self._layout.event_kinds]

    def may_hold(self, kind: type) -> bool:
        if self._layout.fields is layout.DAVIS:
            return kind in (Events, Triggers, Imu, Frame)
        return kind is Events or (kind is Triggers and len(self.devices) == 1)

    def unread(self) -> list[str]:
        return ["the labels that tell noise events from signal"] * layout.labels_noise(self._header)

    def packets(self, request: Request) -> Iterator[Packet | Surveyed]:
        kinds = {kind for kind in request.kinds if self.may_hold(kind)}
        if not kinds:
            return
        if self._header.is_cut:
            request.damage("is cut short inside its header")
        unwrap = Unwrapper(self.max_disorder_us)
        event_kind = self._layout.event_kinds[request.device]
        imu = samples.ImuAssembler(self._header) if Imu in kinds else None
        frames = samples.FrameAssembler(self._layout.size)
        for words in self._words(request):
            addresses, stored = words.view(">u4").reshape(-1, 2).T
            found, may_wrap = events.decode(words, self._layout, request.device, unwrap)
            if not may_wrap and (kinds == {Events} or len(found.events) == len(stored)):
                unwrap.stored_us = int(stored[-1])
                yield found
                continue
            t = unwrap(stored)
            is_event = addresses & self._layout.kind_mask == event_kind
            if may_wrap:
                found.events.t[:] = t[is_event]
            yield found.events if may_wrap else found
            addresses, t = addresses[~is_event].astype(np.uint32), t[~is_event]
            if Triggers in kinds:
                yield samples.triggers(addresses, t, self._layout.fields)
            if imu:
                yield imu.push(addresses, t)
            if Frame in kinds:
                yield from frames.push(addresses, t)
        if frames.n_broken:
            request.damage(f"has {frames.n_broken:,} frames that lack pixels, which are left out")

    def _words(self, request: Request) -> Iterator[Array]:
        """Blocks of records as pairs of 32-bit words, with their bytes still in stored order."""
        plain = np.dtype((np.void, self._record.itemsize))
        for records in record_blocks(self.source, request, len(self._header.text), plain):
            if self._record is not _RECORD:
                records = records.view(self._record).astype(_RECORD)
            yield records.view("<u4")
