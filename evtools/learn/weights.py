"""Finding a model's file, and telling it from all others. Nothing here imports torch."""

import hashlib
import re
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from evtools.core.cache import cache_folder
from evtools.core.errors import InputError, reading
from evtools.core.output import publishing_file

RELEASE_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
_OFFICIAL = re.compile(
    r"(yolo(v8|v9|v10|11|12|26)[bcelmnstx](-(seg|pose|oiv7|grayscale|world|worldv2))?"
    r"|yolov5[lmnsx]6?u|yolov3(-spp|-tiny)?u|rtdetr-[lx])\.pt"
)
_TIMEOUT_S = 30


def is_official(name: str) -> bool:
    return _OFFICIAL.fullmatch(name) is not None


def checkpoint_file(path: Path) -> Path:
    """The path itself, unless it is only the name of official weights: those are fetched once."""
    if path.exists() or not is_official(str(path)):
        return path
    if not (kept := cache_folder() / "weights" / path).exists():
        try:
            with urlopen(url := f"{RELEASE_URL}/{path}", timeout=_TIMEOUT_S) as response:
                content = response.read()
        except (OSError, HTTPException) as error:
            raise InputError(
                f"{path}: is not here, and cannot be fetched ({error}). Download {url}, and give "
                "the path of the file"
            ) from error
        with publishing_file(kept, force=True, inputs=()) as file:
            file.write(content)
    return kept


def content_hash(*paths: Path) -> str:
    total = hashlib.sha256()
    for path in paths:
        with reading(path), path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
