"""What a folder stands for, and whether an input suits the job."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evtools.core.errors import EvtoolsError, InputError, note
from evtools.core.recording import Recording
from evtools.core.samples import Frame
from evtools.formats.frames.folder import pictures_in, stills_in
from evtools.formats.listing import files_in
from evtools.formats.naming import by_numbers
from evtools.tasks.opening import holds_nothing, open_recording

_CLIP_SUFFIXES = set(
    ".mp4 .m4v .mov .avi .mkv .webm .wmv .flv .mpg .mpeg .ts .mts .m2ts .3gp .ogv .gif .y4m "
    ".npy .h5 .hdf5 .aedat .aedat4 .bag .mcap .db3".split()
)
# Labels, times and descriptions, which lie beside clips.
_SIDE_SUFFIXES = {".txt", ".csv", ".json", ".yaml", ".yml", ".xml", ".md", ".srt"}
_MARKS_OF_A_RECORDING = "events.txt", "events.txt.gz", "metadata.yaml"


def clips_in(folder: Path) -> Iterator[Path]:
    """The videos, stacks, recordings and folders of frames at any depth, or the folder itself."""
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    entries.sort(key=lambda path: by_numbers(path.name))
    pictures = stills_in(folder)
    clips = {path for path in entries if path.suffix.lower() in _CLIP_SUFFIXES} - {*pictures}
    if pictures and _is_stack(pictures[0]):
        clips, pictures = {*clips, *pictures}, []
    is_marked = any((folder / name).is_file() for name in _MARKS_OF_A_RECORDING)
    # A few pictures beside more clips are previews.
    if is_marked or len(pictures) > max(len(clips) + sum(map(Path.is_dir, entries)), 1):
        yield folder
        return
    passed_over = []
    for path in entries:
        if path.is_dir():
            yield from clips_in(path)
        elif path in clips:
            yield path
        elif path.suffix.lower() not in _SIDE_SUFFIXES:
            passed_over.append(path.name)
    if passed_over:
        more = f" and {len(passed_over) - 1:,} more" * (len(passed_over) > 1)
        note(f"{folder}: passed over {passed_over[0]}{more}, as not named like a video or a stack")


def photographs_in(folder: Path) -> list[Path]:
    """The pictures at any depth, or else the arrays."""
    return pictures_in(folder, recursive=True) or files_in(folder, {".npy"}, recursive=True)


def first_frames(frames: Iterator[Frame], recording: Recording, is_moved: bool) -> list[Frame]:
    """Takes the first two frames, or the only one if it is to be moved."""
    try:
        first = list(islice(frames, 2))
    except InputError as error:
        if recording.format != "frames":
            raise
        raise InputError(
            f"{error}. If they are separate photographs, give --motion saccade and -o out/"
        ) from error
    if not first:
        raise holds_nothing(recording, "frames")
    if len(first) == 1 and not is_moved:
        where = " between --start and --end" * recording.is_clipped
        raise InputError(
            f"{recording.path}: has one picture{where}, and events need motion. "
            "Give --motion saccade or --motion pan"
        )
    if len(first) > 1 and is_moved:
        raise InputError(
            f"{recording.path}: has several frames, and --motion moves one picture. Leave "
            "--motion out, or pick a frame with --start and --end"
        )
    return first


def _is_stack(picture: Path) -> bool:
    if picture.suffix.lower() in (".tif", ".tiff"):
        with suppress(EvtoolsError), open_recording(picture, fps=1) as recording:
            return len(recording.frame_times()) > 1
    return False
