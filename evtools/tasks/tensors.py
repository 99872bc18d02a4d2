"""`voxelize` and `render`: an array or a picture for each window of a recording."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Unpack, cast

from evtools.core.choices import BoxColor, check_choice
from evtools.core.errors import InputError, SettingsError, note
from evtools.core.events import Events
from evtools.core.labels import Labels
from evtools.core.progress import Progress, silent
from evtools.core.recording import Recording
from evtools.ops.colour import check_levels
from evtools.ops.representations import EventImage, StackedHistogram, VoxelGrid
from evtools.ops.windows import Windows
from evtools.tasks.framing import has_frames
from evtools.tasks.opening import AnyPath, Selection, open_recording
from evtools.tasks.window_output import Extras, is_frames, target_for, write_windows


def voxelize(
    source: AnyPath,
    output: AnyPath,
    representation: VoxelGrid | StackedHistogram = VoxelGrid(),
    windows: Windows = Windows(),
    *,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> int:
    """Write a grid for each window to `.h5` or `.npy`, and return the number of windows."""
    target_for(output, representation)
    with open_recording(source, **selection) as recording:
        return write_windows(recording, output, representation, windows, Extras(), force, progress)


def render(  # type: ignore[misc]  # `fps` is the output's.
    source: AnyPath,
    output: AnyPath,
    image: EventImage = EventImage(),
    windows: Windows = Windows(),
    *,
    boxes: bool | AnyPath | Labels | None = None,
    box_color: BoxColor = "source",
    levels: Sequence[float] | None = None,
    fps: float | None = None,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> int:
    """Write an image for each window, and return the number of windows.

    `output` is `.h5`, `.npy`, `.gif`, `.mp4`, or a folder for PNGs. Videos play in real time,
    as far as 1 to 50 frames a second allow, unless `fps` is given; that also times frames which
    have no times. `boxes` draws labels: True for the recording's own, or else a file of them.
    `levels` are the frames' values for black and white.
    """
    target, chosen = target_for(output, image), cast(Selection, selection)
    check_choice("--box-color", box_color, BoxColor)
    if boxes and not target.pictures:
        raise SettingsError(
            f"{output}: holds arrays, which --boxes would spoil. Write a .mp4, a .gif or a folder"
        )
    if box_color != "source" and not boxes:
        raise SettingsError("--box-color goes with --boxes")
    if levels is not None and not image.shows_frames and not boxes:
        raise SettingsError("--levels goes with --style overlay or frames")
    frame_bands = chosen.pop("bands", None) if is_frames(image) else None
    if fps is not None and _lacks_times(source, chosen):
        chosen["fps"], fps = fps, None
    if fps is not None and not target.timed:
        raise SettingsError("--fps goes with a .gif or .mp4 output")
    extras = Extras(fps, frame_bands, check_levels(levels), box_color=box_color)
    with open_recording(source, **chosen) as recording:
        if boxes:
            from evtools.tasks.marking import labels_to_draw

            recording = recording.rereadable()
            files = (Path(boxes),) if isinstance(boxes, str | PathLike) else ()
            extras = replace(extras, labels=labels_to_draw(recording, boxes), label_files=files)
        image, windows = _fitted(recording, image, windows, extras.labels)
        return write_windows(recording, output, image, windows, extras, force, progress)


def _lacks_times(source: AnyPath, selection: Selection) -> bool:
    # A pipe cannot be opened twice.
    if selection.get("timestamps") or not (Path(source).is_dir() or Path(source).is_file()):
        return False
    with open_recording(source, **selection | {"start": None, "end": None}) as recording:
        try:
            if not recording.reader.may_hold(Events):
                recording.frame_times()
        except InputError:
            return True
    return False


def _fitted(
    recording: Recording, image: EventImage, windows: Windows, labels: Labels | None
) -> tuple[EventImage, Windows]:
    """The style and the windows, where these depend on what the recording holds."""
    if labels and not is_frames(image) and _has_frames_alone(recording):
        if image != EventImage():
            note(f"{recording.path}: holds no events, so the boxes are drawn on its frames")
        image = EventImage("frames")
    is_cut = windows.duration_us or windows.stride_us or windows.count or windows.drop_last
    if is_frames(image) and windows.at is None and not is_cut:
        windows = replace(windows, at="frames")
    if not recording.reader.may_hold(Events) and (windows.at is None or not is_frames(image)):
        raise InputError(
            f"{recording.path}: holds no events. To draw its frames, give --style frames and no "
            "--duration or --count"
        )
    if labels and isinstance(windows.at, str) and windows.at == "labels":
        windows = replace(windows, at=labels.times)
    return image, windows


def _has_frames_alone(recording: Recording) -> bool:
    whole = recording.whole()
    return not recording.homes and whole.first_event_time() is None and has_frames(whole)
