"""The AEDAT 4 header: compression, streams, and which camera each stream belongs to."""

from dataclasses import dataclass
from xml.etree import ElementTree

from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import Size
from evtools.core.source import Source
from evtools.formats.aedat4.flatbuffer import Buffers, Tables
from evtools.formats.aedat4.schema import KINDS, MAGIC

MAX_HEADER_BYTES = 2**24
_COMPRESSIONS = {0: "none", 1: "lz4", 2: "lz4", 3: "zstd", 4: "zstd"}


@dataclass(frozen=True)
class Stream:
    id: int
    identifier: str
    size: Size | None
    camera: str

    @property
    def kind(self) -> type | None:
        return KINDS.get(self.identifier)


@dataclass(frozen=True)
class Header:
    """`packets_end` is None in a recording that was never closed."""

    compression: str
    streams: list[Stream]
    packets_start: int
    packets_end: int | None

    def devices(self) -> list[dict[type, Stream]]:
        """The streams by camera. A camera's second stream of a kind makes a further device."""
        groups: list[tuple[str, dict[type, Stream]]] = []
        # Event streams go first, so that device 0 has events whenever the file does.
        for stream in sorted(self.streams, key=lambda s: (s.kind is not Events, s.id)):
            if stream.kind is None:
                continue
            known_camera = any(camera == stream.camera for camera, _ in groups)
            for camera, group in groups:
                if stream.kind not in group and (camera == stream.camera or not known_camera):
                    group[stream.kind] = stream
                    break
            else:
                groups.append((stream.camera, {stream.kind: stream}))
        return [group for _, group in groups]


def read_header(source: Source) -> Header:
    with source.open() as file:
        file.read(len(MAGIC))
        length = int.from_bytes(file.read(4), "little")
        buffers = Buffers.of([file.read(min(length, MAX_HEADER_BYTES))])
    table = Tables.roots(buffers)
    code, packets_end = table.scalars(0, "<i4").item(), table.scalars(1, "<i8", -1).item()
    (first,), (n_bytes,) = table.vectors(2, 1)
    try:
        # An unsound buffer has no text, and so fails here.
        description = ElementTree.fromstring(buffers.data[first : first + n_bytes].tobytes())
        streams = [_stream(node) for node in description.iterfind("node[@name='outInfo']/node")]
        compression = _COMPRESSIONS[code]
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError("the AEDAT 4 header is damaged or cut short") from error
    start = len(MAGIC) + 4 + length
    return Header(compression, streams, start, packets_end if packets_end >= start else None)


def _stream(node: ElementTree.Element) -> Stream:
    info = {attr.get("key"): attr.text or "" for attr in node.iterfind("node[@name='info']/attr")}
    return Stream(
        id=int(node.attrib["name"]),
        identifier=node.findtext("attr[@key='typeIdentifier']", "").strip(),
        size=(int(info["sizeX"]), int(info["sizeY"])) if "sizeX" in info else None,
        camera=info.get("source", ""),
    )
