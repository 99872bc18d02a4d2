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
    written_us = None
    # The empty batch takes the triggers that follow the last event.
    for events in chain(rebatch(chunks, BATCH_EVENTS), [Events.empty()]):
        n_due = triggers.t.searchsorted(events.t[-1], "right") if len(events) else len(triggers)
        due, triggers = triggers[:n_due], triggers[n_due:]
        spans = {
            what: (int(table.t[0]), int(table.t[-1]))
            for what, table in (("an event", events), ("a trigger", due))
            if len(table)
        }
        if not spans:
            return
        for what, span in spans.items():
            check_times(track, encoding.name, *span, MAX_RAW_TIME_US, what)
        first_us, last_us = min(spans.values())[0], max(last for _, last in spans.values())
        since_us = _opening_us(first_us, encoding) if written_us is None else written_us + 1
        stops = _clock_stops(since_us, last_us, encoding)
        if written_us is None:
            stops = np.union1d(stops, since_us)
        written_us = last_us
        highs = stops % encoding.period_us >> encoding.low_time_bits
        edges = due.channel.astype(np.int64) << 8 | (due.kind == _RISING)
        t = np.concatenate([stops, due.t])
        kinds = np.repeat([TIME_HIGH, TRIGGER], [len(stops), len(due)])
        words = kinds << encoding.payload_bits | np.concatenate([highs, edges])
        order = np.argsort(t, kind="stable")
        yield events, t[order], words[order]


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


def _clock_stops(first_us: int, last_us: int, encoding: _Encoding) -> Array:
    """The times in a range that must have a TIME_HIGH.

    Decoders count a rollover only from the top value to 0, and distrust a rise of half the range.
    """
    period_us = encoding.period_us
    phases = [*range(0, period_us, period_us // 4), period_us - (1 << encoding.low_time_bits)]
    rounds = np.arange(first_us // period_us, last_us // period_us + 1)
    stops = np.add.outer(rounds * period_us, phases).ravel()
    return stops[(first_us <= stops) & (stops <= last_us)]
