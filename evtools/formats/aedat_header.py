"""The `#` lines that open AEDAT 1, 2 and 3 files, and the sensors that they name."""

import re
from typing import NamedTuple, cast

from evtools.core.errors import LimitError
from evtools.core.limits import Size
from evtools.core.source import Source

MAX_HEADER_BYTES = 2**24
_TEXT = rb"#[^\x00-\x08\x0a\x0e-\x1f]*+"
_LINES = re.compile(rb"(?:(?!#End Of ASCII Header|#!END-HEADER)%s\n)*+(?:%s\n)?" % (_TEXT, _TEXT))
_UNFINISHED_LINE = re.compile(rb"(?:%s)?\Z" % _TEXT)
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
    n_bytes = 2**16
    while True:
        head = source.head(n_bytes + n_following)
        is_whole_file = len(head) < n_bytes + n_following
        length = _length(head, is_whole_file)
        if is_whole_file or length < n_bytes:
            return Header(head[:length], head[length : length + n_following])
        if n_bytes >= MAX_HEADER_BYTES:
            raise LimitError(f"the header is longer than the limit of {MAX_HEADER_BYTES:,} bytes")
        n_bytes *= 4


def _length(head: bytes, is_whole_file: bool) -> int:
    """Where the lines of text end, or the length of `head` if they may go on."""
    start = 0
    # jAER's preferences run to 300 kB, which a search passes much sooner than a pattern.
    if b"\n#Start of Preferences" in head[: 2**12]:
        start = head.find(b"\n#End of Preferences") + 1
        if not start and not is_whole_file:
            return len(head)
    length = cast(re.Match[bytes], _LINES.match(head, start)).end()
    if _UNFINISHED_LINE.match(head, length):
        return len(head)
    false_line = _FALSE_LINE.search(head, max(length - 16, 0), length)
    return false_line.start(1) if false_line else length


def chip_size(name: str) -> Size | None:
    sizes = (size for pattern, size in _SIZES.items() if re.fullmatch(pattern, name.lower()))
    return next(sizes, None)
