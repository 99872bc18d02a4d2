"""The `% key value` header that RAW and DAT files share, and the words after it."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError, note

MAX_HEADER_BYTES = 2**17
# Small enough that a block and its events stay in the processor's cache.
BLOCK_BYTES = 2**19
# A zero word is a valid event, but no camera repeats one this often.
_MIN_ZERO_TAIL_BYTES = 512

# Event data can open with "% " too, so a header line must also be text.
_LINE = re.compile(rb"% ([^\x00-\x08\x0a-\x1f]*)\r?(?:\n|\Z)")


@dataclass(frozen=True)
class Header:
    """`fields` has lower-case keys. `following` is the two bytes after the header."""

    fields: dict[str, str]
    length: int
    following: bytes

    @property
    def is_dat(self) -> bool:
        if self.following[1:] != b"\x08":
            return False
        # A DAT file exported from a RAW file may repeat that camera's fields.
        return "version" in self.fields or not self.is_raw_like

    @property
    def is_raw_like(self) -> bool:
        return any(key in self.fields for key in ("format", "evt", "system_id"))

    def integer(self, key: str) -> int | None:
        return parse_integer(key, self.fields[key]) if key in self.fields else None


def parse_integer(key: str, text: str) -> int:
    if not re.fullmatch(r"\d{1,18}", text.strip()):
        raise InputError(f"the header is damaged: its {key} is {text!r}, not a number")
    return int(text)


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        head = file.read(MAX_HEADER_BYTES)
    fields: dict[str, str] = {}
    length = 0
    while line := _LINE.match(head, length):
        length = line.end()
        key, *value = line[1].decode(errors="replace").split(maxsplit=1) or [""]
        if key.lower() == "end" and not value:
            break
        fields[key.lower()] = "".join(value).strip()
    if length == MAX_HEADER_BYTES:
        raise LimitError(f"the header is longer than the limit of {MAX_HEADER_BYTES:,} bytes")
    return Header(fields, length, head[length : length + 2])


def word_blocks(
    path: Path, offset: int, word_type: str, advance: Callable[[float], None]
) -> Iterator[Array]:
    """The file's whole words from `offset` on."""
    word_bytes = np.dtype(word_type).itemsize
    with path.open("rb") as file:
        file_bytes = os.fstat(file.fileno()).st_size
        end = _end_of_data(file, offset, file_bytes)
        # The last real word may itself end in zero bytes.
        end += (offset - end) % word_bytes
        n_zeros = file_bytes - end if file_bytes - end >= _MIN_ZERO_TAIL_BYTES else 0
        end = file_bytes - n_zeros
        file.seek(offset)
        while offset < end:
            block = np.empty(min(BLOCK_BYTES, end - offset), np.uint8)
            n_bytes = file.readinto(block.data)
            offset += len(block)
            advance(offset / end)
            yield block[: n_bytes - n_bytes % word_bytes].view(word_type)
            if n_bytes % word_bytes or n_bytes < len(block):
                note(f"{path} is cut short inside its last word; every whole event was read")
                return
    if n_zeros:
        note(f"{path} ends in {n_zeros:,} zero bytes, as after a crash; they are not events")


def _end_of_data(file: BinaryIO, start: int, end: int) -> int:
    """The position after the last byte that is not zero."""
    while end > start:
        begin = file.seek(max(end - 2**14, start))
        if data := file.read(end - begin).rstrip(b"\0"):
            return begin + len(data)
        end = begin
    return start
