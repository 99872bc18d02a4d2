"""AEDAT 4: walking the packets, and decoding those that are wanted on threads."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.parallel import batches, ordered_map
from evtools.core.reader import Device, Hints, Packet, Reader, Request
from evtools.core.samples import Frame
from evtools.core.source import Source
from evtools.formats.aedat4 import payloads
from evtools.formats.aedat4.flatbuffer import Table
from evtools.formats.aedat4.header import Stream, read_header

_PACKET_HEADER = struct.Struct("<iI")
_BATCH_BYTES = 2**20


class _Stored(NamedTuple):
    stream: Stream
    position: int
    payload: bytes


class Aedat4Reader(Reader):
    format = "aedat4"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        self._header = read_header(source)
        self._streams = self._header.devices()
        if not self._streams:
            raise InputError("has no stream of events, frames, IMU samples or triggers")
        self.devices = [_device(streams) for streams in self._streams]

    def unread(self) -> list[str]:
        return [
            f"stream {stream.id} ({stream.identifier})"
            for stream in self._header.streams
            if stream.kind is None
        ]

    def packets(self, request: Request) -> Iterator[Packet]:
        stored = self._stored_packets(request)
        jobs = batches(stored, lambda packet: len(packet.payload) + 256, _BATCH_BYTES)
        for decoded in ordered_map(self._decode, jobs, request.threads):
            yield from decoded

    def _stored_packets(self, request: Request) -> Iterator[_Stored]:
        streams = self._streams[request.device]
        wanted = {streams[kind].id: streams[kind] for kind in request.kinds if kind in streams}
        if not wanted:
            return
        known_ids = {stream.id for stream in self._header.streams}
        with self.source.open_seekable() as file:
            file_bytes = file.seek(0, os.SEEK_END)
            end = self._header.packets_end or file_bytes
            position = self._header.packets_start
            while position + _PACKET_HEADER.size <= min(end, file_bytes):
                file.seek(position)
                stream_id, length = _PACKET_HEADER.unpack(file.read(_PACKET_HEADER.size))
                following = position + _PACKET_HEADER.size + length
                overruns = self._header.packets_end and following > end
                if stream_id not in known_ids or overruns or length > payloads.MAX_PACKET_BYTES:
                    raise _damaged(position, "its header makes no sense")
                if following > file_bytes:
                    break
                if stream_id in wanted:
                    request.advance(following / min(end, file_bytes))
                    yield _Stored(wanted[stream_id], position, file.read(length))
                position = following
        if position != end:
            request.damage(f"is cut short after its last whole packet, at byte {position:,}")

    def _decode(self, batch: list[_Stored]) -> list[Packet]:
        tables: dict[Stream, list[Table]] = defaultdict(list)
        for stream, position, payload in batch:
            try:
                table = payloads.open_payload(payload, self._header.compression, stream)
            except payloads.DAMAGE as error:
                raise _damaged(position, str(error)) from error
            tables[stream].append(table)
        try:
            return [each for stream in tables for each in payloads.decode(tables[stream], stream)]
        except payloads.DAMAGE as error:
            raise _damaged(batch[0].position, str(error)) from error


def _device(streams: dict[type, Stream]) -> Device:
    main = streams.get(Events) or streams.get(Frame) or next(iter(streams.values()))
    return Device(main.size, metadata={"source": main.camera} if main.camera else {})


def _damaged(position: int, cause: str) -> InputError:
    return InputError(
        f"a packet at or soon after byte {position:,} is damaged ({cause}). "
        f"A copy of the first {position:,} bytes reads up to there"
    )
