"""Simulating one input."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import chain
from os import fsencode
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evtools.core.bands import BandName
from evtools.core.errors import InputError, LimitError, reading
from evtools.core.events import Events
from evtools.core.labels import Labels
from evtools.core.output import publishing_file
from evtools.core.progress import Progress, silent
from evtools.core.reader import Band, Packet
from evtools.core.recording import Recording, printable
from evtools.core.samples import Boxes, Frame, Imu, Labelled, Triggers
from evtools.core.track import Track
from evtools.formats.labels.label_set import LabelSet
from evtools.formats.packed.writer import write
from evtools.ops.simulation.levels import dark_value, gray_weights, mixed, usable
from evtools.ops.simulation.sensor import Sensor
from evtools.ops.simulation.simulator import Simulator, Upsample
from evtools.ops.simulation.stills import Motion, MovingPicture
from evtools.tasks.batch import stem_of
from evtools.tasks.simulation.bands import plan_tracks
from evtools.tasks.simulation.inputs import first_frames


@dataclass(frozen=True)
class Settings:
    sensor: Sensor
    bands: Sequence[str]
    band_names: Sequence[BandName]
    upsample: Upsample
    detect_cuts: bool
    seed: int
    motion: Motion | None
    labels: LabelSet | None
    is_one_input: bool
    keep_frames: bool
    drop_still: bool
    force: bool


class Clip(NamedTuple):
    """What came of one input. `output` is None if it was dropped as still."""

    source: Path
    output: Path | None
    n_events: int
    cuts_us: list[int]
    is_still: bool
    is_labelled: bool


class _Dropped(Exception):
    """Keeps a still clip's file from being published."""


