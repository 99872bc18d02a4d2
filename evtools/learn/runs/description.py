"""`run.json`: all that is needed, beside the weights, to build a trained network and feed it."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

from evtools.core.errors import EvtoolsError, InputError, reading
from evtools.core.version import __version__
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.views import Shown

FILE, FIGURES = "run.json", "report.json"
VERSION = 2
_VERSION_KEY = "evtools_run_version"
TEACHER_FILES = "teacher.pt", "teacher"


@dataclass(frozen=True)
class Description:
    """docs/runs.md says what each field holds."""

    KIND: ClassVar[str]
    WEIGHTS: ClassVar[str]

    image_size: int | None
    trim: bool
    classes: list[str]
    input: NetworkInput
    band_names: list[str | None]
    device: int | None
    bands: list[str] | None
    size: tuple[int, int]
    training: dict[str, Any]

    def as_json(self) -> dict[str, Any]:
        versions = {_VERSION_KEY: VERSION, "evtools_version": __version__, "kind": self.KIND}
        # Through text, so that it equals what is read back.
        return json.loads(json.dumps(versions | asdict(self), default=lambda value: value.item()))


@dataclass(frozen=True)
class GraftDescription(Description):
    KIND = "graft"
    WEIGHTS = "front.safetensors"

    teacher: str
    teacher_file: str
    front: str
    middle: str
    shown: Shown

    def __post_init__(self) -> None:
        if self.teacher_file not in TEACHER_FILES:
            raise ValueError(f"teacher_file must be {' or '.join(TEACHER_FILES)}")


@dataclass(frozen=True)
class DetectorDescription(Description):
    KIND = "detector"
    WEIGHTS = "weights.safetensors"

    model: str
    architecture: dict[str, Any]


KINDS = {kind.KIND: kind for kind in (GraftDescription, DetectorDescription)}


def is_run(path: Path) -> bool:
    return (path / FILE).is_file()


def read_description(folder: Path) -> Description:
    if not is_run(folder):
        raise InputError(
            f"{folder}: is no run, as it has no {FILE}. `graft train` and `detect train` make one"
        )
    with reading(folder / FILE):
        try:
            stored = json.loads((folder / FILE).read_bytes())
            if (version := stored[_VERSION_KEY]) <= VERSION:
                return _description(stored)
        except (ValueError, TypeError, KeyError, EvtoolsError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"is damaged ({cause}). Copy the run again") from error
        raise InputError(f"is in run format version {version}. Upgrade evtools to read it")


def _description(stored: dict[str, Any]) -> Description:
    kind = KINDS[stored["kind"]]
    values = {field.name: stored[field.name] for field in fields(kind)}
    width, height = values["size"]
    values |= {"input": NetworkInput(**values["input"]), "size": (width, height)}
    if "shown" in values:
        values["shown"] = Shown(**values["shown"])
    return kind(**values)
