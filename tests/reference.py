"""Plain transcriptions of the definitions, written to be read and not to be fast."""

import numpy as np


def rows(events):
    return list(zip(*(getattr(events, name).tolist() for name in "txyp"), strict=True))


def equation_8(events, size, bins, bounds=None, reach=None):
    grid = np.zeros((bins, size[1], size[0]))
    if not len(events):
        return grid
    t1, tn = bounds or (int(events.t.min()), int(events.t.max()))
    reach = bins - 1 if reach is None else reach
    scaled = reach * (events.t - t1) / (tn - t1) if tn > t1 else np.zeros(len(events))
    for d in range(bins):
        np.add.at(grid[d], (events.y, events.x), events.p * np.maximum(0, 1 - np.abs(d - scaled)))
    return grid


def marked(events, size):
    image = np.zeros(size[::-1], np.uint8)
    image[events.y, events.x] = 255
    return image


def decode_evt2(words, masks=None):
    """Events and triggers in file order. With `masks`, the words are EVT2.1."""
    events, triggers, high, wraps = [], [], None, 0
    for index, word in enumerate(words):
        kind = word >> 28
        if kind == 0x8:
            new = word & 0x0FFFFFFF
            if high is not None and (high - new) << 6 >= ((2**28 - 1) << 6) - 10_000:
                wraps += 1
            high = new
        elif high is not None:
            t = wraps * 2**34 + (high << 6) + (word >> 22 & 63)
            if kind in (0, 1):
                mask = 1 if masks is None else masks[index]
                x, y, p = word >> 11 & 2047, word & 2047, 1 if kind else -1
                events += [(t, x + bit, y, p) for bit in range(32) if mask >> bit & 1]
            elif kind == 0xA:
                triggers.append((t, word & 1, word >> 8 & 31))
    return events, triggers


def decode_evt3(words):
    events, triggers = [], []
    high = y = base = None
    low = wraps = vector_p = 0
    for word in words:
        kind, payload = word >> 12, word & 0xFFF
        if kind == 0x8:
            if high is not None and high - payload >= 2048:
                wraps += 1
            low = low if payload == high else 0
            high = payload
        if high is None:
            continue
        t = (wraps << 24) + (high << 12) + low
        if kind == 0x0:
            y = payload & 2047
        elif kind == 0x1:
            y = None
        elif kind == 0x2 and y is not None:
            events.append((t, payload & 2047, y, 1 if payload >> 11 else -1))
        elif kind == 0x3:
            base, vector_p = payload & 2047, 1 if payload >> 11 else -1
        elif kind in (0x4, 0x5) and base is not None:
            width = 12 if kind == 0x4 else 8
            if y is not None:
                events += [(t, base + i, y, vector_p) for i in range(width) if payload >> i & 1]
            base += width
        elif kind == 0x6:
            low = payload
        elif kind == 0xA:
            triggers.append((t, payload & 1, payload >> 8))
    return events, triggers


def windows(t, duration=None, stride=None, count=None, drop_last=False, at=None, anchor="end"):
    """The indices of each window's events."""
    numbers = np.arange(len(t))
    if at is not None and count:
        cuts = []
        for time in at:
            if anchor == "end":
                cuts.append(numbers[t <= time][-count:])
            elif anchor == "start":
                cuts.append(numbers[t >= time][:count])
            else:
                before = numbers[t < time][::-1][: count // 2][::-1]
                cuts.append(np.r_[before, numbers[t >= time][: count - count // 2]])
        return cuts
    if at is not None:
        lead = {"end": duration, "center": duration // 2, "start": 0}[anchor]
        return [numbers[(time - lead <= t) & (t <= time - lead + duration)] for time in at]
    if count:
        cuts = [numbers[first : first + count] for first in range(0, len(t), count)]
        return [cut for cut in cuts if len(cut) == count or not drop_last]
    starts = range(t[0], t[-1] + 1, stride or duration)
    starts = [start for start in starts if start + duration - 1 <= t[-1] or not drop_last]
    return [numbers[(start <= t) & (t < start + duration)] for start in starts]
