"""A sharp clock from what two event cameras feel all at once: flashes, jolts, uneven flicker."""

import numpy as np

from evtools.core.columns import Array
from evtools.ops.alignment.pose import Clock, Reading
from evtools.ops.alignment.signals import cross_correlation, summit
from evtools.ops.opencv import cv2

_LEAST_BINS, _MOST_BINS = 400, 2**18
_FINEST_US = 16
_COARSEST_US = 2_000
_LEAST_SIGMAS = 9
# Whatever repeats, such as mains flicker or a DAVIS's frame readout, has rival peaks.
_LEAST_LEAD = 2.0
_PEAK_BINS = 8
_TAPERED = 0.3
# Over a recording, unknown drift smears the peak by about this.
_SMEAR = 20e-6


def coincidence(a: Array, a_bin_us: int, b: Array, b_bin_us: int) -> Reading | None:
    """From each camera's events per bin. Bins are powers of two."""
    longest = max(len(a) * a_bin_us, len(b) * b_bin_us)
    bin_us = max(a_bin_us, b_bin_us, _FINEST_US)
    while longest / bin_us > _MOST_BINS:
        bin_us *= 2
    while bin_us < _COARSEST_US:
        rates = [
            np.add.reduceat(counts, np.arange(0, len(counts), bin_us // own))
            for counts, own in ((a, a_bin_us), (b, b_bin_us))
        ]
        if min(map(np.count_nonzero, rates)) < _LEAST_BINS:
            break
        a_jumps, b_jumps = map(_jumps, rates)
        curve = cross_correlation(a_jumps[:, None], b_jumps[:, None])
        place = int(curve.argmax())
        others = np.delete(curve, slice(max(place - _PEAK_BINS, 0), place + _PEAK_BINS + 1))
        noise = a_jumps.std() * b_jumps.std() * np.sqrt(min(len(a_jumps), len(b_jumps)))
        if curve[place] > max(_LEAST_SIGMAS * noise, _LEAST_LEAD * abs(others).max()):
            offset = (summit(curve, place) + 1 - len(a_jumps)) * bin_us
            return Reading(
                Clock(offset),
                bin_us / 4 + _SMEAR * longest,
                "sudden changes",
                whole=False,
                sure=False,
            )
        bin_us *= 4
    return None


def _jumps(counts: Array) -> Array:
    """What is sudden in the rate and does not repeat. No single burst may make a peak."""
    rate = np.sqrt(counts)
    jumps = rate - cv2.blur(rate[None], (2 * _PEAK_BINS + 1, 1))[0]
    # A recording's two ends are sudden too, and they are not in the scene.
    from_end = 1 - abs(np.linspace(-1, 1, len(jumps), dtype=np.float32))
    jumps *= np.sin(np.minimum(from_end / _TAPERED, 1) * np.pi / 2) ** 2
    limit = 3 * jumps.std()
    spectrum = np.fft.rfft(
        jumps.clip(-limit, limit), 2 * cv2.getOptimalDFTSize(len(jumps) // 2 + 1)
    )
    strengths = abs(spectrum)
    return np.fft.irfft(spectrum / strengths.clip(1.5 * np.median(strengths) + 1e-9))[: len(jumps)]
