"""--band-names: which band of which device each name goes to."""

from collections.abc import Sequence
from dataclasses import replace

from evtools.core.bands import BandName, band_key
from evtools.core.errors import SettingsError
from evtools.core.events import Events
from evtools.core.picking import FileBand, file_bands
from evtools.core.reader import Band, Device
from evtools.core.recording import Recording
from evtools.core.track import Track
from evtools.tasks.packing.rigs import title


def named_bands(recordings: Sequence[Recording], names: Sequence[BandName]) -> list[FileBand]:
    """Every band of the output. The names go to all, to the unnamed, or to those of events."""
    bands = file_bands(list(map(_as_packed, recordings)))
    unnamed = [each for each in bands if not each.band.name]
    for chosen in bands, unnamed, [each for each in bands if each.has_events]:
        if len(chosen) == len(names):
            given = dict(zip(chosen, names, strict=True))
            return [_renamed(each, *given[each]) if each in given else each for each in bands]
    counts = []
    for number, recording in enumerate(recordings):
        own = [each for each in bands if each.device == number]
        kind = "the events" if own[0].has_events else "the frames' channels"
        counts.append(f"{len(own)} for {kind} of {title(recording)}")
    raise SettingsError(f"--band-names has {len(names)}, and needs {', then '.join(counts)}")


def with_names(track: Track, bands: Sequence[FileBand]) -> Track:
    """`bands` are those of this track's device."""
    named = tuple(each.band for each in bands)
    if not bands[0].has_events:
        return replace(track, frame_bands=named)
    return replace(track, bands=named) if track.bands else replace(track, stream_band=named[0])


def _renamed(each: FileBand, name: str, wavelength_nm: float | None) -> FileBand:
    old = each.band
    kept_nm = old.wavelength_nm if band_key(old.name or name) == band_key(name) else None
    return each._replace(band=Band(old.channel, name, wavelength_nm or kept_nm))


def _as_packed(recording: Recording) -> Device:
    camera, whole = recording.camera, recording.whole()
    if whole.first_event_time() is None and (frame := next(whole.frames(), None)):
        channels = tuple(map(Band, range(frame.pixels.shape[2])))
        is_empty_track = bool(camera.bands or camera.stream_band) and whole.reader.may_hold(Events)
        if not is_empty_track:
            return replace(camera, frame_bands=camera.frame_bands or camera.bands or channels)
    return replace(camera, bands=recording.bands)
