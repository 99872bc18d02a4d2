"""The `#` lines that open AEDAT 1, 2 and 3 files, and the sensors that they name."""

import re
from typing import NamedTuple

import numpy as np

from evtools.core.errors import LimitError
from evtools.core.limits import Size
from evtools.core.source import Source

MAX_HEADER_BYTES = 2**24
_LAST_LINES = (b"\n#End Of ASCII Header", b"\n#!END-HEADER")
# A record can open with "#" and go on with a line feed.
_FALSE_LINE = re.compile(rb"\r\n(#[^\r\n]{0,6}\n)\Z")
_SIZES = {
    r"(e?dvs|tmpdiff|davis)128\w*|edvs4337": (128, 128),
    r"davis208\w*": (208, 192),
    r"(davis|dvs)240\w*": (240, 180),
    r"davis346\w*": (346, 260),
    r"(davis|dvs)640\w*": (640, 480),
}


class Header(NamedTuple):
    text: bytes
    following: bytes
    """The first bytes of the data, if there is any."""

    def field(self, pattern: bytes) -> str | None:
        """The rest of the first line that opens with `#` and this pattern."""
        found = re.search(rb"\n# ?" + pattern + rb" *([^\r\n]*)", self.text)
        return found[1].decode(errors="replace").strip() if found else None

    @property
    def is_cut(self) -> bool:
        return not self.text.endswith(b"\n")


def read_header(source: Source, n_following: int) -> Header:
    n_bytes = 2**12
    while (length := _length(head := source.head(n_bytes))) is None:
        if len(head) < n_bytes:
            return Header(head, b"")
        if n_bytes >= MAX_HEADER_BYTES:
            raise LimitError(f"the header is longer than the limit of {MAX_HEADER_BYTES:,} bytes")
        n_bytes *= 8
    if len(head) == n_bytes < length + n_following:
        head = source.head(length + n_following)
    return Header(head[:length], head[length : length + n_following])


def _length(head: bytes) -> int | None:
    """Where the lines of text end, if they do. jAER's run to 300 kB, too long for a pattern."""
    codes = np.frombuffer(head, np.uint8)
    is_data = (codes < 9) | (codes - np.uint8(14) < 18)
    is_data[1:] |= (codes[:-1] == ord("\n")) & (codes[1:] != ord("#"))
    if not is_data.any():
        return None
    length = head.rfind(b"\n", 0, is_data.argmax()) + 1
    for line in _LAST_LINES:
        if (start := head.find(line, max(length - 2**10, 0), length)) >= 0:
            return head.index(b"\n", start + 1) + 1
    false_line = _FALSE_LINE.search(head, max(length - 16, 0), length)
    return false_line.start(1) if false_line else length


def chip_size(name: str) -> Size | None:
    sizes = (size for pattern, size in _SIZES.items() if re.fullmatch(pattern, name.lower()))
    return next(sizes, None)
