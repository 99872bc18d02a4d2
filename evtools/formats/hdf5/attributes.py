"""Reading attributes, without the damage that makes the HDF5 library hang or crash."""

import os
import re
import struct
from collections.abc import Iterator
from typing import Any

import h5py

from evtools.core.errors import InputError
from evtools.core.source import Source
from evtools.formats.hdf5.base import text_of

# Nothing lists the heaps. Writers set their attributes first or last, so the ends are searched.
_SEARCHED_BYTES = 2**17
_MAX_TEXT_BYTES = 2**24
_DAMAGED = "has damaged attributes. Copy or write it again"
_HEAP = re.compile(rb"GCOL\x01\0\0\0(.{8})", re.DOTALL)
_OBJECT = struct.Struct("<H6xQ")


def plain_attributes(holder: h5py.HLObject) -> dict[str, Any]:
    """The texts and numbers. Damage can turn a text into a type that the library crashes on."""
    plain = h5py.h5t.STRING, h5py.h5t.INTEGER, h5py.h5t.FLOAT
    found = holder.attrs
    names = [name for name in found if found.get_id(name).get_type().get_class() in plain]
    return {text_of(name): found[name] for name in names}


def text_attributes(holder: h5py.HLObject) -> dict[str, str]:
    return {name: text_of(value) for name, value in plain_attributes(holder).items()}


def check_heaps(source: Source, file: h5py.File) -> None:
    """Texts lie in heaps. The library loops for ever on an object of length 0 in one, and
    allocates whatever length an attribute claims for its object."""
    if file.id.get_create_plist().get_sizes() != (8, 8):
        return
    with source.open_seekable() as stored:
        head = stored.read(_SEARCHED_BYTES)
        tail_start = stored.seek(max(stored.seek(0, os.SEEK_END) - _SEARCHED_BYTES, 0))
        tail = stored.read()
    both = head + tail
    for start, data in (0, head), (tail_start, tail):
        for heap in _HEAP.finditer(data):
            numbers = set(_object_numbers(data, heap))
            address = re.escape(struct.pack("<Q", start + heap.start()))
            # An attribute holds its text's length, the heap's address and the object's number.
            for found in re.finditer(address + b"(....)", both, re.DOTALL):
                length = int.from_bytes(both[found.start() - 4 : found.start()], "little")
                if length > _MAX_TEXT_BYTES and int.from_bytes(found[1], "little") in numbers:
                    raise InputError(_DAMAGED)


def _object_numbers(data: bytes, heap: re.Match[bytes]) -> Iterator[int]:
    position, stop = heap.end(), heap.start() + int.from_bytes(heap[1], "little")
    while position + _OBJECT.size <= min(stop, len(data)):
        number, n_bytes = _OBJECT.unpack_from(data, position)
        # Object 0 is the free space, and counts its own header.
        step = _OBJECT.size + n_bytes + -n_bytes % 8 if number else n_bytes
        if not 0 < step <= stop - position:
            raise InputError(_DAMAGED)
        if number and n_bytes <= _MAX_TEXT_BYTES:
            yield number
        position += step
