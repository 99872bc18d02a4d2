"""Showing a recording to a run, as its training recordings were shown."""

from collections.abc import Iterable, Iterator

from evtools.core.columns import Array
from evtools.core.errors import note
from evtools.core.recording import Recording
from evtools.core.window import Window
from evtools.learn.runs.description import Description, GraftDescription
from evtools.tasks.combining import holder
from evtools.tasks.framing import has_frames
from evtools.tasks.opening import Selection, select
from evtools.tasks.pairing.views import InputView, events_holder, is_about, second_camera


def view_for(described: Description, recording: Recording, selection: Selection) -> InputView:
    """The run's own --device and --bands hold unless others are given, or there is no choice."""
    device, bands = selection.get("device"), selection.get("bands")
    is_chosen = device is not None or bands is not None
    is_frames = described.input.kind == "frames"
    if not is_chosen and (recording.n_devices > 1 or len(recording.bands) > 1):
        trained: Selection = {
            "device": described.device if recording.n_devices > 1 else None,
            "bands": None if is_frames else described.bands,
        }
        recording = select(recording.reader, selection | trained).rereadable()
    if is_frames and described.band_names:
        only = device if is_chosen or recording.n_devices == 1 else described.device
        wanted = bands or described.bands or "all"
        view = InputView.of_planes(recording, described.input, wanted, only, bands is None)
        view.match_bands(described.band_names, "the run was trained on", is_chosen)
        return view
    if is_frames and device is None and described.device is None:
        first = recording
        if isinstance(described, GraftDescription):
            recording = second_camera(recording, None)
        else:
            recording = holder(recording, has_frames, pixels=False)
        if recording is not first:
            note(f"{recording.path}: using the frames of device {recording.device}. See --device")
    if is_frames:
        return InputView(recording, described.input, bands or described.bands)
    view = InputView(events_holder(recording, is_chosen), described.input)
    view.match_bands(described.band_names, "the run was trained on", is_chosen)
    return view


def timed_inputs(view: InputView, windows: Iterable[Window | None]) -> Iterator[tuple[int, Array]]:
    """As a run's detector takes them, without the times at which there is nothing to see."""
    for window in windows:
        if window and is_about(window):
            yield window.t_anchor or 0, window.frame.pixels if window.frame else view.draw(window)
