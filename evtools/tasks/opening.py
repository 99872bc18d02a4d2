"""Opening a recording, with the options that every command shares."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from evtools.core.choices import TimeUnit, check_choice
from evtools.core.errors import InputError, SettingsError, note, reading
from evtools.core.events import Events
from evtools.core.limits import MAX_FPS, MAX_TIME_US, Size, check_size
from evtools.core.parallel import thread_count
from evtools.core.picking import FileBand, Wanted, is_within_first, namesakes, pick_bands
from evtools.core.reader import Hints, Reader
from evtools.core.recording import Recording
from evtools.core.segments import SegmentChoice
from evtools.core.units import format_seconds, parse_duration
from evtools.core.wording import listed
from evtools.formats.naming import parse_columns
from evtools.formats.registry import STANDARD_INPUT, open_reader
from evtools.tasks.combining import with_bands

AnyPath = str | PathLike[str]


class Selection(TypedDict, total=False):
    """What to read of a file, and how."""

    device: int | None
    """The camera's number; 0 unless given."""
    bands: Wanted | None
    """Bands by number or name, from any device unless one is given; else the device's own."""
    size: Size | None
    """The sensor's (width, height), for a file that states none or a wrong one."""
    start: str | None
    """`2s` counts from the first event, and `@2s` is a time on the recording's own clock."""
    end: str | None
    drop_outside: bool
    """Leave out events that lie outside the sensor, which are otherwise an error."""
    threads: int | None
    columns: Sequence[str] | str | None
    """For text and arrays: t, x, y and p in the file's order, with _ for a column to skip."""
    time_unit: TimeUnit | None
    """For text and arrays. Unless a header says, decimals are seconds and integers microseconds."""
    segment: SegmentChoice | None
    """Where the clock resets: a segment's number, or "join" for all of them on one clock."""
    max_disorder: str | None
    """How far an event may step back and be sorted into place, such as `2s`."""
    fps: float | None
    """For a video, a folder of frames or a stack: frames a second, in place of its own times."""
    timestamps: AnyPath | None
    """For the same: a file with a time for each frame."""
    axes: str | None
    """For a stack: the order of its axes, such as `TYXC`, of time, height, width and channels."""


def open_recording(path: AnyPath, **selection: Unpack[Selection]) -> Recording:
    """Open a recording in any supported format. `Selection` lists the keywords."""
    reader = _open_reader(path, selection)
    try:
        return select(reader, selection)
    except BaseException:
        Recording(reader).close()
        raise


@contextmanager
def open_devices(
    paths: Sequence[AnyPath], selection: Selection, *, stacked: bool = False
) -> Iterator[list[Recording]]:
    """Every device of each file, or those selected, all cut to the first one's time range.

    With `stacked`, bands that are picked across devices come as one recording.
    """
    untimed: Selection = {**selection, "start": None, "end": None}
    recordings: list[Recording] = []
    with ExitStack() as resources:
        for path in paths:
            reader = resources.enter_context(Recording(_open_reader(path, selection))).reader
            with reading(reader.path):
                choices = _device_choices(reader, selection, stacked)
            for choice in choices:
                recordings.append(select(reader, (untimed if recordings else selection) | choice))
            _note_unread(reader)
        yield [each.between(recordings[0].start_us, recordings[0].end_us) for each in recordings]


def every_device(recording: Recording) -> list[Recording]:
    """The devices of an open file, each read as this one is, to be copied."""
    _note_unread(recording.reader)
    start_us, end_us = recording.start_us, recording.end_us
    return [recording.whole(n).between(start_us, end_us) for n in range(recording.n_devices)]


def _note_unread(reader: Reader) -> None:
    with reading(reader.path):
        unread = reader.unread()
    if unread:
        note(f"{reader.path}: not copied, as evtools does not read it: {listed(unread, 5)}")


def _device_choices(reader: Reader, selection: Selection, stacked: bool) -> list[Selection]:
    devices, wanted = reader.devices, selection.get("bands")
    if selection.get("device") is not None:
        return [{}]
    if wanted is None or is_within_first(devices, wanted):
        return [{"device": n, "bands": wanted if d.bands else None} for n, d in enumerate(devices)]
    if stacked:
        return [{}]
    picked = pick_bands(devices, wanted, None)
    channels = [[b.band.channel for b in picked if b.device == n] for n in range(len(devices))]
    return [
        {"device": number, "bands": channels[number] or None}
        for number, device in enumerate(devices)
        if channels[number] or device.frame_bands
    ]


