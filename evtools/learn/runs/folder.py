"""Making a run's folder, and the files that training keeps up to date in it."""

import csv
import io
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from evtools.core.errors import InputError, OutputError, reading
from evtools.core.output import check_output, publishing, publishing_file
from evtools.core.wording import listed
from evtools.learn.runs import description
from evtools.learn.runs.description import FIGURES, Description

CHECKPOINT = "checkpoint.safetensors"
METRICS, CURVES, SAMPLES = "metrics.csv", "curves.png", "samples.png"
REPORT = "report.txt"
_WEIGHTS = [kind.WEIGHTS for kind in description.KINDS.values()]
_FILES = {*_WEIGHTS, CHECKPOINT, METRICS, CURVES, SAMPLES, REPORT, FIGURES, description.FILE}


class RunFolder:
    def __init__(self, path: Path, *, force: bool, resume: bool) -> None:
        """Refuses a folder that cannot be used, before any work."""
        self.path, self._force = path, force
        self.is_resumed = resume and description.is_run(path)
        if description.is_run(path) and not (force or resume):
            raise OutputError(
                f"{path}: already holds a run. Give --resume to go on with it, or --force to "
                "replace it"
            )
        if not self.is_resumed:
            check_output(path, force=force, owns=_owns)

    def begin(
        self, described: Description, copy: Callable[[Path], object] = lambda folder: None
    ) -> None:
        """`copy` puts what else the run needs in a folder."""
        if self.is_resumed:
            self._check_same(description.read_description(self.path).as_json(), described.as_json())
            return
        with publishing(self.path, force=self._force, owns=_owns) as staged:
            staged.mkdir()
            copy(staged)
            (staged / description.FILE).write_text(json.dumps(described.as_json(), indent=2) + "\n")

    @property
    def is_finished(self) -> bool:
        has_weights = any((self.path / name).exists() for name in _WEIGHTS)
        return has_weights and (self.path / FIGURES).exists()

    def finish(self, text: str, figures: Mapping[str, Any]) -> None:
        self.write(REPORT, text)
        self.write(FIGURES, json.dumps(figures, indent=2) + "\n")
        (self.path / CHECKPOINT).unlink(missing_ok=True)

    def read_figures(self) -> dict[str, Any]:
        return json.loads((self.path / FIGURES).read_bytes())

    def write(self, name: str, content: bytes | str) -> None:
        with publishing_file(self.path / name, force=True, inputs=()) as file:
            file.write(content.encode() if isinstance(content, str) else content)

    def write_tensors(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        # Copies, as safetensors refuses tensors that share memory.
        self.write(
            name, save({key: each.cpu().contiguous().clone() for key, each in tensors.items()})
        )

    def write_metrics(self, rows: Sequence[Mapping[str, float | None]]) -> None:
        table = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
        self.write(METRICS, text.getvalue())

    def read_metrics(self) -> list[dict[str, float | None]]:
        if not (path := self.path / METRICS).exists():
            return []
        with reading(path), path.open() as file:
            try:
                rows = list(csv.DictReader(file))
                return [{key: json.loads(text or "null") for key, text in r.items()} for r in rows]
            except (ValueError, TypeError) as error:
                raise InputError("was changed. Delete it, and resume without it") from error

    def _check_same(self, stored: Any, wanted: Any) -> None:
        old, new = dict(_leaves(stored)), dict(_leaves(wanted))
        # A setting that the run does not mention did not exist when it began.
        changed = [key for key in new if old.get(key, new[key]) != new[key]]
        changes = [f"{key} was {str(old[key])[:80]}" for key in changed]
        if changes:
            raise OutputError(
                f"{self.path}: was begun with other settings or data: {listed(changes, 4)}. Give "
                "the same ones to resume it, or --force without --resume to begin again"
            )


@contextmanager
def tensors_in(path: Path) -> Iterator[dict[str, Tensor]]:
    """Within the block, tensors that do not fit their network are also the file's fault."""
    with reading(path):
        try:
            yield load_file(path)
        except (SafetensorError, RuntimeError, LookupError, ValueError) as error:
            cause = str(error).strip().split("\n")[-1].strip()[:200]
            raise InputError(f"is damaged, or another run's ({cause}). Copy it again") from error


def _owns(name: str) -> bool:
    # A kill may leave the folder in which a file was being written.
    return name in _FILES or name in description.TEACHER_FILES or name.startswith(".evtools-")


def _leaves(tree: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", leaf) for inner, leaf in _leaves(value))
        elif key != "evtools_version":
            yield key, value
