"""`detect compare`: one detector for each input and choice of bands, and a table of them."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from evtools.core.choices import InputKind, check_choice
from evtools.core.errors import OutputError, SettingsError
from evtools.core.output import check_output, publishing_file
from evtools.core.paths import paths_of
from evtools.core.picking import Wanted, band_keys
from evtools.core.progress import Status, Watch
from evtools.core.wording import aligned
from evtools.formats.labels.tables import file_stem
from evtools.learn.runs.description import is_run
from evtools.learn.runs.run import Run
from evtools.learn.supervised.train import train_detector
from evtools.ops.colour import Levels
from evtools.tasks.label_lookup import named_recordings
from evtools.tasks.opening import AnyPath, Selection
from evtools.tasks.pairing.examples import example_view
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.reading import open_for

TABLE, FIGURES = "table.txt", "table.json"
Row = dict[str, Any]


def compare_inputs(
    sources: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    bands: Sequence[Wanted],
    inputs: Sequence[InputKind] = ("frames", "binary"),
    model: str | os.PathLike[str] | Run | None = None,
    *,
    levels: Levels | None = None,
    resume: bool = False,
    force: bool = False,
    watch: Watch = lambda status: None,
    **keywords: Any,
) -> list[Row]:
    """Train on each input in each choice of bands, and return the rows of `table.json`.

    The other keywords are those of `train_detector`. All the runs hold out the same times.
    """
    choices = [band_keys(each) for each in ([bands] if isinstance(bands, str) else bands)]
    for kind in inputs:
        check_choice("--input", kind, InputKind)
    runs = {f"{k}-{file_stem('+'.join(keys))}": (k, keys) for keys in choices for k in inputs}
    if not runs:
        raise SettingsError("name at least one input and one choice of bands")
    folder = Path(output)
    for name in runs if not (resume or force) else ():
        if is_run(folder / name):
            raise OutputError(
                f"{folder / name}: already holds a run. Give --resume to go on with the "
                "comparison, or --force to begin again"
            )
    for name in TABLE, FIGURES:
        check_output(folder / name, force=force or resume)
    # A wrong name must not wait for the runs before it.
    _check_bands(paths_of(sources), runs.values(), keywords)
    rows = []
    for name, (kind, keys) in runs.items():

        def tell(status: Status, name: str = name) -> None:
            watch(status._replace(stage=f"{name}: {status.stage}"))

        options: Any = keywords | {"bands": keys, "resume": resume, "force": force, "watch": tell}
        seen = NetworkInput(kind, levels=levels) if levels and kind == "frames" else kind
        report = train_detector(sources, folder / name, model, seen, **options)
        scores = report["scores"].get("detector") or {}
        figures = {key: scores.get(key) for key in ("ap50", "map")}
        rows.append({"run": name, "input": kind, "bands": keys, **figures})
    for name, text in (TABLE, table_text(rows)), (FIGURES, json.dumps(rows, indent=2) + "\n"):
        with publishing_file(folder / name, force=True, inputs=()) as file:
            file.write(text.encode())
    return rows


def _check_bands(
    paths: Sequence[Path], choices: Iterable[tuple[InputKind, list[str]]], keywords: dict[str, Any]
) -> None:
    if not paths or Path("-") in paths:
        return
    first = next(iter(named_recordings(paths, None).values()))
    shared = {name: keywords[name] for name in Selection.__annotations__ if name in keywords}
    for kind, keys in choices:
        selection: Any = shared | {"bands": keys}
        with open_for(seen := NetworkInput(kind), first, selection) as recording:
            example_view(recording, seen, selection)


def table_text(rows: Sequence[Row]) -> str:
    """A line for each choice of bands, and two columns for each input."""
    inputs = dict.fromkeys(row["input"] for row in rows)
    lines = {"": ["Bands", *(f"{kind} {name}" for kind in inputs for name in ("AP50", "mAP"))]}
    for row in rows:
        title = " + ".join(row["bands"])
        cells = ("-" if row[key] is None else f"{100 * row[key]:.1f}" for key in ("ap50", "map"))
        lines.setdefault(title, [title]).extend(cells)
    return "\n".join(aligned(list(lines.values()))) + "\n"