def _open_reader(path: AnyPath, selection: Selection) -> Reader:
    if unknown := selection.keys() - Selection.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    _recycle_chunk_memory()
    hints = _hints(selection)
    with reading(Path(path)) if path != "-" else reading(STANDARD_INPUT):
        return open_reader(path, hints)


def _hints(selection: Selection) -> Hints:
    size, columns, unit = (
        selection.get("size"),
        selection.get("columns"),
        selection.get("time_unit"),
    )
    if unit is not None:
        check_choice("--time-unit", unit, TimeUnit)
    fps, timestamps = selection.get("fps"), selection.get("timestamps")
    if fps is not None and timestamps is not None:
        raise SettingsError("--fps and --timestamps both give the frames' times. Leave one out")
    if fps is not None and not (isinstance(fps, Real) and 0 < float(fps) <= MAX_FPS):
        raise SettingsError(f"--fps must be above 0 and at most {MAX_FPS:,}, not {fps!r}")
    return Hints(
        None if size is None else check_size(size),
        None if columns is None else parse_columns(columns),
        unit,
        None if fps is None else float(fps),
        None if timestamps is None else Path(timestamps),
        selection.get("axes"),
    )


@cache
def _recycle_chunk_memory() -> None:
    # glibc hands freed memory back to the system until it has seen a larger block freed (see
    # mallopt(3)). Without this, every chunk of events pays for fresh pages, at twice the time.
    np.empty(30 * 2**20, np.uint8)


def select(reader: Reader, selection: Selection) -> Recording:
    # Frames have their true size.
    size = _hints(selection).size if reader.may_hold(Events) else None
    segment, max_disorder = selection.get("segment"), selection.get("max_disorder")
    if segment not in (None, "join") and not (isinstance(segment, int) and segment >= 0):
        raise SettingsError(f"--segment must be join or a number from 0, not {segment!r}")
    number = selection.get("device") or 0
    with reading(reader.path):
        if not 0 <= number < len(reader.devices):
            known = ", ".join(map(str, range(len(reader.devices))))
            raise InputError(f"has no device {number}. Choose from {known}")
        wanted = selection.get("bands")
        picked = [] if wanted is None else _picked(reader, wanted, selection.get("device"))
        for each in {band.device for band in picked} or {number}:
            _check_stated_size(reader, reader.devices[each].size, size)

    whole = Recording(
        reader,
        device=number,
        bands=reader.devices[number].bands,
        given_size=size,
        drop_outside=selection.get("drop_outside", False),
        threads=thread_count(selection.get("threads")),
        segment=segment,
        max_disorder_us=None
        if max_disorder is None
        else min(parse_duration(max_disorder), MAX_TIME_US),
    )
    return timed(with_bands(whole, picked) if picked else whole, selection)


def timed(whole: Recording, selection: Selection) -> Recording:
    """From `start` to `end`."""
    start_us, end_us = (
        None if position is None else whole.clock_time(position)
        for position in (selection.get("start"), selection.get("end"))
    )
    if start_us is not None and end_us is not None and start_us >= end_us:
        raise SettingsError(
            f"--end (@{format_seconds(end_us)}) must come after "
            f"--start (@{format_seconds(start_us)})"
        )
    return whole.between(start_us, end_us)


def _check_stated_size(reader: Reader, stated: Size | None, given: Size | None) -> None:
    if stated and not given:
        try:
            check_size(stated)
        except ValueError as error:
            raise InputError(f"{error}. Give its true size with --size WxH") from error
    elif stated and given and stated != given:
        old, new = (f"{width}x{height}" for width, height in (stated, given))
        note(f"{reader.path} states a size of {old}; using {new}, as --size asks")


def _picked(reader: Reader, wanted: Wanted, device: int | None) -> list[FileBand]:
    picked = pick_bands(reader.devices, wanted, device)
    if device is None and is_within_first(reader.devices, wanted):
        for twin in namesakes(reader.devices, wanted):
            note(f"{reader.path}: using device 0's {twin.band.name}, and not {twin.address}")
    return picked


def holds_nothing(recording: Recording, what: str) -> InputError:
    if recording.is_clipped:
        return InputError(
            f"{recording.path}: has no {what} between --start and --end. "
            "They count from the first input's first event, unless they open with @"
        )
    if what == "events" and recording.camera.frame_bands and recording.n_devices > 1:
        return InputError(
            f"{recording.path}: holds no events in device {recording.device}, but frames alone. "
            "Choose another with --device, or give --bands all"
        )
    return InputError(f"{recording.path}: holds no {what}. See what it holds with `evtools info`")
