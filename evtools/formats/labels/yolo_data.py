"""What lies beside YOLO labels: the names of their classes, in a list or a data YAML."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from evtools.core.errors import InputError, reading
from evtools.core.limits import Size
from evtools.core.units import parse_size
from evtools.formats.labels.images import as_name, text_of, whole_number
from evtools.formats.listing import files_in

YAML_SUFFIXES = (".yaml", ".yml")
NAME_LISTS = ("classes.txt", "_darknet.labels")
# In a data YAML, for what ultralytics has no key for.
OWN_KEY = "evtools"
# Beside the YAML of a data set that mixes true labels with a model's.
TRUE_ROWS = "true_rows.list"
_USUAL_YAMLS = ("data", "dataset")


class DataSet(NamedTuple):
    file: Path | None = None
    names: dict[int, str] | None = None
    keypoint_shape: tuple[int, ...] = ()
    may_have_polygons: bool = False
    sizes: Mapping[str, Size] = {}
    """By recording."""
    is_pseudo: bool = False
    """Whether rows with no score may be a model's too."""
    true_rows: frozenset[str] = frozenset()
    """Those that are not, as `row_key` spells them."""


def row_key(stem: str, row: str) -> str:
    return f"{stem}/{row}"


def data_set_near(folder: Path) -> DataSet:
    """It lies with the labels, or above `labels`, `labels/train` or `train/labels`."""
    folder = Path(os.path.normpath(folder.absolute()))
    n_above = 2 if "labels" in (folder.name.lower(), folder.parent.name.lower()) else 1
    for place in [folder, *list(folder.parents)[:n_above], folder / "labels"]:
        if not (place.is_dir() and os.access(place, os.R_OK)):
            continue
        files = files_in(place, {*YAML_SUFFIXES, ".txt", ".names", ".labels"})
        yamls = [file for file in files if file.suffix.lower() in YAML_SUFFIXES]
        usual = [file for file in yamls if file.stem.lower() in _USUAL_YAMLS]
        lists = [f for f in files if f.name.lower() in NAME_LISTS or f.suffix == ".names"]
        found = [*filter(None, map(from_yaml, usual or yamls))] or [*map(_from_list, lists)]
        if differing := [each.file for each in found if each.names != found[0].names]:
            raise InputError(
                f"{found[0].file} and {differing[0]} name different classes. Move one away"
            )
        if found:
            return found[0]
    return DataSet()


def _from_list(file: Path) -> DataSet:
    with reading(file):
        lines = text_of(file).strip().replace("\0", "").splitlines()
    return DataSet(file, dict(enumerate(map(as_name, lines))) or None)


def from_yaml(file: Path) -> DataSet | None:
    from ruamel.yaml import YAML, YAMLError

    with reading(file):
        text = text_of(file)
        try:
            # Every value stays text, so that a class may be named `no` or `007`.
            data: Any = YAML(typ="base").load(text) if re.search(r"\bnames\W*:", text) else None
            if not isinstance(data, dict) or not isinstance(data.get("names"), list | dict):
                return None
            listed = data["names"]
            pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
            names = {whole_number(number): as_name(name) for number, name in pairs}
            shape = tuple(map(whole_number, data.get("kpt_shape") or ()))
            if shape and shape[1:] not in ((2,), (3,)):
                raise ValueError("kpt_shape is not a count and 2 or 3")
            own = data.get(OWN_KEY) or {}
            sizes = {name: parse_size(size) for name, size in (own.get("sizes") or {}).items()}
        except (YAMLError, RecursionError, ValueError, TypeError, AttributeError) as error:
            problem = " ".join(str(error).split())
            raise InputError(f"is not a sound data YAML ({problem}). Correct it") from error
        listing = file.with_name(TRUE_ROWS)
        true_rows = frozenset(text_of(listing).split("\n") if listing.is_file() else ())
    is_pseudo = own.get("pseudo_labels") == "true"
    return DataSet(file, names, shape, not shape, sizes, is_pseudo, true_rows)
