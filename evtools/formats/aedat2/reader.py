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
        imu = samples.ImuAssembler(self._header) if Imu in kinds else None
        frames = samples.FrameAssembler(self._layout.size)
        for stored in record_blocks(self.source, request, len(self._header.text), self._record):
            records = stored.astype(_RECORD, copy=False)
            n_events, span_us = events.survey(records, self._layout, request.device)
            has_others = kinds != {Events} and n_events < len(records)
            may_wrap = span_us >= CLOCK_RANGE_US // 2
            t = unwrap(records["t"] if may_wrap or has_others else records["t"][[0, -1]])
            if Events in kinds and n_events:
                found = events.decode(
                    records, n_events, self._layout, request.device, unwrap.wrapped_us
                )
                if may_wrap:
                    found.events.t[:] = t[self._is_event(records, request.device)]
                yield found.events if may_wrap else found
            if not has_others:
                continue
            others = np.flatnonzero(~self._is_event(records, request.device))
            addresses, t = records["address"][others].astype(np.uint32), t[others]
            if Triggers in kinds:
                yield samples.triggers(addresses, t, self._layout.fields)
            if imu:
                yield imu.push(addresses, t)
            if Frame in kinds:
                yield from frames.push(addresses, t)
        if frames.n_broken:
            request.damage(f"has {frames.n_broken:,} frames that lack pixels, which are left out")

    def _is_event(self, records: Array, device: int) -> Array:
        return records["address"] & self._layout.kind_mask == self._layout.event_kinds[device]