class ClipJob:
    def __init__(self, recording: Recording, settings: Settings, progress: Progress) -> None:
        self._recording = recording
        self._settings = settings
        self._progress = progress
        self._seed = settings.seed, zlib.crc32(fsencode(stem_of(recording.path)))
        frames = recording.frames()
        opening = first_frames(frames, recording, bool(settings.motion))
        self._frames = chain(opening, frames)
        self._pixels = opening[0].pixels
        height, width, n_channels = self._pixels.shape
        self._size = width, height
        with reading(recording.path):
            device = recording.reader.devices[recording.device]
            self._tracks = plan_tracks(device, n_channels, settings.bands, settings.band_names)
        self._labelled = None
        if settings.labels:
            self._labelled = settings.labels.labels_for(recording, alone=settings.is_one_input)
        self._metadata: dict[str, str] = {}
        self._n_events = 0
        self._cuts_us: list[int] = []
        self._is_still = False

    def write(self, output: Path) -> Clip:
        recording, settings = self._recording, self._settings
        track = Track(
            packets=self._packets,
            size=lambda: self._size,
            source=recording.path,
            bands=self._tracks.bands,
            stream_band=self._tracks.stream,
            metadata=self._metadata,
            provenance={
                "source": printable(recording.path.name),
                "source_format": recording.format,
            },
            threads=recording.threads,
        )
        with (
            suppress(_Dropped),
            publishing_file(output, force=settings.force, inputs=recording.inputs) as file,
        ):
            write(file, [track])
            if is_dropped := self._is_still and settings.drop_still:
                raise _Dropped
        return Clip(
            recording.path,
            None if is_dropped else output,
            0 if is_dropped else self._n_events,
            self._cuts_us,
            self._is_still,
            self._labelled is not None,
        )

    def _packets(self) -> Iterator[tuple[Band | None, Packet]]:
        recording, motion = self._recording, self._settings.motion
        may_hold = recording.reader.may_hold
        labels = self._labelled or Labels.stored_in(recording)
        # Counts of events are those of other events.
        boxes = replace(labels.boxes, n_events=None) if labels else Boxes.empty()
        times = labels.times if labels else boxes.t
        others: list[Packet] = []
        if motion:
            moving = MovingPicture(motion, self._size, np.random.default_rng(self._seed))
            yield from self._of_picture(moving, motion)
            with reading(recording.path):
                boxes = moving.boxes(boxes) if len(boxes) else boxes
            times = np.unique(moving.frame_times) if len(times) else times
            others += moving.frames(self._pixels) if self._settings.keep_frames else []
        else:
            yield from self._of_frames()
            others += [recording.triggers()] if may_hold(Triggers) else []
            others += [recording.imu()] if may_hold(Imu) else []
        yield from ((None, each) for each in [*others, boxes, Labelled(times)] if each)

    def _of_frames(self) -> Iterator[tuple[Band | None, Packet]]:
        settings, tracks = self._settings, self._tracks
        simulator = Simulator(
            settings.sensor,
            bands=tracks.channels if tracks.bands else "gray",
            gray_from=tracks.mix or None,
            upsample=settings.upsample,
            detect_cuts=settings.detect_cuts,
            seed=self._seed,
            threads=self._recording.threads,
        )
        # Finding the last frame may take a pass.
        times = [0, 1] if self._progress is silent else self._recording.frame_times()
        yield from self._run(simulator, self._frames, (times[0], times[-1]), settings.keep_frames)
        self._describe(upsample=settings.upsample, detect_cuts=settings.detect_cuts)

    def _of_picture(
        self, moving: MovingPicture, motion: Motion
    ) -> Iterator[tuple[Band | None, Packet]]:
        sensor, tracks = self._settings.sensor, self._tracks
        pixels = usable(self._pixels)
        # The views lie between the stored values, and no longer tell their depth.
        dark = dark_value(pixels, sensor.dark)
        if tracks.mix:
            pixels = mixed(pixels, gray_weights(pixels.shape[2], tracks.mix))[..., np.newaxis]
        simulator = Simulator(
            sensor,
            bands=tracks.channels if tracks.bands else "gray",
            upsample="off",
            detect_cuts=False,
            dark_value=dark,
            seed=self._seed,
            threads=self._recording.threads,
        )
        yield from self._run(simulator, moving.views(pixels), (0, motion.duration_us), False)
        self._describe(
            motion=motion.name, amplitude_px=moving.amplitude_px, duration_us=motion.duration_us
        )

    def _run(
        self, simulator: Simulator, frames: Iterator[Frame], span_us: tuple[int, int], keeps: bool
    ) -> Iterator[tuple[Band | None, Packet]]:
        bands: dict[int | None, Band] = {band.channel: band for band in self._tracks.bands}
        for channel, packet in self._named_errors(simulator.stream(frames)):
            if isinstance(packet, Events):
                self._n_events += len(packet)
            else:
                fraction = (packet.t - span_us[0]) / max(span_us[1] - span_us[0], 1)
                self._progress(float(fraction), self._n_events)
            if keeps or isinstance(packet, Events):
                yield bands.get(channel), packet
        self._cuts_us = simulator.cuts_us
        # A photograph has no flicker to allow for.
        self._is_still = (
            not simulator.n_scene_events if self._settings.motion else simulator.is_still
        )
        on, off = simulator.sensor.thresholds
        self._describe(
            **asdict(simulator.sensor)
            | {"threshold": None, "threshold_on": on, "threshold_off": off},
            seed=self._settings.seed,
            scene_cuts_us=" ".join(map(str, self._cuts_us)) or None,
            n_scene_events=simulator.n_scene_events,
        )

    def _named_errors(
        self, stream: Iterator[tuple[int | None, Events | Frame]]
    ) -> Iterator[tuple[int | None, Events | Frame]]:
        try:
            yield from stream
        except (InputError, LimitError) as error:
            # Those of the reader name the file already.
            name = f"{self._recording.path}: "
            raise type(error)(name + str(error).removeprefix(name)) from error

    def _describe(self, **fields: object) -> None:
        self._metadata |= {key: str(value) for key, value in fields.items() if value is not None}
