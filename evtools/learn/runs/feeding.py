"""Showing a recording to a run, as its training recordings were shown."""

from collections.abc import Iterator

from evtools.core.columns import Array
from evtools.core.errors import note
from evtools.core.recording import Recording
from evtools.learn.runs.description import Description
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
    if is_frames and device is None and described.device is None:
        first, recording = recording, second_camera(recording, None)
        if recording is not first:
            note(f"{recording.path}: using the frames of device {recording.device}. See --device")
    if is_frames:
        return InputView(recording, described.input, bands or described.bands)
    view = InputView(events_holder(recording, is_chosen), described.input)
    view.match_bands(described.band_names, "the run was trained on", is_chosen)
    return view


def inputs_at(view: InputView, times: Array) -> Iterator[tuple[int, Array]]:
    """As a run's detector takes them, without the times at which there is nothing to see."""
    for t_us, window in zip(times.tolist(), view.windows(times), strict=True):
        if window and is_about(window):
            yield t_us, window.frame.pixels if window.frame else view.draw(window)
