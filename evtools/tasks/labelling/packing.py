"""Writing a recording with its new labels as a packed file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evtools.core.errors import reading
from evtools.core.labels import Labels
from evtools.core.output import check_output, publishing
from evtools.core.progress import silent
from evtools.core.recording import Recording
from evtools.core.track import Track
from evtools.formats.packed import layout
from evtools.formats.packed.relabelling import check_relabellable, copy_with_labels
from evtools.formats.targets import TARGETS
from evtools.tasks.labelling.subject import Subject
from evtools.tasks.opening import every_device
from evtools.tasks.packing.labelling import with_labels
from evtools.tasks.writing import write_recordings


class PackedOutput:
    """Every device is kept. Those of the subject get the labels.

    Making one checks all that it can, since the labels may take hours to come.
    """

    def __init__(self, subject: Subject, path: Path, force: bool, others: Sequence[Path]) -> None:
        self._subject, self._path, self._force, self._others = subject, path, force, others
        recording = subject.recording
        self._devices = [each.device for each in subject.devices]
        edits = recording.given_size, recording.segment, recording.max_disorder_us
        self._copies = (
            recording.format == "packed"
            and recording.reader.source.is_file
            and not (recording.is_clipped or recording.drop_outside)
            and all(edit is None for edit in edits)
        )
        # A copy loses nothing, and so may take its original's place.
        self._inputs = [*others, *([] if self._copies else recording.inputs)]
        check_output(path, force=force, inputs=self._inputs)
        if self._copies:
            with reading(recording.path):
                check_relabellable(recording.path, self._devices)

    def write(self, labels: Labels, method: str) -> None:
        subject, path = self._subject, self._path
        if self._copies:
            with publishing(path, force=self._force, inputs=self._inputs) as staged:
                copy_with_labels(subject.recording.path, staged, labels, self._devices, method)
            return

        def edit(recording: Recording, track: Track) -> Track:
            if recording.device not in self._devices:
                return track
            described = replace(track, provenance={**track.provenance, layout.LABELLING: method})
            return with_labels(described, [labels], replace_own=True)

        write_recordings(
            every_device(subject.recording),
            path,
            TARGETS["packed"],
            force=self._force,
            progress=silent,
            edit=edit,
            other_inputs=self._others,
        )
