"""Comparing two cameras' pictures block by block: how alike they are, and which way B is off."""

from typing import NamedTuple

import numpy as np
from numba import njit

from evtools.core.columns import Array

SIDE = 8
# A block with less than this share of the usual energy holds only noise.
_FAINT = 0.01
_N_SUMS = 13
# Where each entry of the symmetric 3x3 curvature lies among the sums.
_CURVATURE = np.array([[3, 4, 5], [4, 6, 7], [5, 7, 8]])


class Blocks(NamedTuple):
    """Weighted sums, a row for each block that has something in both pictures.

    The axes are x and y in cells, and time in the span between a window's two pictures. If B
    shows at each place what A shows d further on, `pull` is `curvature @ d`. The curvature pairs
    A's slopes with B's, so that neither camera's noise is in it.
    """

    places: Array
    windows: Array
    pull: Array
    curvature: Array
    energy: Array
    """Of the slopes across the picture: the curvature that identical pictures would have."""
    time_energy: Array

    @property
    def agreement(self) -> Array:
        return self.curvature[:, 0, 0] + self.curvature[:, 1, 1]

    @classmethod
    def joined(cls, parts: list[Blocks]) -> Blocks:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def block_sums(a: Array, b: Array, mask: Array) -> Array:
    """`a` and `b` are (windows, channels, 2, height, width), each a picture and a later one."""
    if a.shape != b.shape or a.shape[2:] != (2, *mask.shape):
        raise ValueError("the pictures to compare differ in shape")
    sums = np.zeros((len(a), *(-(-side // SIDE) for side in mask.shape), _N_SUMS), np.float32)
    _sum_blocks(a, b, mask.astype(np.float32), sums)
    return sums


def weighed(sums: Array, numbers: Array) -> Blocks:
    """Blocks count alike once they stand above the usual, so that no bright thing rules."""
    energies = np.sqrt(sums[..., 9].astype(float) * sums[..., 10])
    usual = (energies**2).sum() / (energies.sum() or 1)
    windows, rows, columns = np.nonzero(energies > usual * _FAINT)
    found, energy = sums[windows, rows, columns].astype(float), energies[windows, rows, columns]
    weights = 1 / (energy + usual / 4)
    places = np.column_stack([columns * SIDE + (SIDE - 1) / 2, rows * SIDE + (SIDE - 1) / 2])
    return Blocks(
        places,
        numbers[windows],
        found[:, :3] * weights[:, None],
        found[:, _CURVATURE] * weights[:, None, None],
        energy * weights,
        np.sqrt(found[:, 11] * found[:, 12]) * weights,
    )


@njit(cache=True, nogil=True, fastmath=True)
def _sum_blocks(a: Array, b: Array, mask: Array, sums: Array) -> None:
    height, width = mask.shape
    half, quarter = np.float32(0.5), np.float32(0.25)
    # For each camera, a row's value and its slopes in x, y and time.
    terms = np.zeros((2, 4, width), np.float32)
    totals = np.zeros((_N_SUMS, width), np.float32)
    for window in range(len(a)):
        for row in range(sums.shape[1]):
            totals[:] = 0
            for channel in range(a.shape[1]):
                for y in range(max(row * SIDE, 1), min(row * SIDE + SIDE, height - 1)):
                    _slopes(a[window, channel], y, mask[y], half, quarter, terms[0])
                    _slopes(b[window, channel], y, mask[y], half, quarter, terms[1])
                    _products(terms[0], terms[1], half, totals)
            for kind in range(_N_SUMS):
                for x in range(width):
                    sums[window, row, x // SIDE, kind] += totals[kind, x]


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _slopes(pair: Array, y: int, mask: Array, half: float, quarter: float, out: Array) -> None:
    early, late = pair[0, y], pair[1, y]
    for x in range(len(mask)):
        out[0, x] = (early[x] + late[x]) * half * mask[x]
        out[3, x] = (late[x] - early[x]) * mask[x]
    for x in range(len(mask)):
        below, above = pair[0, y + 1, x] + pair[1, y + 1, x], pair[0, y - 1, x] + pair[1, y - 1, x]
        out[2, x] = (below - above) * quarter * mask[x]
    for x in range(len(mask) - 2):
        out[1, x + 1] = (early[x + 2] + late[x + 2] - early[x] - late[x]) * quarter * mask[x + 1]


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _products(a: Array, b: Array, half: float, totals: Array) -> None:
    width, kind = a.shape[1], 3
    for i in range(1, 4):
        for x in range(width):
            totals[i - 1, x] += (b[0, x] * a[i, x] - a[0, x] * b[i, x]) * half
        for j in range(i, 4):
            for x in range(width):
                totals[kind, x] += (a[i, x] * b[j, x] + a[j, x] * b[i, x]) * half
            kind += 1
    for x in range(width):
        totals[9, x] += a[1, x] * a[1, x] + a[2, x] * a[2, x]
        totals[10, x] += b[1, x] * b[1, x] + b[2, x] * b[2, x]
    for x in range(width):
        totals[11, x] += a[3, x] * a[3, x]
        totals[12, x] += b[3, x] * b[3, x]
