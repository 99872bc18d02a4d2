"""What the readers of every HDF5 layout share."""

from collections.abc import Iterator
from contextlib import contextmanager

import h5py

from evtools.core.errors import EvtoolsError, InputError
from evtools.core.reader import Hints, Reader
from evtools.core.source import Source


@contextmanager
def parsing() -> Iterator[None]:
    """h5py reports a damaged or odd tree through many kinds of exception."""
    try:
        yield
    except EvtoolsError:
        raise
    except (
        *(OSError, RuntimeError, LookupError, ArithmeticError),
        *(ValueError, TypeError, AttributeError),
    ) as error:
        if "truncated file" in str(error):
            raise InputError(
                "is cut short, and HDF5 cannot be read in part. Copy or write it again"
            ) from error
        raise InputError(f"is damaged, or not laid out as expected ({error})") from error


class Hdf5Reader(Reader):
    # Simulators may order events by video frame only.
    max_disorder_us = 100_000
    seeks = True

    def __init__(self, source: Source, hints: Hints, file: h5py.File) -> None:
        super().__init__(source, hints)
        self._file = file

    def close(self) -> None:
        self._file.close()

    def _check_open(self) -> None:
        if not self._file:
            raise InputError("is closed. Read inside the `with` block that opened it")


def text_of(attribute: object) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)
