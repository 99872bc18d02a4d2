"""The pipe between commands: an Arrow IPC stream of t, x, y and p. docs/pipes.md describes it."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from time import monotonic
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError
from evtools.core.events import Events
from evtools.core.reader import ALL_KINDS, Band, Device, Hints, Packet, Reader, Request, Surveyed
from evtools.core.samples import Frame
from evtools.core.source import Source, widen_pipe
from evtools.core.stdout import PRODUCER_FAILED
from evtools.core.track import Track
from evtools.formats.arrays import arrow
from evtools.formats.tables import stated_size

VERSION = 1
MAX_BATCH_BYTES = 2**30
_BATCH_EVENTS = 2**19
_BATCH_SECONDS = 0.1
_ARROW_END_BYTES = 8
_KEY = "evtools"
_TYPES = {"t": "<i8", "x": "<u2", "y": "<u2", "p": "i1"}
_KINDS = {kind.__name__: kind for kind in ALL_KINDS}
_TITLE = "an Arrow stream"


def write(file: BinaryIO, tracks: Sequence[Track]) -> None:
    (track,) = tracks
    description = {
        "version": VERSION,
        "size": track.size(),
        "bands": list(map(asdict, track.bands)),
        "stream_band": track.stream_band and asdict(track.stream_band),
        "frame_bands": list(map(asdict, track.frame_bands)),
        "metadata": dict(track.metadata),
        "kinds": [kind.__name__ for kind in track.kinds],
    }
    schema = arrow.schema_of(_TYPES, {_KEY: json.dumps(description)})
    nothing = arrow.to_batch(Events.empty().columns(), schema)
    widen_pipe(file)
    # Not closed after an error, since closing writes Arrow's own mark of a whole stream.
    writer = pa.ipc.new_stream(file, schema)
    for band, packet in _coalesced(track.packets()):
        if isinstance(packet, Events):
            label = {_KEY: json.dumps({"band": band.channel})} if band else None
            writer.write_batch(arrow.to_batch(packet.columns(), schema), label)
        else:
            writer.write_batch(nothing, {_KEY: json.dumps(_encode(packet))})
    writer.write_batch(nothing, {_KEY: json.dumps({"end": True})})
    writer.close()


def _coalesced(
    packets: Iterator[tuple[Band | None, Packet]],
) -> Iterator[tuple[Band | None, Packet]]:
    """Every command after this one pays by the batch. A slow source is still passed on promptly."""
    held: list[Events] = []
    held_band, sent = None, monotonic()
    for band, packet in packets:
        if not isinstance(packet, Events):
            yield band, packet
            continue
        if held and band != held_band:
            yield held_band, Events.concatenate(held)
            held = []
        held.append(packet)
        held_band = band
        if sum(map(len, held)) >= _BATCH_EVENTS or monotonic() - sent > _BATCH_SECONDS:
            yield band, Events.concatenate(held)
            held, sent = [], monotonic()
    if held:
        yield held_band, Events.concatenate(held)


def _encode(packet: Packet) -> dict[str, Any]:
    fields = vars(packet) if isinstance(packet, Frame) else packet.columns()
    arrays = {name: np.asarray(value) for name, value in fields.items()}
    return {"kind": type(packet).__name__, "fields": {n: _spell(a) for n, a in arrays.items()}}


def _spell(array: Array) -> list[Any]:
    plain = np.array(array.tolist(), "U") if array.dtype.hasobject else array
    return [plain.dtype.str, plain.shape, base64.b64encode(plain.tobytes()).decode()]


def _decode(kind: Any, fields: Mapping[str, list[Any]]) -> Packet:
    arrays = {
        name: np.frombuffer(bytearray(base64.b64decode(data)), np.dtype(dtype)).reshape(shape)
        for name, (dtype, shape, data) in fields.items()
    }
    t = arrays.pop("t").astype(np.int64, casting="safe")
    if kind is Frame:
        return Frame(int(t), np.atleast_3d(arrays["pixels"]), int(arrays["exposure_us"]))
    if any(len(column) != len(t) for column in arrays.values()):
        raise ValueError("columns differ in length")
    return kind(t=t, **arrays)


class _Bounded:
    """Gives Arrow its blocks, and refuses the huge ones that a damaged length asks for."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._block = np.empty(0, np.uint8)

    def read(self, n_bytes: int) -> memoryview:
        if n_bytes > MAX_BATCH_BYTES:
            raise LimitError(f"a batch claims {n_bytes:,} bytes; the limit is {MAX_BATCH_BYTES:,}")
        self._block = np.empty(n_bytes, np.uint8)
        return self._block.data[: self._file.readinto(self._block)]  # type: ignore[attr-defined]

    def writable(self, column: Array) -> Array:
        """The same memory as a column of the last batch, which Arrow lends only as read-only."""
        start = column.ctypes.data - self._block.ctypes.data
        if not 0 <= start <= len(self._block) - column.nbytes:
            return column
        return self._block[start : start + column.nbytes].view(column.dtype)


