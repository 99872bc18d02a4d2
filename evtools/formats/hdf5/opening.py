"""Telling an HDF5 file's layout from its tree."""

import pkgutil

import h5py

from evtools.core.reader import Hints, Reader
from evtools.core.source import Source
from evtools.formats.hdf5.attributes import check_heaps
from evtools.formats.hdf5.base import parsing
from evtools.formats.packed.reader import is_packed


def open_hdf5(source: Source, hints: Hints) -> Reader:
    with parsing():
        if source.is_file:
            file = h5py.File(source.path, "r", locking="best-effort")
        else:
            file = h5py.File(source.open_seekable(), "r")
        try:
            check_heaps(source, file)
            if is_packed(file):
                name = "packed.reader:PackedReader"
            elif "CD/events" in file:
                name = "prophesee.hdf5:PropheseeHdf5Reader"
            else:
                name = "hdf5.reader:DialectReader"
            reader: Reader = pkgutil.resolve_name(f"evtools.formats.{name}")(source, hints, file)
            return reader
        except BaseException:
            file.close()
            raise
