"""NPZ with an array for each column, as `np.savez` writes it."""

import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from evtools.core.track import Track
from evtools.formats.tables import STORED_TYPES, stored_columns

_COPY_BYTES = 2**20


def write(file: BinaryIO, tracks: Sequence[Track]) -> None:
    (track,) = tracks
    with ExitStack() as resources:
        # A member is written whole, with its length first, so the columns wait on the same disk.
        folder = Path(file.name).resolve().parent
        waiting: dict[str, IO[bytes]] = {
            name: resources.enter_context(tempfile.TemporaryFile(dir=folder))
            for name in STORED_TYPES
        }
        n_events = 0
        for events in track.events():
            n_events += len(events)
            for name, column in stored_columns(events).items():
                waiting[name].write(column.data)
        archive = resources.enter_context(zipfile.ZipFile(file, "w"))
        for name, spool in waiting.items():
            header = {"descr": STORED_TYPES[name], "fortran_order": False, "shape": (n_events,)}
            with spool, archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                spool.seek(0)
                shutil.copyfileobj(spool, member, _COPY_BYTES)
        for name, side in zip(("width", "height"), track.size() or (), strict=False):
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, np.array(side))
