"""Rectification maps: `rectify_map` in an HDF5 file, as DSEC ships it, or a .npy file."""

from os import PathLike
from pathlib import Path

import h5py
import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError, LimitError, reading
from evtools.formats.hdf5.base import parsing

DATASET = "rectify_map"
MAX_MAP_PIXELS = 2**24


def read_rectify_map(path: str | PathLike[str]) -> Array:
    """The (height, width, 2) array of the x and y that each pixel goes to."""
    with reading(Path(path)):
        with Path(path).open("rb") as file:
            is_npy = file.read(6) == np.lib.format.MAGIC_PREFIX
        if is_npy:
            return _read_npy(path)
        if not h5py.is_hdf5(path):
            raise InputError(f"is no rectification map. Give HDF5 with `{DATASET}`, or a .npy file")
        import hdf5plugin  # noqa: F401 (registers Blosc, which DSEC uses)

        with parsing(), h5py.File(path, "r") as file:
            if not isinstance(dataset := file.get(DATASET), h5py.Dataset):
                raise InputError(f"has no dataset `{DATASET}`. DSEC's is in rectify_map.h5")
            return _loaded(dataset)


def _read_npy(path: str | PathLike[str]) -> Array:
    try:
        # Mapped, so that a damaged header cannot ask for memory.
        stored = np.load(path, mmap_mode="r")
    except Exception as error:  # NumPy parses the header as Python, which fails in many ways.
        raise InputError(f"is damaged, or no array of numbers ({error})") from error
    return _loaded(stored)


def _loaded(stored: Array) -> Array:
    if (
        stored.ndim != 3
        or stored.shape[2] != 2
        or not stored.size
        or stored.dtype.kind not in "iuf"
    ):
        raise InputError(
            f"holds {stored.dtype} of shape {stored.shape}, and a rectification map is numbers of "
            "shape (height, width, 2)"
        )
    if stored.size > 2 * MAX_MAP_PIXELS:
        raise LimitError(f"maps {stored.size // 2:,} pixels, and the limit is {MAX_MAP_PIXELS:,}")
    with np.errstate(all="ignore"):
        return np.array(stored[()], np.float64)
