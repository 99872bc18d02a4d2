"""The labels in a packed file, and a packed file that holds labels alone."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from evtools.core.errors import EvtoolsError, InputError, note, reading
from evtools.core.labels import Labels
from evtools.core.reader import Hints, Packet
from evtools.core.recording import Recording
from evtools.core.samples import Labelled
from evtools.core.track import Track
from evtools.formats.labels.images import Found, LabelledRecording
from evtools.formats.labels.tables import Batch, drawable
from evtools.formats.registry import open_reader


def recognizes(path: Path) -> bool:
    import h5py

    from evtools.formats.packed.reader import is_packed

    with reading(path), h5py.File(path) as file:
        return is_packed(file)


def read(path: Path, device: int | None = None) -> Found:
    """Those of one device: the first that has any, unless `device` names it."""
    with reading(path):
        reader = open_reader(path, Hints())
    with Recording(reader) as file:
        numbers = [n for n in range(file.n_devices) if device in (None, n)]
        if not numbers:
            raise InputError(f"{path}: has no device {device}. See `evtools info`")
        stored = {n: labels for n in numbers if (labels := Labels.stored_in(file.whole(n)))}
    if not stored:
        return Found()
    first, *others = stored
    if any(stored[other].boxes != stored[first].boxes for other in others):
        note(
            f"{path}: using the labels of device {first}, and not those of device {others[0]}. "
            "`evtools labels --device` takes out another's"
        )
    labels = drawable(stored[first])
    return Found(
        recordings=[LabelledRecording(path, (labels.recording,), lambda _: labels, is_named=False)]
    )


def holds_a_recording(path: Path) -> bool:
    with suppress(EvtoolsError), Recording(open_reader(path, Hints())) as file:
        return any(file.whole(number).reaches() for number in range(file.n_devices))
    return False


def write(file: BinaryIO, batch: Batch) -> Counter[str]:
    from evtools.formats.packed import writer

    (labels,) = batch.labels
    tables: list[Packet] = [batch.renumbered(labels.boxes), Labelled(labels.times)]
    track = Track(
        packets=lambda: ((None, table) for table in tables if table),
        size=lambda: labels.size,
        source=Path(labels.recording),
    )
    writer.write(file, [track])
    return Counter()
