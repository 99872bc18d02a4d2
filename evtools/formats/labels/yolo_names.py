"""What the names of YOLO files tell: a picture, or a recording with a time or a frame number."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from evtools.formats.labels.images import LabelledImage, LabelledRecording, Numbering, labels_of
from evtools.formats.listing import PICTURE_SUFFIXES, UNREAD_SUFFIXES

_TIMED = re.compile(r"(.+)_(-?\d{1,16})us")
_NUMBERED = re.compile(r"(?:(.*?)[-_ .])??(frame|image|img)?[-_ ]?(\d{1,9})", re.IGNORECASE)
_UNTELLING_FOLDER = re.compile(r"(?i)labels?|train|val|valid|test|obj_\w+_data")
# CVAT writes one of these with its labels.
_CVAT_FILES = "obj.data", "train.txt", "Train.txt"
_SUFFIXES = sorted(PICTURE_SUFFIXES - UNREAD_SUFFIXES, key=lambda each: each not in ".jpg.png")


def timed_name(recording: str, t_us: int) -> str:
    return f"{recording}_{t_us:012d}us"


def recording_in_name(file: Path) -> str:
    return timed[1] if (timed := _TIMED.fullmatch(file.stem)) else file.stem


def picture_of(file: Path) -> Path | None:
    """It lies beside its labels, or in a twin of their tree that is named `images`."""
    above, found, below = file.absolute().as_posix().rpartition("/labels/")
    places = [Path(f"{above}/images/{below}")] * bool(found) + [file]
    suffixes = [*_SUFFIXES, *map(str.upper, _SUFFIXES)]
    candidates = (place.with_suffix(suffix) for suffix in suffixes for place in places)
    return next(filter(Path.is_file, candidates), None)


def recordings_of(root: Path, images: Mapping[Path, LabelledImage]) -> list[LabelledRecording]:
    timed: dict[str, list[tuple[int, LabelledImage]]] = defaultdict(list)
    numbered: dict[str | Path, list[tuple[Path, re.Match[str]]]] = defaultdict(list)
    for file, image in images.items():
        if match := _TIMED.fullmatch(file.stem):
            timed[match[1]].append((int(match[2]), image))
        elif match := _NUMBERED.fullmatch(file.stem):
            numbered[match[1] or file.parent].append((file, match))

    def recording(
        file: Path, name: str, frames: list[tuple[int, LabelledImage]]
    ) -> LabelledRecording:
        load = partial(labels_of, name, frames)
        return LabelledRecording(file, (name,), load, images=[image for _, image in frames])

    found = [recording(root / name, name, frames) for name, frames in timed.items()]
    for key, files in numbered.items():
        name = key if isinstance(key, str) else _telling_name(key)
        frames = [(int(match[3]), images[file]) for file, match in files]
        # A video's own name may end in `_frame`.
        whole_name = files[0][0].stem.rpartition("_")[0]
        found.append(
            recording(files[0][0], name, frames)._replace(
                names=(name, whole_name),
                is_named=isinstance(key, str),
                numbering=Numbering(_first_number(files)),
            )
        )
    return found


def _telling_name(folder: Path) -> str:
    names = folder.resolve().parts[::-1]
    return next(name for name in names if not _UNTELLING_FOLDER.fullmatch(name))


def _first_number(files: list[tuple[Path, re.Match[str]]]) -> int | None:
    """ultralytics writes `clip_1` for the first frame, and CVAT `frame_000000`."""
    if any(int(match[3]) == 0 for _, match in files):
        return 0
    if all(file.stem == f"{match[1]}_{int(match[3])}" for file, match in files):
        return 1
    places = files[0][0].resolve().parents[:3]
    is_cvat = any((place / name).is_file() for place in places for name in _CVAT_FILES)
    return 0 if is_cvat and all(re.fullmatch(r"frame_\d{6}", f.stem) for f, _ in files) else None
