"""Putting labels on a recording's clock, from their own times or from frame numbers."""

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.limits import FOREVER_US
from evtools.core.recording import Recording
from evtools.core.units import format_seconds
from evtools.formats.labels.images import MAX_FRAMES, Numbering

# Another program may have rounded a frame's time to milliseconds.
_MAX_ROUNDING_US = 1_000
# A label may come a little before the first event or after the last.
_MARGIN_US = 100_000


def nearest(times: Array, known: Array) -> Array:
    """For each time, the place of the nearest among some that ascend."""
    return ((known[1:] + known[:-1]) // 2).searchsorted(times)


def snapped(times: Array, frame_times: Array) -> Array:
    """Ascending times, with those that are a frame's but for rounding set to that frame's."""
    if not len(frame_times):
        return times
    known = np.unique(frame_times)
    closest = known[nearest(times, known)]
    gaps = (np.diff(each).min(initial=FOREVER_US) // 4 for each in (known, times))
    is_near = abs(closest - times) <= min(_MAX_ROUNDING_US, *gaps)
    n_passed = np.count_nonzero((known >= times[0]) & (known <= times[-1]))
    # Labels at a rate of their own come near a frame now and then, by chance.
    if is_near.mean() <= 0.5 and is_near.sum() < max(0.9 * n_passed, 2):
        is_near &= abs(closest - times) <= 1
    return np.where(is_near, closest, times)


def check_clock(times: Array, frame_times: Array, recording: Recording) -> None:
    """Refuse times that miss the whole recording, or that fit it only in another unit."""
    if np.isin(times, frame_times).all() or not recording.reaches():
        return
    first_us, last_us = times[[0, -1]].tolist()
    begins_us = min([recording.first_time(), *frame_times[:1].tolist()])
    step_us = float(np.median(np.diff(times))) if len(times) > 1 else np.nan
    if last_us < begins_us - _MARGIN_US:
        fault = f"before {recording.path} begins, at {format_seconds(begins_us)}"
    elif not recording.reaches(first_us - _MARGIN_US):
        fault = f"after {recording.path} has ended"
    elif step_us <= 1_000 and begins_us < 500 * last_us and recording.reaches(500 * last_us):
        fault = f"which for {recording.path} look like milliseconds or frame numbers"
    elif step_us >= 1_000_000 and not recording.reaches(last_us // 100):
        fault = f"which for {recording.path} look like nanoseconds"
    else:
        return
    raise InputError(
        f"has labels from {format_seconds(first_us)} to {format_seconds(last_us)}, {fault}. Give "
        "microseconds on the recording's own clock, or give its frames the times that they were "
        "labelled with (see --fps and --timestamps)"
    )


def frame_places(numbers: Array, numbering: Numbering, n_frames: int | None, whose: str) -> Array:
    """Ascending frame numbers, counted from 0."""
    first = numbering.first
    if first is None and numbers[-1] != n_frames:
        raise InputError(
            f"its names do not tell whether frames count from 0 or from 1 (the lowest is "
            f"{numbers[0]}). Say which: `evtools labels IN --recording REC --first-frame 0 -o "
            "labels.json`"
        )
    first = 1 if first is None else first
    if numbers[0] < first:
        raise InputError(
            f"has a frame {numbers[0]}, though its frames count from {first}. If they count from "
            "0, convert it with `evtools labels --first-frame 0`"
        )
    if n_frames is not None and numbering.n_frames not in (None, n_frames):
        raise InputError(
            f"is for {numbering.n_frames:,} frames, and {whose} has {n_frames:,}. Use the frames "
            "that were labelled"
        )
    n_frames = n_frames or numbering.n_frames or MAX_FRAMES
    if numbers[-1] - first >= n_frames:
        raise InputError(
            f"has labels for frame {numbers[-1]:,}, counted from {first}, and {whose} has "
            f"only {n_frames:,} frames. Use the frames that were labelled"
        )
    return numbers - first
