"""Opening what `pack` is given, where one set of options has to serve several kinds of input."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from evtools.core.errors import InputError, SettingsError
from evtools.core.events import Events
from evtools.core.recording import Recording
from evtools.tasks.opening import AnyPath, Selection, open_devices, open_recording, timed

_OWN_TIMES: Selection = {"fps": None, "timestamps": None}


@contextmanager
def open_inputs(
    paths: Sequence[AnyPath], videos: Sequence[AnyPath], selection: Selection
) -> Iterator[list[Recording]]:
    """The devices of the recordings and then the videos, cut to the first one's time range."""
    untimed: Selection = {**selection, "start": None, "end": None}
    frames_alone: Selection = {**untimed, "device": None, "bands": None}
    with ExitStack() as resources:
        recordings = resources.enter_context(open_devices(paths, untimed)) if paths else []
        for path in videos:
            recordings.append(
                video := resources.enter_context(open_recording(path, **frames_alone))
            )
            if video.reader.may_hold(Events) and not video.camera.frame_bands:
                raise InputError(
                    f"{video.path}: --frames takes a video, a folder of pictures or a stack. "
                    "Name a recording of events without it"
                )
        if selection.get("fps") is not None or selection.get("timestamps") is not None:
            _keep_own_times(recordings, frames_alone, resources)
        first = timed(recordings[0], selection)
        yield [each.between(first.start_us, first.end_us) for each in recordings]


def _keep_own_times(
    recordings: list[Recording], selection: Selection, resources: ExitStack
) -> None:
    """Beside a folder that needs --fps, a video keeps its own times."""
    numbers = [n for n, each in enumerate(recordings) if not each.reader.may_hold(Events)]
    if not numbers:
        raise SettingsError("--fps and --timestamps go with a video, a folder of frames or a stack")
    own = {}
    for number in numbers if len(numbers) > 1 else ():
        with suppress(InputError):
            path = recordings[number].path
            recording = resources.enter_context(open_recording(path, **selection | _OWN_TIMES))
            recording.frame_times()
            own[number] = recording
    if len(own) < len(numbers):
        recordings[:] = [own.get(number, each) for number, each in enumerate(recordings)]
