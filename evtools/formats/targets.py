"""The formats that a recording can be written in. A new one is one module and one row here."""

import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from evtools.core.choices import TargetName, check_choice
from evtools.core.errors import SettingsError
from evtools.core.events import Events
from evtools.core.reader import ALL_KINDS
from evtools.core.samples import Frame, Imu, Triggers
from evtools.core.stdout import is_stdout
from evtools.core.track import Track

Write = Callable[[BinaryIO, Sequence[Track]], None]
# Names that promise a format, or a compression, that is not written.
_READ_ONLY_SUFFIXES = (".gz", ".zst", ".zip", ".bz2", ".xz", ".npy", ".bag", ".es")


class Target(NamedTuple):
    """A writer is given only the kinds that it `carries`.

    Without `bands` it gets their events merged, and without `devices` one track. With `streams`
    it never seeks, and so can write to a pipe. With `triggers_first` every trigger comes before
    the first event, so that it can merge them into one stream. With `marks_end` a reader can tell
    that a stream is cut.
    """

    title: str
    suffixes: tuple[str, ...]
    writer: str
    carries: tuple[type, ...] = (Events,)
    bands: bool = False
    devices: bool = False
    streams: bool = False
    triggers_first: bool = False
    marks_end: bool = False

    def load(self) -> Write:
        write: Write = pkgutil.resolve_name(f"evtools.formats.{self.writer}")
        return write


# Where two share a suffix, the first has it.
TARGETS = {
    "packed": Target(
        "packed HDF5", (".h5", ".hdf5"), "packed.writer:write", ALL_KINDS, bands=True, devices=True
    ),
    "dsec": Target("DSEC-style HDF5", (".h5", ".hdf5"), "hdf5.dsec_writer:write"),
    "evt3": Target(
        "EVT3",
        (".raw",),
        "prophesee.raw_writer:write_evt3",
        (Events, Triggers),
        streams=True,
        triggers_first=True,
    ),
    "evt2": Target(
        "EVT2",
        (".raw",),
        "prophesee.raw_writer:write_evt2",
        (Events, Triggers),
        streams=True,
        triggers_first=True,
    ),
    "dat": Target("DAT", (".dat",), "prophesee.dat_writer:write", streams=True),
    "aedat4": Target(
        "AEDAT 4",
        (".aedat4", ".aedat"),
        "aedat4.writer:write",
        (Events, Frame, Imu, Triggers),
        devices=True,
    ),
    "csv": Target("CSV", (".csv",), "text.writer:write", streams=True),
    "npz": Target("NPZ", (".npz",), "arrays.npz_writer:write"),
    "parquet": Target("Parquet", (".parquet",), "arrays.parquet:write"),
    "arrow": Target(
        "an Arrow stream",
        (".arrows",),
        "arrays.pipe:write",
        ALL_KINDS,
        bands=True,
        streams=True,
        marks_end=True,
    ),
}


def target_for(output: str | os.PathLike[str], name: TargetName | None) -> Target:
    """The format that is named, or else the one that the output's extension asks for."""
    if name is not None:
        check_choice("--to", name, TargetName)
    if is_stdout(output):
        target = TARGETS[name or "arrow"]
        if not target.streams:
            choices = ", ".join(key for key, known in TARGETS.items() if known.streams)
            raise SettingsError(
                f"{target.title} cannot go to a pipe. Name a file, or use {choices}"
            )
        if name != "csv" and sys.stdout.isatty():
            raise SettingsError(
                "binary data cannot go to a terminal. Pipe it on, name a file, or give --to csv"
            )
        return target
    if os.fspath(output).endswith(("/", os.sep)):
        raise SettingsError(f"{output}: is a folder. Name a file to write")
    suffix = Path(output).suffix.lower()
    fitting = [target for target in TARGETS.values() if suffix in target.suffixes]
    if name is not None and fitting and TARGETS[name] not in fitting:
        usual = TARGETS[name].suffixes[0]
        raise SettingsError(f"{output}: --to {name} does not go with {suffix}. End it in {usual}")
    if not fitting and (name is None or suffix in _READ_ONLY_SUFFIXES):
        suffixes = ", ".join(dict.fromkeys(target.suffixes[0] for target in TARGETS.values()))
        raise SettingsError(
            f"{output}: end the output in one of {suffixes}"
            + ", or give --to" * (suffix not in _READ_ONLY_SUFFIXES)
        )
    return fitting[0] if name is None else TARGETS[name]
