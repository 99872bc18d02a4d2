"""`pack`: recordings into one HDF5 file, a device for each camera."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from evtools.core.bands import BandNames, name_bands
from evtools.core.errors import SettingsError
from evtools.core.numbering import ClassNumbers
from evtools.core.progress import Progress, silent
from evtools.core.recording import Recording
from evtools.core.rig import Alignment, Rig
from evtools.core.track import Track
from evtools.formats.sinks.registry import extension
from evtools.formats.targets import TARGETS
from evtools.tasks.opening import AnyPath, Selection
from evtools.tasks.packing.aligning import Aligner
from evtools.tasks.packing.inputs import open_inputs
from evtools.tasks.packing.naming import named_bands, with_names
from evtools.tasks.packing.rigs import AnyRig, devices_to_align
from evtools.tasks.writing import write_recordings

Edits = dict[int, list[Callable[[Track], Track]]]
"""By device, in the order to apply them."""


class Packed(NamedTuple):
    """The events that were written, and by device number what each rig did."""

    n_events: int
    alignments: dict[int, Alignment]


def pack(
    sources: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    *,
    frames: AnyPath | Sequence[AnyPath] = (),
    align: AnyRig | Sequence[AnyRig] = (),
    same_clocks: bool = False,
    labels: AnyPath | Sequence[AnyPath] = (),
    band_names: BandNames | None = None,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> Packed:
    """Pack every camera of each source, or only the one that `device` names.

    frames: videos, folders or stacks, each a further device with frames alone.
    align: a rig for each device after the first, which puts it on the first one's clock and
        pixels. Without rigs, each keeps its own.
    same_clocks: take a rig's clock offset even if it was measured on other takes.
    labels: files of boxes, for the devices that they mention.
    band_names: such as `gray:550,ir:850`, for the bands of all devices in order.

    `start` and `end` count from the first camera's first event.
    """
    paths, videos, rigs, label_files = map(_listed, (sources, frames, align, labels))
    if not paths and not videos:
        raise SettingsError("name at least one recording to pack")
    if extension(output) != "h5":
        raise SettingsError(f"{output}: the output must be a file that ends in .h5")
    if same_clocks and not rigs:
        raise SettingsError("--same-clocks goes with --align")
    names = None if band_names is None else name_bands(band_names)
    with open_inputs(paths, videos, selection) as recordings:
        edits: Edits = defaultdict(list)
        aligners = {}
        for number, rig in zip(devices_to_align(recordings, len(rigs)), rigs, strict=True):
            aligner = aligners[number] = Aligner(
                rig, recordings[0], recordings[number], same_clocks
            )
            recordings[0], recordings[number] = aligner.ref, aligner.other
        if label_files:
            _add_labels(edits, recordings, label_files)
        bands = [] if names is None else named_bands(recordings, names)
        for number in {band.device for band in bands}:
            edits[number].append(
                partial(with_names, bands=[b for b in bands if b.device == number])
            )
        for number, aligner in aligners.items():
            edits[0].append(aligner.watching)
            edits[number].append(aligner.aligned)

        def edit(recording: Recording, track: Track) -> Track:
            for step in edits[next(n for n, each in enumerate(recordings) if each is recording)]:
                track = step(track)
            return track

        files = [*label_files, *rigs, selection.get("timestamps")]
        written = write_recordings(
            recordings,
            output,
            TARGETS["packed"],
            force=force,
            progress=progress,
            edit=edit,
            other_inputs=[Path(file) for file in files if isinstance(file, str | PathLike)],
        )
    return Packed(written.n_events, {number: each.alignment for number, each in aligners.items()})


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | PathLike | Rig) else list(given or ())


def _add_labels(edits: Edits, recordings: Sequence[Recording], files: Sequence[AnyPath]) -> None:
    from evtools.formats.labels.reading import read_labels
    from evtools.tasks.packing.labelling import labels_by_device, with_labels

    found = [labels_by_device(read_labels(file), recordings) for file in files]
    add = partial(with_labels, replace_own=False, numbers=ClassNumbers())
    for number in {number for each in found for number in each}:
        added = [each[number] for each in found if number in each]
        edits[number].append(partial(add, labels=added))
