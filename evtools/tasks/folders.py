"""The recordings that a folder stands for."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from evtools.core.errors import EvtoolsError, note
from evtools.core.wording import listed
from evtools.formats.frames.folder import stills_in
from evtools.formats.naming import by_numbers
from evtools.tasks.opening import open_recording

_CLIP_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .wmv .flv .mpg .mpeg .ts .mts .m2ts .3gp .ogv .gif .y4m "
    ".npy .h5 .hdf5 .aedat .aedat4 .bag .mcap .db3".split()
)
_EVENT_SUFFIXES = {".raw", ".dat", ".es", ".bin", ".npz", ".parquet", ".arrow"}
# Labels, times and descriptions, which lie beside clips.
_SIDE_SUFFIXES = {".txt", ".csv", ".json", ".yaml", ".yml", ".xml", ".md", ".srt"}
_MARKS_OF_A_RECORDING = "events.txt", "events.txt.gz", "metadata.yaml"


def recordings_in(folder: Path) -> Iterator[Path]:
    """As `clips_in`, and the files that hold events alone."""
    return clips_in(folder, _CLIP_SUFFIXES | _EVENT_SUFFIXES)


def clips_in(folder: Path, suffixes: Collection[str] = _CLIP_SUFFIXES) -> Iterator[Path]:
    """The videos, stacks, recordings and folders of frames at any depth, or the folder itself."""
    if holds_run(folder):
        return
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    entries = [path for path in entries if not path.name.lower().endswith("_bbox.npy")]
    entries.sort(key=lambda path: by_numbers(path.name))
    pictures = stills_in(folder)
    clips = {path for path in entries if path.suffix.lower() in suffixes} - {*pictures}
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
            yield from clips_in(path, suffixes)
        elif path in clips:
            yield path
        elif path.suffix.lower() not in _SIDE_SUFFIXES:
            passed_over.append(path.name)
    if passed_over:
        note(f"{folder}: passed over {listed(passed_over, 1)}, as not named like a recording")


def holds_run(folder: Path) -> bool:
    """Its curves and samples are no frames. Other programs write a `run.json` too."""
    described = folder / "run.json"
    return described.is_file() and b"evtools_run_version" in described.read_bytes()


def _is_stack(picture: Path) -> bool:
    if picture.suffix.lower() in (".tif", ".tiff"):
        with suppress(EvtoolsError), open_recording(picture, fps=1) as recording:
            return len(recording.frame_times()) > 1
    return False
