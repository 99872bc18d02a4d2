"""Correlating series over time."""

import numpy as np

from evtools.core.columns import Array
from evtools.ops.opencv import cv2


def cross_correlation(a: Array, b: Array) -> Array:
    """The sum of `a[t] * b[t + lag]` over t and the last axis, for lags from `1 - len(a)` up."""
    n_lags = len(a) + len(b) - 1
    n_padded = cv2.getOptimalDFTSize(n_lags)
    spectra = np.fft.rfft(a[::-1], n_padded, axis=0) * np.fft.rfft(b, n_padded, axis=0)
    return np.fft.irfft(spectra.sum(axis=-1), n_padded, axis=0)[:n_lags]


def summit(curve: Array, place: int) -> float:
    """The top of the parabola through a peak and its neighbours."""
    if not 0 < place < len(curve) - 1:
        return float(place)
    before, peak, after = curve[place - 1 : place + 2]
    bend = before - 2 * peak + after
    return float(place + (np.clip((before - after) / (2 * bend), -1, 1) if bend < 0 else 0))