class ArrowReader(Reader):
    """Also reads other programs' streams, as plain tables."""

    format = "arrow"

    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        with arrow.parsing(_TITLE):
            with source.open() as file:
                schema = pa.ipc.open_stream(_Bounded(file)).schema
            facts = arrow.facts_of(schema)
            self._is_ours = _KEY in facts
            self._kinds = {Events.__name__}
            if self._is_ours:
                self.devices = [self._describe(json.loads(facts[_KEY]))]
                hints = Hints(time_unit="us")
            else:
                self.devices = [Device(stated_size(facts))]
            sample = (batch for batch, _, _ in self._batches(Request(0, (Events,))))
            self._layout = arrow.layout_of(schema, sample, hints)

    def may_hold(self, kind: type) -> bool:
        return kind.__name__ in self._kinds

    def packets(self, request: Request) -> Iterator[Packet | Surveyed]:
        if not any(map(self.may_hold, request.kinds)):
            return
        channel = request.band and request.band.channel
        with arrow.parsing(_TITLE):
            for batch, label, blocks in self._batches(request):
                if "kind" in label:
                    if _KINDS[label["kind"]] in request.kinds:
                        yield _decode(_KINDS[label["kind"]], label["fields"])
                elif Events in request.kinds and label.get("band") == channel:
                    columns = [
                        blocks.writable(arrow.to_numpy(batch, n)) for n in self._layout.order
                    ]
                    yield self._layout.convert(columns.copy)[0]

    def _describe(self, description: Mapping[str, Any]) -> Device:
        if description["version"] > VERSION:
            raise InputError("comes from a later evtools. Upgrade this one to read it")
        self._kinds |= set(description["kinds"])
        size, stream_band = description["size"], description.get("stream_band")
        return Device(
            size and (int(size[0]), int(size[1])),
            tuple(Band(**band) for band in description["bands"]),
            {str(key): str(value) for key, value in dict(description["metadata"]).items()},
            Band(**stream_band) if stream_band else None,
            tuple(Band(**band) for band in description.get("frame_bands", ())),
        )

    def _batches(
        self, request: Request
    ) -> Iterator[tuple[pa.RecordBatch, dict[str, Any], _Bounded]]:
        with self.source.open(request.last) as file:
            stream = pa.ipc.open_stream(blocks := _Bounded(file))
            # A stream that ends between two batches looks whole to Arrow.
            with suppress(StopIteration, *([OSError, pa.ArrowInvalid] if self._is_ours else [])):
                while True:
                    batch, extra = stream.read_next_batch_with_custom_metadata()
                    batch.validate()
                    label = dict(json.loads(extra[_KEY])) if extra and _KEY in extra else {}
                    if "end" in label:
                        if len(file.read(_ARROW_END_BYTES + 1)) > _ARROW_END_BYTES:
                            raise InputError("goes on after its end. Send one recording at a time")
                        return
                    request.advance(self.source.fraction(file))
                    yield batch, label, blocks
        if self._is_ours:
            raise InputError(PRODUCER_FAILED)
