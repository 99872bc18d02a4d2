"""`align`: the rig of two cameras, from their recordings."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from evtools.core.choices import Flip, Footage, check_choice
from evtools.core.errors import AlignmentError, SettingsError
from evtools.core.limits import Size, check_positive, check_time_range
from evtools.core.output import publishing
from evtools.core.progress import Progress, silent
from evtools.core.rig import Rig
from evtools.core.stdout import is_stdout
from evtools.formats.rig import read_rig, rig_json
from evtools.ops.alignment.guessing import Known
from evtools.tasks.alignment.attempts import attempts
from evtools.tasks.alignment.estimating import estimate
from evtools.tasks.figures import figure_format
from evtools.tasks.opening import AnyPath, Selection, open_recording

_MAX_BOARD_CORNERS = 100


def align(
    ref: AnyPath,
    other: AnyPath,
    output: AnyPath | None = None,
    *,
    preview: AnyPath | None = None,
    use: Footage | Sequence[Footage] | None = None,
    checkerboard: Size | None = None,
    flip: Flip | None = None,
    offset_us: int | None = None,
    geometry: AnyPath | Rig | None = None,
    other_selection: Selection | None = None,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> Rig:
    """Estimate how `other`'s pixels and clock map to `ref`'s, or raise `AlignmentError`.

    `use` is "events" or "frames", or one for each recording. `checkerboard` counts a board's
    inner corners. `flip`, `offset_us` and the homography of `geometry` are taken as known.
    `selection` holds for both recordings, and `other_selection` then changes it for `other`.
    """
    if ref == other == "-":
        raise SettingsError("only one of the two recordings can come from standard input")
    uses = _uses(use)
    _check_settings(output, checkerboard, flip, offset_us, geometry)
    picture_format = None if preview is None else figure_format(preview)
    given = geometry if geometry is None or isinstance(geometry, Rig) else read_rig(geometry)
    with ExitStack() as resources:
        recordings = [
            resources.enter_context(open_recording(path, **own)).rereadable()
            for path, own in ((ref, selection), (other, selection | (other_selection or {})))
        ]
        inputs = [path for recording in recordings for path in recording.inputs]
        inputs += [] if geometry is None or isinstance(geometry, Rig) else [Path(geometry)]
        rig_path, picture_path = (
            None
            if path is None
            else resources.enter_context(publishing(Path(path), force=force, inputs=inputs))
            for path in (output, preview)
        )
        failure = None
        for pair in attempts(recordings, uses, progress):
            try:
                homography = pair.homography_of(given) if given else None
                clock = None if offset_us is None else pair.reading_of(offset_us)
                found = estimate(*pair.compared, Known(homography, clock, flip, checkerboard))
                break
            except AlignmentError as error:
                failure = failure or str(error)
        else:
            names = " and ".join(str(recording.path) for recording in recordings)
            hints = {"--flip": flip, "--offset": offset_us, "--geometry": geometry}
            doubted = "".join(
                f". Check {name} too" for name, hint in hints.items() if hint is not None
            )
            raise AlignmentError(f"{names} cannot be aligned: {failure}{doubted}")
        rig = pair.rig(found)
        if picture_path and picture_format:
            from evtools.tasks.alignment.preview import draw_preview

            draw_preview(pair, found, rig, picture_path, picture_format)
        if rig_path:
            rig_path.write_text(rig_json(rig))
    return rig


def _uses(use: Footage | Sequence[Footage] | None) -> list[Footage] | None:
    if use is None:
        return None
    uses = [use] if isinstance(use, str) else list(use)
    if len(uses) not in (1, 2):
        raise SettingsError("--use takes events or frames, or one for each, such as events,frames")
    for each in uses:
        check_choice("--use", each, Footage)
    return [uses[0], uses[-1]]


def _check_settings(
    output: AnyPath | None,
    board: Size | None,
    flip: Flip | None,
    offset_us: int | None,
    geometry: object,
) -> None:
    if output is not None and (is_stdout(output) or Path(output).suffix.lower() != ".json"):
        raise SettingsError(f"{output}: the output must be a file that ends in .json")
    if board and min(check_positive("--checkerboard", n, _MAX_BOARD_CORNERS) for n in board) < 3:
        raise SettingsError("--checkerboard counts inner corners, and needs at least 3x3")
    if geometry is not None and (board or flip or offset_us is not None):
        raise SettingsError(
            "--geometry leaves only the clock to find, and does not go with --checkerboard, "
            "--flip or --offset"
        )
    if flip is not None:
        check_choice("--flip", flip, Flip)
    if offset_us is not None:
        check_time_range(offset_us / 2, offset_us / 2)
