"""ROS 1 bags, version 2.0. A record is a header of `name=value` fields, then its data."""

import struct
from typing import BinaryIO

from evtools.core.errors import InputError
from evtools.formats.ros.chunked import Chunk, ChunkedStorage
from evtools.formats.ros.storage import Batch, Topic

MAGIC = b"#ROSBAG V2.0\n"

_MESSAGE, _BAG_HEADER, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([n]) for n in range(2, 8))
_LENGTH = struct.Struct("<I")
# Recorders end a message's header with its time, so what comes before names its connection.
_USUAL_MESSAGE = struct.Struct("<34s8xI")
_TIME_FIELD = b"\x0d\0\0\0time="


class BagStorage(ChunkedStorage):
    first_record = len(MAGIC)

    def _read_index(self, file: BinaryIO) -> None:
        file.seek(self.first_record)
        header, _ = self._read_header(file)
        if header.get(b"encryptor"):
            raise InputError("is encrypted. Decrypt it with `rosbag decrypt`")
        (position,) = struct.unpack("<Q", header[b"index_pos"])
        if not 0 < position <= self._n_bytes:
            raise EOFError
        file.seek(position)
        for _ in range(_number(header[b"conn_count"])):
            fields, n_bytes = self._read_header(file)
            self._connect(fields, self._take_all(file, n_bytes))
        n_chunks = _number(header[b"chunk_count"])
        shared: dict[frozenset[Topic], frozenset[Topic]] = {}
        for _ in range(n_chunks):
            fields, n_bytes = self._read_header(file)
            counts = struct.iter_unpack("<II", self._take_all(file, n_bytes))
            topics = frozenset(self._channels[channel] for channel, _ in counts)
            (position,) = struct.unpack("<Q", fields[b"chunk_pos"])
            self._index[position] = shared.setdefault(topics, topics)
        if len(self._index) != n_chunks or file.read(1):
            raise struct.error("the index and its count disagree")
        self.topics = frozenset().union(*shared)

    def _read_header(self, file: BinaryIO) -> tuple[dict[bytes, bytes], int]:
        """A record's fields, and the length of the data that follows."""
        header = self._take_all(file, _number(self._take_all(file, 4)) + 4)
        return _fields(header[:-4]), _number(header[-4:])

    def _read_record(self, file: BinaryIO) -> Chunk | None:
        position = file.tell()
        fields, n_bytes = self._read_header(file)
        if fields[b"op"] in (_BAG_HEADER, _INDEX, _CHUNK_INFO):
            self._skip(file, n_bytes)
            return None
        if fields[b"op"] != _CHUNK:
            n_bytes += file.tell() - file.seek(position)
            return Chunk(position, self._take_all(file, n_bytes), n_bytes)
        compression = fields[b"compression"].decode(errors="replace").removeprefix("none")
        # A chunk states its lengths only once it is closed. Plain records just follow it.
        if compression and not n_bytes:
            return Chunk(position, self._take(file, self._n_bytes), None, compression)
        data = self._take(file, n_bytes)
        size = _number(fields[b"size"])
        if not compression and size != n_bytes:
            raise struct.error("a chunk's two lengths disagree")
        return Chunk(position, data, size if len(data) == n_bytes else None, compression)

    def _split(self, records: bytes, batch: Batch) -> None:
        view, end, stop = memoryview(records), len(records), 0
        unpack, usual_bytes = _USUAL_MESSAGE.unpack_from, _USUAL_MESSAGE.size
        lists: dict[bytes, list[memoryview]] = {}
        while stop < end:
            opening, n_bytes = unpack(records, stop)
            start = stop + usual_bytes
            if (messages := lists.get(opening)) is None:
                topic, true_start, n_bytes = self._parse_record(records, stop)
                messages = batch[topic] if topic else []
                if topic and true_start == start and opening.endswith(_TIME_FIELD):
                    lists[opening] = messages
                start = true_start
            stop = start + n_bytes
            if stop > end:
                raise struct.error("a record runs past its chunk")
            messages.append(view[start:stop])

    def _parse_record(self, records: bytes, position: int) -> tuple[Topic | None, int, int]:
        """The topic, if the record is a message, and the start and length of its data."""
        start = position + _LENGTH.unpack_from(records, position)[0] + 8
        (n_bytes,) = _LENGTH.unpack_from(records, start - 4)
        fields = _fields(records[position + 4 : start - 4])
        if fields[b"op"] == _CONNECTION:
            self._connect(fields, records[start : start + n_bytes])
            return None, start, n_bytes
        if fields[b"op"] != _MESSAGE:
            raise KeyError(fields[b"op"])
        return self._channels[_number(fields[b"conn"])], start, n_bytes

    def _connect(self, fields: dict[bytes, bytes], data: bytes) -> None:
        details = _fields(data)
        topic = Topic.of(fields[b"topic"], details[b"type"], b"ros1", details[b"md5sum"])
        self._define(_number(fields[b"conn"]), topic)


def _number(data: bytes) -> int:
    return _LENGTH.unpack(data)[0]


def _fields(header: bytes) -> dict[bytes, bytes]:
    fields = {}
    stop = 0
    while stop < len(header):
        start = stop + 4
        stop = start + _LENGTH.unpack_from(header, stop)[0]
        name, equals, value = header[start:stop].partition(b"=")
        if stop > len(header) or not equals:
            raise struct.error("a record's header makes no sense")
        fields[name] = value
    return fields
