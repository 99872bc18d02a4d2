"""AEDAT 4: decoding the packets that are wanted, a batch to a thread."""

import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.parallel import ordered_map
from evtools.core.reader import Device, Hints, Packet, Reader, Request, Surveyed
from evtools.core.samples import Frame
from evtools.core.source import Source
from evtools.formats.aedat4 import payloads
from evtools.formats.aedat4.container import Batch, Run, Walk
from evtools.formats.aedat4.header import Stream, read_header
from evtools.formats.aedat4.inflating import inflate, usual_bytes

_BATCH_BYTES = 2**21
# From this many bytes on, the kernels save more time than they take to load.
_KERNEL_BYTES = 2**28
_KERNEL_BYTES_BESIDE_NUMBA = 2**23


class _Decoded(NamedTuple):
    """What came of the start of a run, and the `rest` that there was no room for."""

    packets: Iterable[Packet | Surveyed]
    damaged: list[int]
    rest: Run | None = None


class Aedat4Reader(Reader):
    format = "aedat4"
    # A process that reads many short files repays the kernels as one long file does.
    _n_opened_bytes = 0

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        self._header = read_header(source)
        self._n_bytes, self._n_earlier_bytes = source.n_bytes, Aedat4Reader._n_opened_bytes
        Aedat4Reader._n_opened_bytes += self._n_bytes or 0
        self._streams = self._header.devices()
        if not self._streams:
            raise InputError("its header describes no stream of events, frames, IMU or triggers")
        self.devices = [_device(streams) for streams in self._streams]

    def unread(self) -> list[str]:
        return [
            f"stream {stream.id} ({stream.identifier})"
            for stream in self._header.streams
            if stream.kind is None
        ]

    def may_hold(self, kind: type) -> bool:
        return any(kind in streams for streams in self._streams)

    def packets(self, request: Request) -> Iterator[Packet | Surveyed]:
        streams = self._streams[request.device]
        wanted = {streams[kind].id: streams[kind] for kind in request.kinds if kind in streams}
        if not wanted:
            return

        def decode_batch(batch: Batch) -> tuple[list[_Decoded], list[str]]:
            return [self._decode(wanted[run.stream_id], run) for run in batch.runs], batch.damage

        batches = self._batches(request, list(wanted))
        for parts, damage in ordered_map(decode_batch, batches, request.threads):
            _report(sorted(position for part in parts for position in part.damaged), request)
            for packets, _, rest in parts:
                yield from packets
                while rest:
                    # What inflates unusually far is decoded here, so never on many threads at once.
                    packets, damaged, rest = self._decode(wanted[rest.stream_id], rest, alone=True)
                    _report(damaged, request)
                    yield from packets
            for words in damage:
                request.damage(words)

    def _batches(self, request: Request, wanted: list[int]) -> Iterator[Batch]:
        source = self.source
        is_damaged = False
        with source.open(request.last) as file:
            walk = Walk(file, source.is_file, self._header, wanted, self._is_long)
            for batch in walk.batches(_BATCH_BYTES):
                request.advance(source.fraction(file))
                is_damaged |= bool(batch.damage)
                if batch.runs or batch.damage:
                    yield batch
            # A wrapper checks its data at the very end, and a pipe's writer would fail.
            while not source.is_file and file.read(_BATCH_BYTES):
                pass
        if source.ended_early and not is_damaged:
            yield Batch([], ["is cut short inside its compressed data"])

    def _decode(self, stream: Stream, run: Run, alone: bool = False) -> _Decoded:
        compression = self._header.compression
        is_usual = stream.kind is Events and compression == "lz4" and not run.is_cut
        if is_usual and self._is_long(run.positions[0]):
            from evtools.formats.aedat4.kernels import whole_events

            if events := whole_events(run, usual_bytes(run)):
                return _Decoded([events], [])
        buffers = inflate(run, compression, at_least_one=alone)
        packets = payloads.decode(buffers, stream, run.is_cut)
        n_taken = len(buffers.sound)
        # The walk has already told of a cut.
        damaged = [] if run.is_cut else run.positions[:n_taken][~buffers.sound].tolist()
        return _Decoded(packets, damaged, run.after(n_taken) if n_taken < len(run.starts) else None)

    def _is_long(self, position: int) -> bool:
        threshold = _KERNEL_BYTES_BESIDE_NUMBA if "numba" in sys.modules else _KERNEL_BYTES
        return self._n_earlier_bytes + (self._n_bytes or position) >= threshold


def _report(damaged: list[int], request: Request) -> None:
    for position in damaged:
        request.damage(f"has a damaged packet at byte {position:,}, which is left out")


def _device(streams: dict[type, Stream]) -> Device:
    main = streams.get(Events) or streams.get(Frame) or next(iter(streams.values()))
    return Device(main.size, metadata={"source": main.camera} if main.camera else {})
