"""Writing labels that come piece by piece."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from evtools.core.labels import Labels, join_labels
from evtools.core.output import publishing_file
from evtools.core.stdout import is_stdout, writing_stdout
from evtools.formats.labels.coco_writer import CocoStream
from evtools.formats.labels.tables import Frames
from evtools.formats.labels.writing import label_target, write_labels
from evtools.formats.sinks.registry import extension


@contextmanager
def label_stream(
    output: str | os.PathLike[str],
    *,
    to: str | None,
    classes: Sequence[str],
    force: bool,
    inputs: Sequence[Path],
    frames: Mapping[str, Frames] | None,
) -> Iterator[Callable[[Labels], None]]:
    """One COCO file takes each piece at once. Other outputs are written at the end."""
    if label_target(output, to).name != "coco" or not (is_stdout(output) or extension(output)):
        pieces: list[Labels] = []
        yield pieces.append
        if pieces:
            whole = join_labels(pieces)
            write_labels(
                whole, output, to=to, classes=classes, force=force, inputs=inputs, frames=frames
            )
        return
    with ExitStack() as resources:

        @cache
        def stream() -> CocoStream:
            if is_stdout(output):
                return CocoStream(resources.enter_context(writing_stdout(False)), classes)
            file = publishing_file(Path(output), force=force, inputs=inputs)
            return CocoStream(resources.enter_context(file), classes)

        yield lambda labels: stream().add(labels)
        if stream.cache_info().currsize:
            stream().finish()
