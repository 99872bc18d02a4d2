"""Giving busy recordings a second, longer grid."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from evtools.core.columns import Array
from evtools.ops.windows import Windows
from evtools.tasks.pairing.inputs import BINS_BESIDE_CONTEXT, PAPER_COUNT, NetworkInput
from evtools.tasks.pairing.views import InputView
from evtools.tasks.windowing import cut_windows

Probe = Callable[[Path], AbstractContextManager[tuple[InputView, Array]]]
"""Opens a recording, and gives the times at which it is trained on."""

_LONGEST_CONTEXT_US = 500_000
_MOST_EVENTS_A_PIXEL = 2.5
_LEAST_CONTEXT_EVENTS = 4 * PAPER_COUNT
_PROBED_RECORDINGS = 32
_PROBED_TIMES = 16


def with_context(plain: NetworkInput, paths: Sequence[Path], probe: Probe) -> NetworkInput:
    rates, areas = [], []
    for path in paths[:: -(-len(paths) // _PROBED_RECORDINGS)]:
        with probe(path) as (view, times):
            if not len(times):
                continue
            some = times[:: -(-len(times) // _PROBED_TIMES)]
            windows = Windows(_LONGEST_CONTEXT_US, at=some, anchor="center")
            areas.append(math.prod(view.size))
            for window in cut_windows(view.recording, windows):
                # It may reach past an end of the recording.
                span_us = np.ptp(t) if len(t := window.events.t) else 0
                rates.append(len(t) / max(span_us, _LONGEST_CONTEXT_US / 2))
    if not rates:
        return plain
    rate, most = np.median(rates), _MOST_EVENTS_A_PIXEL * np.median(areas)
    if min(rate * _LONGEST_CONTEXT_US, most) < _LEAST_CONTEXT_EVENTS:
        return plain
    context_us = min(1_000 * math.ceil(most / rate / 1_000), _LONGEST_CONTEXT_US)
    return replace(plain, bins=BINS_BESIDE_CONTEXT, context_us=context_us)
