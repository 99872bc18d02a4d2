"""Which frames a video has and when, learnt without decoding it where that is safe."""

import io
from typing import Any, NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.source import Source
from evtools.formats.frames.containers import demuxer_of, is_cut, video_stream
from evtools.formats.frames.decoding import MAX_REORDERING, ends_in_damage, packets_of, whole_frames

_PACKET = np.dtype(
    [("stamp", float), ("end", np.int64), ("is_key", bool), ("is_shown", bool), ("is_sound", bool)]
)
_TELL_THEIR_LENGTH = ("avi", "mov", "matroska", "gif", "apng")
# Each packet of these is one frame, which in others may be hidden or be half a frame.
_PLAIN_CODECS = set(
    "h264 hevc vp9 av1 mpeg4 mpeg2video msmpeg4v2 msmpeg4v3 ffv1 gif apng png rawvideo".split()
)
# An MPEG-4 packet this short only says that the last frame stays.
_MAX_PLACEHOLDER_BYTES = 8


class Schedule(NamedTuple):
    """The frames in the order of display."""

    stamps: Array
    """In ticks of the stream's clock; NaN where there is none."""
    places: Array
    """Each frame's place among those that were recorded, of which damage may have taken some."""
    n_recorded: int
    numbers: Array | None
    """The frame that each packet holds, or None if frames are simply counted as they come."""
    is_cut: bool


def schedule_of(source: Source, is_interlaced: bool, counts_frames: bool) -> Schedule:
    """`counts_frames` tells that times will follow from the frames' places, not their stamps."""
    demuxer, failures = demuxer_of(source), []
    with video_stream(source) as stream:
        codec, delay = stream.codec_context.codec, stream.codec_context.reorder_depth
        is_plain = (codec.intra_only or codec.canonical_name in _PLAIN_CODECS) and not is_interlaced
        found = packets_of(stream, lambda: failures.append(True))
        packets = np.fromiter((_row(each, demuxer, codec.name) for each in found), _PACKET)
    cut = bool(failures) or is_cut(source)
    if demuxer == "yuv4mpegpipe":
        with source.open_seekable() as file:
            cut |= bool(packets["end"][-1] < file.seek(0, io.SEEK_END))
    elif demuxer not in _TELL_THEIR_LENGTH:
        # Frames after the last key frame may still build on the one before it.
        first = int(np.flatnonzero(packets["is_key"])[:-1].max(initial=0))
        cut = cut or ends_in_damage(source, first, len(packets) - 1)

    stamps, shown = packets["stamp"], np.flatnonzero(packets["is_shown"])
    order = shown[stamps[shown].argsort()]
    # AVI, and some careless writers, stamp the order of decoding.
    are_as_decoded = bool((np.diff(stamps[np.isfinite(stamps)]) >= 0).all())
    tell_order = (np.diff(stamps[order]) > 0).all() and (abs(order - shown) <= MAX_REORDERING).all()
    starts_well = packets["is_key"][0] and (stamps[shown] >= stamps[0]).all()
    is_whole = starts_well and not cut and packets["is_sound"].all()
    if is_plain and tell_order and is_whole and not (delay and are_as_decoded):
        numbers = np.full(len(packets), -1)
        numbers[order] = places = np.arange(len(order))
        return Schedule(stamps[order], places, len(order), numbers, cut)

    damaged: set[int] = set()
    decoded = np.fromiter((frame.pts for frame in whole_frames(source, 1, damaged)), np.int64)
    kept = stamps.take(np.sort(decoded) if are_as_decoded else decoded, mode="clip")
    if cut and (are_as_decoded or counts_frames):
        # The cut may have taken frames that are shown before the last few.
        kept = kept[: max(len(kept) - delay, 1)]
    if damaged and is_plain and tell_order:
        places = stamps[order].searchsorted(kept).clip(max=len(order) - 1)
        return Schedule(kept, places, len(order), None, cut)
    return Schedule(kept, np.arange(len(kept)), len(kept), None, cut)


def _row(packet: Any, demuxer: str | None, codec: str) -> tuple[float, ...]:
    stamp = packet.dts if demuxer == "avi" else packet.pts
    is_placeholder = codec == "mpeg4" and packet.size <= _MAX_PLACEHOLDER_BYTES
    is_sound = not (packet.is_corrupt or is_placeholder)
    end = (packet.pos or 0) + packet.size
    return (
        np.nan if stamp is None else stamp,
        end,
        packet.is_keyframe,
        not packet.is_discard,
        is_sound,
    )
