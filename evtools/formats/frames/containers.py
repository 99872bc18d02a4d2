"""Opening a video container so that FFmpeg reads its bytes and nothing else."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import av
from av.stream import Disposition

from evtools.core.errors import InputError
from evtools.core.limits import MAX_SIDE
from evtools.core.source import Source
from evtools.formats.frames import marks

# With these, PyAV reports what FFmpeg cannot parse, and what it cannot name.
ERRORS = (av.FFmpegError, OSError, UnicodeError, OverflowError)
_OPTIONS = {"protocol_whitelist": "none", "max_pixels": str(MAX_SIDE**2 // 2)}
_STILLS = rb"....ftyp(hei[cxms]|mif1|avif|crx )"


def demuxer_of(source: Source) -> str | None:
    return marks.kind_of(source.head(512), marks.VIDEOS)


@contextmanager
def video_stream(source: Source) -> Iterator[Any]:
    if re.match(_STILLS, source.head(12), re.DOTALL):
        raise InputError("is a HEIC, AVIF or camera raw picture. Convert it to PNG or JPEG")
    with source.open_seekable() as file:
        try:
            # Naming the demuxer keeps FFmpeg from taking the content for a playlist.
            container = av.open(_Unfailing(file), "r", demuxer_of(source), _OPTIONS)
        except ERRORS as error:
            cause = "is cut short before its index" if is_cut(source) else "is not a sound video"
            raise InputError(f"{cause} ({reason(error)}). Copy or export it again") from error
        with container:
            videos = [
                s for s in container.streams.video if not s.disposition & Disposition.attached_pic
            ]
            if not videos:
                raise InputError("has no video stream. Name a file with pictures in it")
            if videos[0].codec_context is None:
                raise InputError("its video is in a codec that FFmpeg lacks. Convert it to H.264")
            yield videos[0]


def reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


class _Unfailing:
    """A file with no name, whose seeks fail as FFmpeg expects: it tries many that cannot work."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.read, self.tell = file.read, file.tell

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError, ValueError:
            return -1


def is_cut(source: Source) -> bool:
    """Whether the container tells of more bytes than there are, which FFmpeg lets pass."""
    with source.open_seekable() as file:
        n_bytes = file.seek(0, io.SEEK_END)

        def at(offset: int, length: int) -> bytes:
            file.seek(offset)
            return file.read(length)

        end = 0
        match demuxer_of(source):
            case "avi":
                while end < n_bytes and (head := at(end, 8)).startswith(b"RIFF"):
                    length = int.from_bytes(head[4:], "little")
                    # A writer that cannot seek leaves the length open.
                    end += 8 + length if length < 2**32 - 1 else n_bytes - end
            case "mov":
                while end < n_bytes and (head := at(end, 16))[4:8].isalpha():
                    length = int.from_bytes(head[:4])
                    length = int.from_bytes(head[8:]) if length == 1 else length
                    if length < 8 or (end + length > n_bytes and head[4:8] not in b"mdatmoovmoof"):
                        break
                    end += length
            case "matroska":
                # The segment's length: a count of bytes in unary, then a value, or all ones.
                before, _, after = at(0, 512).partition(b"\x18\x53\x80\x67")
                width = 9 - (after or b"\x01")[0].bit_length()
                length = int.from_bytes(after[:width]) % 2 ** (7 * width)
                end = len(before) + 4 + width + length if length + 1 < 2 ** (7 * width) else 0
            case "mpegts":
                return n_bytes % (188 if at(0, 377)[::188] == b"GGG" else 192) > 0
            case "gif":
                return b"\0;" not in at(max(n_bytes - 16, 0), 16)
        return end > n_bytes or source.ended_early
