"""A clock from the trigger pulses that both cameras recorded."""

from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.samples import TRIGGER_KINDS, Triggers
from evtools.ops.alignment.clock_search import LEAST_OVERLAP, MAX_DRIFT
from evtools.ops.alignment.pose import Clock, Reading
from evtools.ops.alignment.signals import cross_correlation

_RISING = [TRIGGER_KINDS.index(kind) for kind in ("rising", "generator-rising", "pulse")]
_FALLING = [TRIGGER_KINDS.index(kind) for kind in ("falling", "generator-falling")]
# An edge is stamped to within a few microseconds, but a bouncing switch is worse.
_JITTER_US = 200
_MOST_MISSED = 0.2
_TRIED_SHIFTS = 8
# Over less, a drift is lost in the jitter.
_DRIFT_SPAN_US = 1e6


class Train(NamedTuple):
    """Times of pulses, and how long the camera listened, which is from 0."""

    times: Array
    duration: float


class _Match(NamedTuple):
    reading: Reading
    n_missed: int


def pulse_times(triggers: Triggers) -> Array:
    """The rising edges, or else the falling ones, of the busiest input."""
    for kinds in _RISING, _FALLING:
        if len(edges := triggers[np.isin(triggers.kind, kinds)]):
            return np.unique(edges.t[edges.channel == np.bincount(edges.channel).argmax()])
    return np.empty(0, np.int64)


def by_pattern(a: Train, b: Train) -> Reading | None:
    """The clock, if the pulses can be paired in only one way."""
    surplus = len(b.times) - len(a.times)
    shifts = {-1, 0, 1, surplus - 1, surplus, surplus + 1}
    if min(len(a.times), len(b.times)) > 2:
        gaps = [np.log(np.diff(train.times)) for train in (a, b)]
        curve = cross_correlation(*((each - np.median(each))[:, None] for each in gaps))
        shifts.update((np.argsort(-curve)[:_TRIED_SHIFTS] + 1 - len(gaps[0])).tolist())
    matches: list[_Match] = []
    for shift in sorted(shifts):
        paired = np.arange(max(0, -shift), min(len(a.times), len(b.times) - shift))
        if len(paired):
            # Lost pulses change the shift on the way, so the longest run of like pairs leads.
            offsets = b.times[paired + shift] - a.times[paired]
            steady = np.append(
                abs(np.diff(offsets)) < _JITTER_US + MAX_DRIFT * np.diff(a.times[paired]), False
            )
            runs = np.cumsum(~np.roll(steady, 1))
            first = paired[(runs == np.bincount(runs).argmax()).argmax()]
            a_time, b_time = a.times[first], b.times[first + shift]
            if all(abs(each.reading.clock.of(a_time) - b_time) > _JITTER_US for each in matches):
                matches += filter(None, [_grown(a, b, a_time, b_time)])
    matches.sort(key=lambda match: match.n_missed)
    if len(matches) == 1 or (matches and matches[0].n_missed == 0 < matches[1].n_missed):
        return matches[0].reading
    return None


def nearest_to(a: Train, b: Train, scene: Reading) -> Reading | None:
    """Steady pulses sharpen a clock that is already good enough to tell one from the next."""
    clock, tolerance = scene.clock, scene.tolerance
    if not len(b.times) or np.median(np.diff(b.times, append=np.inf)) < 6 * scene.error:
        return None
    misses = _nearest(b.times, clock.of(a.times)) - clock.of(a.times)
    if not len(close := np.flatnonzero(abs(misses) < tolerance)):
        return None
    t = a.times[close[len(close) // 2]]
    match = _grown(a, b, t, _nearest(b.times, np.array([clock.of(t)]))[0])
    ends = a.times[close[[0, -1]]]
    if match and (abs(match.reading.clock.of(ends) - clock.of(ends)) < tolerance).all():
        return match.reading
    return None


def _grown(a: Train, b: Train, a_time: float, b_time: float) -> _Match | None:
    """Pairs pulses outwards from one pair, and fits the clock to them."""
    clock, drift_error = Clock(b_time - a_time), MAX_DRIFT
    distances = abs(a.times - a_time)
    order = np.argsort(distances)
    for power in range(1, len(order).bit_length() + 1):
        times = a.times[order[: 2**power]]
        partners = _nearest(b.times, clock.of(times))
        close = abs(partners - clock.of(times)) < _JITTER_US + drift_error * abs(times - a_time)
        times, partners = times[close], partners[close]
        if not len(times):
            return None
        if span := np.ptp(times):
            drift, offset = np.polyfit(times - a_time, partners - times, 1)
            clock, drift_error = (
                Clock(offset - drift * a_time, drift),
                min(_JITTER_US / span, MAX_DRIFT),
            )
    if span < _DRIFT_SPAN_US and abs(clock.drift) * span < 10:
        clock = Clock(float((partners - times).mean()))
    start, end = clock.inverse().of(np.array([0, b.duration])).clip(0, a.duration)
    heard = np.concatenate([a.times, clock.inverse().of(b.times)])
    n_missed = max(int(((start < heard) & (heard < end)).sum()) - 2 * len(times), 0)
    is_brief = end - start < LEAST_OVERLAP * min(a.duration, b.duration)
    if is_brief or n_missed > _MOST_MISSED * 2 * len(times) or abs(clock.drift) > MAX_DRIFT:
        return None
    error = max(float(np.std(partners - clock.of(times))), 1) / np.sqrt(len(times))
    source = f"{len(times):,} trigger pulse{'s' * (len(times) > 1)}"
    return _Match(Reading(clock, error, source, span > (end - start) / 4), n_missed)


def _nearest(times: Array, targets: Array) -> Array:
    return times[((times[1:] + times[:-1]) / 2).searchsorted(targets)]
