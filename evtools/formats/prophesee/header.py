"""The `% key value` header that RAW and DAT files share."""

import re
from dataclasses import dataclass

from evtools.core.errors import InputError, LimitError
from evtools.core.source import Source

MAX_HEADER_BYTES = 2**17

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

    @property
    def origin_us(self) -> int:
        """faery starts its files at time 0, and notes the time that they really began at."""
        return self.integer("t0") or 0

    def integer(self, key: str) -> int | None:
        return parse_integer(key, self.fields[key]) if key in self.fields else None


def parse_integer(key: str, text: str) -> int:
    if not re.fullmatch(r"\d{1,18}", text.strip()):
        raise InputError(f"the header is damaged: its {key} is {text!r}, not a number")
    return int(text)


def read_header(source: Source) -> Header:
    head = source.head(MAX_HEADER_BYTES)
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
