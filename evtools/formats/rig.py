"""rig.json. docs/align.md lists its keys."""

import json
from dataclasses import asdict
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from evtools.core.errors import InputError, LimitError, reading
from evtools.core.limits import MAX_SIDE, MAX_TIME_US
from evtools.core.rig import Camera, Rig

VERSION = 1
MAX_RIG_BYTES = 2**20
_HUGE = 1e100
_MAPPING_KEYS = ("homography", "time_offset_us", "clock_drift_ppm")
_KEYS = (
    *("version", *_MAPPING_KEYS, "mirrored", "residual_px", "confidence"),
    *("method", "ref", "other", "comment"),
)
_NOT_A_RIG = "is no rig file ({}). `evtools align REF OTHER -o rig.json` writes one"


def read_rig(path: str | PathLike[str]) -> Rig:
    """A rig that `align` or a person wrote. What it leaves out changes nothing."""
    with reading(Path(path)), Path(path).open("rb") as file:
        if len(data := file.read(MAX_RIG_BYTES + 1)) > MAX_RIG_BYTES:
            raise LimitError(_NOT_A_RIG.format(f"it has over {MAX_RIG_BYTES:,} bytes"))
        return parse_rig(data)


def rig_fields(rig: Rig) -> dict[str, Any]:
    """The file's content, as `json.dumps` accepts it."""
    fields = {
        "version": VERSION,
        "homography": rig.homography,
        "time_offset_us": round(rig.time_offset_us),
        "clock_drift_ppm": rig.clock_drift_ppm,
        "mirrored": rig.mirrored,
        "residual_px": rig.residual_px,
        "confidence": rig.confidence,
        "method": rig.method,
        "ref": rig.ref and asdict(rig.ref),
        "other": rig.other and asdict(rig.other),
    }
    given = {key: value for key, value in fields.items() if value is not None}
    return dict(json.loads(json.dumps(given, default=lambda number: number.tolist())))


def rig_json(rig: Rig) -> str:
    """A line for each key, and one for each row of the homography."""
    fields = rig_fields(rig)
    texts = {key: json.dumps(value) for key, value in fields.items()}
    rows = ",\n".join(f"    {json.dumps(row)}" for row in fields["homography"])
    texts["homography"] = f"[\n{rows}\n  ]"
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in texts.items()) + "\n}\n"


def parse_rig(text: str | bytes) -> Rig:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(_NOT_A_RIG.format(f"not JSON: {error}")) from error
    if not isinstance(fields, dict):
        raise InputError(_NOT_A_RIG.format("not a JSON object"))
    if (version := _number(fields, "version") or VERSION) > VERSION:
        raise InputError(f"is a rig of version {version}. Upgrade evtools to read it")
    _check_keys(fields)
    rig = Rig(
        _homography(fields.get("homography", np.eye(3).tolist())),
        round(_number(fields, "time_offset_us") or 0),
        float(_number(fields, "clock_drift_ppm") or 0),
        _number(fields, "residual_px"),
        _number(fields, "confidence"),
        _camera(fields, "ref"),
        _camera(fields, "other"),
        None if fields.get("method") is None else str(fields["method"]),
    )
    rig.check()
    if fields.get("mirrored") is True and not rig.mirrored:
        raise InputError(
            "says `mirrored`, but its homography does not mirror, and only that moves pixels. "
            "For a sensor W wide, left and right swap with [[-1, 0, W - 1], [0, 1, 0], [0, 0, 1]]"
        )
    return rig


def _check_keys(fields: dict[str, Any]) -> None:
    for key in sorted(fields.keys() - {*_KEYS}):
        similar = get_close_matches(key.casefold(), _KEYS, 1)
        # Beside a whole mapping, a key that is like none of ours is its writer's own remark.
        if similar or not fields.keys() >= {*_MAPPING_KEYS}:
            fix = f"Is it `{similar[0]}`?" if similar else f"A rig has {', '.join(_MAPPING_KEYS)}"
            raise InputError(f"has the unknown key {key[:40]!r}. {fix}")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < _HUGE


def _number(fields: dict[str, Any], key: str) -> float | None:
    if (value := fields.get(key)) is not None and not _is_number(value):
        raise InputError(f"its {key} must be a finite number, not {json.dumps(value)[:40]}")
    return value


def _homography(rows: Any) -> Any:
    def is_three(items: object) -> bool:
        return isinstance(items, list) and len(items) == 3

    # `Rig.check` refuses the empty one.
    is_sound = is_three(rows) and all(is_three(row) and all(map(_is_number, row)) for row in rows)
    return np.array(rows if is_sound else [], np.float64)


def _camera(fields: dict[str, Any], key: str) -> Camera | None:
    match fields.get(key):
        case None:
            return None
        case {"name": str(name), "size": [int(width), int(height)], "first_us": int(first_us)} if (
            0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and abs(first_us) < MAX_TIME_US
        ):
            return Camera(name, (width, height), first_us)
    raise InputError(
        f"its `{key}` must hold a name, a size as [width, height] and first_us. Mend it, or "
        "leave it out"
    )
