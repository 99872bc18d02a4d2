"""`graft decode`."""

from pathlib import Path
from typing import Unpack

import numpy as np
from PIL import Image

from evtools.core.choices import Accelerator
from evtools.core.columns import Array
from evtools.core.errors import InputError, SettingsError
from evtools.core.limits import check_positive, check_seed
from evtools.core.output import check_output, publishing_file
from evtools.core.progress import Progress, silent
from evtools.learn.detectors.pooled import Settings
from evtools.learn.runs.feeding import view_for
from evtools.learn.runs.run import Run
from evtools.tasks.opening import AnyPath, Selection
from evtools.tasks.pairing.moments import Moments
from evtools.tasks.pairing.reading import open_for
from evtools.tasks.pairing.views import InputView
from evtools.tasks.sheet import sheet_format


def decode(
    run: AnyPath | Run,
    source: AnyPath,
    output: AnyPath | None = None,
    *,
    time: str | None = None,
    steps: int = 1_000,
    smoothing: float = 5.0,
    compare: bool = False,
    seed: int = 0,
    accelerator: Accelerator = "auto",
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> Array:
    """The (H, W, 3) uint8 picture that a graft's features stand for, by equation 9.

    time: as `start` is written. The middle one of the times of `detect`, unless given.
    smoothing: the weight of the total variation.
    compare: put the input on its left.
    """
    check_positive("--steps", steps)
    seed = check_seed(seed)
    settings = Settings(accelerator, selection.get("threads"))
    if not 0 <= smoothing < np.inf:
        raise SettingsError(f"--smoothing must be 0 or more, not {smoothing}")
    if output is not None:
        sheet_format(output)
        check_output(Path(output), force=force, inputs=[Path(source)])
    loaded = run if isinstance(run, Run) else Run(run)
    described = loaded.grafted
    with open_for(loaded.input, Path(source), selection) as recording:
        inputs = _input_at(view_for(described, recording, selection), time)

    from evtools.learn.grafting.decoding import decoded
    from evtools.learn.runs.judging import as_picture

    picture = decoded(loaded, inputs, steps, smoothing, seed, settings, progress)
    picture = (
        np.hstack([as_picture(loaded.input.without_context(inputs)), picture])
        if compare
        else picture
    )
    if output is not None:
        with publishing_file(Path(output), force=force, inputs=[Path(source)]) as file:
            Image.fromarray(picture).save(file, sheet_format(output))
    return picture


def _input_at(view: InputView, time: str | None) -> Array:
    if time is None:
        times = Moments().of(view)
        t_us = int(times[len(times) // 2])
    else:
        t_us = view.recording.clock_time(time)
        if not view.recording.reaches(t_us) or t_us < view.recording.first_time():
            raise InputError(f"{view.recording.path}: --time {time} is outside it")
    [window] = view.windows(np.array([t_us]))
    if window is None:
        raise InputError(
            f"{view.recording.path}: that frame cannot be decoded. Give another --time"
        )
    return view.draw(window)
