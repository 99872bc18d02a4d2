"""`run.json`: all that is needed, beside the weights, to build a trained network and feed it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from evtools.core.errors import EvtoolsError, InputError, reading
from evtools.core.version import __version__
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.views import Shown

FILE = "run.json"
WEIGHTS = "front.safetensors"
VERSION = 1
_VERSION_KEY = "evtools_run_version"
TEACHER_FILES = "teacher.pt", "teacher"


@dataclass(frozen=True)
class Description:
    """docs/runs.md says what each field holds."""

    teacher: str
    teacher_file: str
    image_size: int | None
    front: str
    middle: str
    trim: bool
    classes: list[str]
    input: NetworkInput
    band_names: list[str | None]
    device: int | None
    bands: list[str] | None
    shown: Shown
    size: tuple[int, int]
    training: dict[str, Any]

    def as_json(self) -> dict[str, Any]:
        versions = {_VERSION_KEY: VERSION, "evtools_version": __version__, "kind": "graft"}
        # Through text, so that it equals what is read back.
        return json.loads(json.dumps(versions | asdict(self), default=lambda value: value.item()))


def is_run(path: Path) -> bool:
    return (path / FILE).is_file()


def read_description(folder: Path) -> Description:
    if not is_run(folder):
        raise InputError(
            f"{folder}: is no run, as it has no {FILE}. `evtools graft train` makes one"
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
    values = {name: stored[name] for name in Description.__annotations__}
    if values["teacher_file"] not in TEACHER_FILES:
        raise ValueError(f"teacher_file must be {' or '.join(TEACHER_FILES)}")
    width, height = values.pop("size")
    parts: dict[str, Any] = {
        "input": NetworkInput(**values["input"]),
        "shown": Shown(**values["shown"]),
    }
    return Description(**values | parts, size=(width, height))
