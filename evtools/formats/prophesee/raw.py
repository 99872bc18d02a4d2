"""Prophesee RAW: choosing the encoding and the size from the header."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US, Size
from evtools.core.reader import Device, Hints, Packet, Reader, Request, Surveyed
from evtools.core.samples import Triggers
from evtools.core.source import Source
from evtools.formats.blocks import record_blocks
from evtools.formats.prophesee.evt2 import decode_evt2, decode_evt21
from evtools.formats.prophesee.evt3 import decode_evt3
from evtools.formats.prophesee.header import Header, parse_integer, read_header
from evtools.formats.prophesee.words import has_trigger

_ENCODING_OF_VERSION = {"2.0": "evt2", "2.1": "evt21", "3.0": "evt3"}
# What a header means when it names only its system_ID.
_CAMERAS: dict[int | None, tuple[Size | None, str | None]] = {
    **dict.fromkeys((21, 23, 25, 28, 29, 33, 34, 35, 41), ((640, 480), "evt2")),
    40: ((640, 480), "evt3"),
    **dict.fromkeys((26, 31, 39), ((1280, 720), "evt2")),
    **dict.fromkeys((30, 46, 48, 49, 50), ((1280, 720), "evt3")),
}
_FIRST_LITTLE_ENDIAN_SYSTEM = 55


Decode = Callable[[Iterable[Array], int], Iterator[Events | Surveyed | Triggers]]


class RawReader(Reader):
    def __init__(self, source: Source, hints: Hints) -> None:
        super().__init__(source, hints)
        header = self._header = read_header(source)
        name, *settings = header.fields.get("format", "").lower().replace(" ", "").split(";")
        options = {key: value for key, _, value in (item.partition("=") for item in settings)}
        camera_size, camera_encoding = _CAMERAS.get(header.integer("system_id"), (None, None))

        version = header.fields.get("evt")
        encoding = name or (_ENCODING_OF_VERSION.get(version, version) if version else None)
        self.format = encoding or camera_encoding or ""
        self._word_type, self._decode = _decoder_for(self.format, header, options)
        self.clock_range_us = 2**24 if self.format == "evt3" else 2**34
        self.origin_us = header.origin_us
        self.devices = [Device(_stated_size(header, options) or camera_size, (), header.fields)]

    def packets(self, request: Request) -> Iterator[Packet | Surveyed]:
        if Events not in request.kinds and Triggers not in request.kinds:
            return
        if Events not in request.kinds and self._lacks_triggers(request):
            return
        for packet in self._decode(self._blocks(request), request.threads):
            yield packet
            # A pass for triggers alone may meet none that would end it.
            if Events not in request.kinds:
                t = (packet.events if isinstance(packet, Surveyed) else packet).t
                if len(t) and int(t[-1]) - self.max_disorder_us >= request.end_us:
                    return

    def may_hold(self, kind: type) -> bool:
        return kind in (Events, Triggers)

    def _blocks(self, request: Request) -> Iterator[Array]:
        return record_blocks(self.source, request, self._header.length, self._word_type)

    def _lacks_triggers(self, request: Request) -> bool:
        """Most recordings have none, and looking costs far less than decoding."""
        if request.end_us != FOREVER_US or self.format == "evt21":
            return False
        damage: list[str] = []
        if any(map(has_trigger, self._blocks(replace(request, damage=damage.append, last=False)))):
            return False
        for words in damage:
            request.damage(words)
        return True


def _decoder_for(encoding: str, header: Header, options: dict[str, str]) -> tuple[str, Decode]:
    """The type of a word, and the function that decodes blocks of them, given the threads."""
    # A block of EVT2 or EVT3 is done sooner where it lies in the cache than on another thread.
    if encoding == "evt2":
        return "<u4", lambda blocks, threads: decode_evt2(blocks)
    if encoding == "evt3":
        return "<u2", lambda blocks, threads: decode_evt3(blocks)
    if encoding == "evt21":
        legacy = _is_legacy(header, options)
        return "<u8", lambda blocks, threads: decode_evt21(blocks, legacy, threads)
    if not encoding:
        raise InputError(
            f"the header names no encoding, and system_ID {header.fields.get('system_id')} is "
            "not a known camera. Add a header line such as '% evt 3.0'"
        )
    raise InputError(
        f"the RAW encoding {encoding.upper()!r} is not supported. Record in EVT2, EVT2.1 or EVT3"
    )


def _is_legacy(header: Header, options: dict[str, str]) -> bool:
    endianness = options.get("endianness") or header.fields.get("endianness", "").lower()
    if not endianness:
        system = header.integer("system_id")
        return system is not None and system < _FIRST_LITTLE_ENDIAN_SYSTEM
    if endianness not in ("legacy", "little"):
        raise InputError(f"the header's endianness is {endianness!r}, not 'little' or 'legacy'")
    return endianness == "legacy"


def _stated_size(header: Header, options: dict[str, str]) -> Size | None:
    if "width" in options and "height" in options:
        width, height = options["width"], options["height"]
    elif "geometry" in header.fields:
        width, _, height = header.fields["geometry"].lower().partition("x")
    else:
        return None
    return parse_integer("width", width), parse_integer("height", height)
