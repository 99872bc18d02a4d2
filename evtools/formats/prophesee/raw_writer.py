"""Writing Prophesee RAW.

Between the events go marks: single words that belong at a given time. They are the triggers,
and the TIME_HIGH words that lead a decoder round the clock, which it follows only in steps.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import BinaryIO, NamedTuple

import numpy as np

from evtools.core.columns import Array, rebatch
from evtools.core.errors import InputError
from evtools.core.events import Events
from evtools.core.limits import FOREVER_US
from evtools.core.parallel import ordered_map
from evtools.core.samples import TRIGGER_KINDS, Triggers
from evtools.core.track import Track
from evtools.formats.prophesee import encoders
from evtools.formats.prophesee.words import TIME_HIGH, TRIGGER
from evtools.formats.prophesee.writing import BATCH_EVENTS, check_times, header_lines

MAX_RAW_SIDE = 2048
# Six days. Every rollover since time 0 is written out, which a Unix time has too many of.
MAX_RAW_TIME_US = 2**39

_RISING, _FALLING, _FRAME_START = map(TRIGGER_KINDS.index, ("rising", "falling", "frame-start"))


class _Encoding(NamedTuple):
    name: str
    version: str
    payload_bits: int
    low_time_bits: int
    n_channels: int
    encode: Callable[[Events, Array, Array, int], Array]

    @property
    def period_us(self) -> int:
        return 1 << self.payload_bits + self.low_time_bits


_EVT2 = _Encoding("EVT2", "2.0", 28, 6, 32, encoders.encode_evt2)
_EVT3 = _Encoding("EVT3", "3.0", 12, 12, 16, encoders.encode_evt3)


def write_evt2(file: BinaryIO, tracks: Sequence[Track]) -> None:
    _write(file, tracks[0], _EVT2)


def write_evt3(file: BinaryIO, tracks: Sequence[Track]) -> None:
    _write(file, tracks[0], _EVT3)


def _write(file: BinaryIO, track: Track, encoding: _Encoding) -> None:
    size = track.size()
    width, height = size or (0, 0)
    if max(width, height) > MAX_RAW_SIDE:
        raise InputError(
            f"{track.source}: the sensor is {width}x{height}, and {encoding.name} holds no side "
            f"over {MAX_RAW_SIDE}. Use --crop or --scale in `evtools filter`, or another format"
        )
    lines = [f"evt {encoding.version}", f"format {encoding.name}"]
    if size:
        lines[-1] += f";height={height};width={width}"
        lines.append(f"geometry {width}x{height}")
    file.write(header_lines([*lines, "end"]))
    jobs = _with_marks(track, encoding)
    for words in ordered_map(lambda job: encoding.encode(*job, width), jobs, track.threads):
        file.write(words.data)


def _with_marks(track: Track, encoding: _Encoding) -> Iterator[tuple[Events, Array, Array]]:
    """Batches of events, each with the times and the words of the marks up to its end."""
    triggers, chunks = _triggers_and_events(track)
    triggers = _storable(triggers, track, encoding)
    no_marks = np.empty(0, np.int64)
    stop_us, next_mark_us = None, -FOREVER_US
    # The empty batch takes the triggers that follow the last event.
    for events in chain(rebatch(chunks, BATCH_EVENTS), [Events.empty()]):
        end_us = events.t[-1] if len(events) else FOREVER_US
        if end_us < next_mark_us:
            yield events, no_marks, no_marks
            continue
        n_due = triggers.t.searchsorted(end_us, "right")
        due, triggers = triggers[:n_due], triggers[n_due:]
        ends: list[int] = []
        for what, table in ("an event", events), ("a trigger", due):
            if len(table):
                ends += int(table.t[0]), int(table.t[-1])
                check_times(track, encoding.name, ends[-2], ends[-1], MAX_RAW_TIME_US, what)
        if not ends:
            return
        stop_us = _opening_us(min(ends), encoding) if stop_us is None else stop_us
        stops = []
        while stop_us <= max(ends):
            stops.append(stop_us)
            stop_us = _next_stop_us(stop_us, encoding)
        next_mark_us = min([stop_us, *triggers.t[:1]])
        yield events, *_marks(np.array(stops, np.int64), due, encoding)


def _marks(stops: Array, triggers: Triggers, encoding: _Encoding) -> tuple[Array, Array]:
    highs = stops % encoding.period_us >> encoding.low_time_bits
    edges = triggers.channel.astype(np.int64) << 8 | (triggers.kind == _RISING)
    kinds = np.repeat([TIME_HIGH, TRIGGER], [len(stops), len(triggers)])
    words = kinds << encoding.payload_bits | np.concatenate([highs, edges])
    t = np.concatenate([stops, triggers.t])
    order = np.argsort(t, kind="stable")
    return t[order], words[order]


def _triggers_and_events(track: Track) -> tuple[Triggers, Iterator[Events]]:
    """A track for RAW gives all of its triggers before its first event."""
    packets = (packet for _, packet in track.packets())
    parts = [Triggers.empty()]
    while isinstance(packet := next(packets, None), Triggers):
        parts.append(packet)

    def chunks() -> Iterator[Events]:
        for events in chain([] if packet is None else [packet], packets):
            assert isinstance(events, Events)
            yield events

    return Triggers.concatenate(parts), chunks()


def _storable(triggers: Triggers, track: Track, encoding: _Encoding) -> Triggers:
    """The triggers that RAW holds, in time order. The others are counted as lost."""
    kind, top_channel = triggers.kind, encoding.n_channels - 1
    kept = np.ones(len(triggers), bool)
    for what, unfit in {
        "frame markers": (kind >= _FRAME_START) & (kind < len(TRIGGER_KINDS)),
        "triggers that are not external edges": (kind != _RISING) & (kind != _FALLING),
        f"triggers on channels above {top_channel}": triggers.channel > top_channel,
        "triggers before time 0": triggers.t < 0,
    }.items():
        if n_lost := int(np.count_nonzero(kept & unfit)):
            track.lost[what] += n_lost
        kept &= ~unfit
    triggers = triggers[kept]
    return triggers[np.argsort(triggers.t, kind="stable")]


def _opening_us(first_us: int, encoding: _Encoding) -> int:
    """The time of the first TIME_HIGH, which every decoder takes to be before any rollover."""
    # faery starts from 0, and takes a rise to either of the top two values for jitter.
    high = min(first_us >> encoding.low_time_bits, 2**encoding.payload_bits - 3)
    # Some decoders take a first byte of "%" for one more line of the header.
    return high - (high & 0xFF == ord("%")) << encoding.low_time_bits


def _next_stop_us(after_us: int, encoding: _Encoding) -> int:
    """The next time that must have a TIME_HIGH.

    Decoders count a rollover only from the top value to 0, and distrust a rise of half the range.
    """
    quarter_us = encoding.period_us // 4
    next_quarter_us = after_us - after_us % quarter_us + quarter_us
    top_us = next_quarter_us - (1 << encoding.low_time_bits)
    is_rollover = next_quarter_us % encoding.period_us == 0
    return top_us if is_rollover and after_us < top_us else next_quarter_us
