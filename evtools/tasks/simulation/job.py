"""`simulate`: videos, stacks and photographs into packed recordings with events."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Unpack

from evtools.core.bands import BandNames, band_key, name_bands
from evtools.core.choices import MotionName
from evtools.core.errors import SettingsError, note
from evtools.core.parallel import thread_count
from evtools.core.paths import paths_of
from evtools.core.progress import Progress, silent
from evtools.core.units import format_seconds
from evtools.core.wording import listed
from evtools.formats.labels.reading import read_labels
from evtools.formats.sinks.registry import extension
from evtools.ops.simulation.sensor import Sensor
from evtools.ops.simulation.simulator import Upsample, check_seeds, check_upsample
from evtools.ops.simulation.stills import Motion
from evtools.tasks.batch import Pair, pair_up, run_each
from evtools.tasks.folders import clips_in
from evtools.tasks.opening import AnyPath, Selection, open_recording
from evtools.tasks.simulation.clip import Clip, ClipJob, Settings
from evtools.tasks.simulation.inputs import photographs_in

_LISTED_CUTS = 10


class Simulated(NamedTuple):
    """The events that were written, and what came of each input."""

    n_events: int
    clips: list[Clip]


def simulate(
    sources: AnyPath | Sequence[AnyPath],
    output: AnyPath,
    sensor: Sensor = Sensor(),  # noqa: B008 (it is frozen)
    *,
    band_names: BandNames | None = None,
    upsample: Upsample = "auto",
    detect_cuts: bool = True,
    seed: int = 0,
    motion: MotionName | None = None,
    amplitude_px: float | None = None,
    duration_us: int | None = None,
    n_frames: int | None = None,
    labels: AnyPath | None = None,
    keep_frames: bool = True,
    drop_still: bool = False,
    force: bool = False,
    progress: Progress = silent,
    **selection: Unpack[Selection],
) -> Simulated:
    """Write the events that a camera would give for frames; see docs/simulate.md.

    `bands` is "gray" (the default), "each", or channels by number or name. If `output` is a
    folder, each input gets a file there, and those that fail are raised together at the end.
    """
    paths = paths_of(sources)
    check_upsample(upsample)
    check_seeds(seed)
    settings = Settings(
        sensor=sensor,
        bands=_band_keys(selection.pop("bands", None)),
        band_names=name_bands(band_names or []),
        upsample=upsample,
        detect_cuts=detect_cuts,
        seed=seed,
        motion=_motion(
            motion, amplitude_px=amplitude_px, duration_us=duration_us, n_frames=n_frames
        ),
        labels=None if labels is None else read_labels(labels),
        is_one_input=extension(output) != "" or (len(paths) == 1 and paths[0].is_file()),
        keep_frames=keep_frames,
        drop_still=drop_still,
        force=force,
    )

    def work(pair: Pair, threads: int, advance: Progress) -> Clip:
        source = "-" if str(pair.source) == "-" else pair.source
        shared: Selection = {**selection, "threads": threads}
        with open_recording(source, **shared) as recording:
            return ClipJob(recording.rereadable(), settings, advance).write(pair.output)

    threads = thread_count(selection.get("threads"))
    if paths and extension(output) == "" and output != "-":
        inputs_in = photographs_in if motion else clips_in
        pairs = pair_up(paths, Path(output), ".h5", inputs_in)
        clips, failure = run_each(work, pairs, threads, progress)
    elif len(paths) != 1 or (motion and paths[0].is_dir()):
        raise SettingsError("give one input and a file to write, or many and a folder: -o out/")
    elif extension(output) != "h5":
        raise SettingsError(f"{output}: the output must be a file that ends in .h5, or a folder")
    else:
        clips, failure = [work(Pair(paths[0], Path(output)), threads, progress)], None
    _report(clips, labels)
    if failure:
        raise failure
    return Simulated(sum(clip.n_events for clip in clips), clips)


def _band_keys(bands: Sequence[int | str] | int | None) -> list[str]:
    if bands is None or isinstance(bands, str | int):
        bands = "gray" if bands is None else str(bands)
        return [band_key(each) for each in bands.split(",")]
    return [band_key(each) for each in bands]


def _motion(name: MotionName | None, **details: float | None) -> Motion | None:
    given = {key: value for key, value in details.items() if value is not None}
    if given and not name:
        raise SettingsError("--amplitude, --duration and --n-frames need --motion saccade or pan")
    return Motion(name, **given) if name else None  # type: ignore[arg-type]


def _report(clips: list[Clip], labels: AnyPath | None) -> None:
    for clip in clips:
        if cuts := clip.cuts_us:
            listing = listed(map(format_seconds, cuts), _LISTED_CUTS)
            what = "scene cuts" if len(cuts) > 1 else "scene cut"
            note(f"{clip.source}: made no events of the {what} at {listing}")
        if clip.is_still:
            fate = "--drop-still leaves such clips out" if clip.output else "It was dropped"
            note(
                f"{clip.source}: is so still that it gives no events but noise. {fate}, and a "
                "lower --threshold finds fainter changes"
            )
    if labels is not None and (bare := [clip.source for clip in clips if not clip.is_labelled]):
        more = f" or {len(bare) - 1:,} more" * (len(bare) > 1)
        note(f"{labels}: does not mention {bare[0]}{more}")
