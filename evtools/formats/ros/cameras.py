"""Telling from names, sizes and clocks which topics belong to which event camera."""

import re
from itertools import takewhile

from evtools.core.events import Events
from evtools.core.samples import Frame
from evtools.formats.ros.samples import pixel_format
from evtools.formats.ros.storage import Topic, text_of
from evtools.formats.ros.survey import Stream

Camera = dict[type, Stream]
"""An event topic, and at most one topic of each other kind."""

# Topics that start this far apart count from different origins, such as power-on and 1970.
_MAX_START_GAP_US = 86_400 * 1_000_000
_DERIVED = re.compile(
    "render|accum|recon|e2vid|event|surface|visu|viz|preview|overlay|debug|edge|track|"
    "depth|dispar|flow|mask|segm|rect|undist"
)


def group(streams: list[Stream]) -> tuple[list[Camera], dict[Topic, str]]:
    """A camera for each event topic, and why each topic that is left over joins none."""
    cameras: list[Camera] = [{Events: stream} for stream in streams if stream.kind is Events]
    reasons = {}
    # A driver's own topics have the plainest names, and come first.
    for stream in sorted(streams, key=lambda stream: (-_rank(stream), len(stream.topic.name))):
        if stream.kind is not Events and (reason := _join(stream, cameras)):
            reasons[stream.topic] = reason
    return cameras, reasons


def _rank(stream: Stream) -> int:
    *folders, leaf = _path(stream)
    return 2 * bool(folders) + (leaf in ("image_raw", "image", "imu"))


def _join(stream: Stream, cameras: list[Camera]) -> str | None:
    """Add a topic to its camera, or else give the reason."""
    scores = [_kinship(stream, camera[Events]) for camera in cameras]
    best = max(filter(None, scores), default=None)
    if not best or (stream.kind is Frame and scores.count(best) > 1):
        return "not named after one event camera"
    camera = cameras[scores.index(best)]
    events = camera[Events]
    if stream.kind is Frame and (reason := _why_not_frames(stream, events)):
        return reason
    if not _share_clock(stream, events):
        return f"on another clock than {events.topic.name}"
    if stream.kind in camera:
        return f"{camera[stream.kind].topic.name} is read instead"
    camera[stream.kind] = stream
    return None


def _share_clock(one: Stream, other: Stream) -> bool:
    if one.first_us is None or other.first_us is None:
        return one.clock == other.clock
    return one.clock == other.clock and abs(one.first_us - other.first_us) < _MAX_START_GAP_US


def _why_not_frames(images: Stream, events: Stream) -> str | None:
    encoding = images.encoding or b""
    if not pixel_format(encoding):
        return f"images in {text_of(encoding)}"
    own_name = "/".join(_path(images)[len(_path(events)) - 1 :])
    # The renderer for EventPacket draws in bgr8, under the name of the driver's frames.
    if _DERIVED.search(own_name) or (events.encoding and encoding == b"bgr8"):
        return "drawn or derived images"
    if events.size and images.size != events.size:
        return f"images of another size than {events.topic.name}"
    return None


def _kinship(stream: Stream, events: Stream) -> tuple[int, int, int] | None:
    """How well two names match, or None if they are different cameras' names."""
    (*folders, leaf), (*home, event_leaf) = _path(stream), _path(events)
    shared = len(list(takewhile(bool, map(str.__eq__, folders, home, strict=False))))
    words = set(re.findall(r"[a-z]+|\d+", "/".join([*folders[shared:], leaf])))
    event_words = set(re.findall(r"[a-z]+|\d+", "/".join([*home[shared:], event_leaf])))
    sides, event_sides = (
        {word for word in each if word in ("left", "right") or word.isdigit()}
        for each in (words, event_words)
    )
    if sides and event_sides and not sides & event_sides:
        return None
    # A rig's IMU may lie above its cameras. Images must lie with the events, or below them.
    is_above = stream.kind is not Frame and shared == len(folders)
    if not (folders == home or 0 < shared == len(home) or is_above):
        return None
    return shared, len(words & event_words), -len(event_words - words - event_sides)


def _path(stream: Stream) -> list[str]:
    return stream.topic.name.lower().strip("/").split("/")
