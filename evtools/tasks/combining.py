"""Using several devices of a file together, which needs one clock and one pixel grid."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter

from evtools.core.errors import InputError, SettingsError, note
from evtools.core.events import Events
from evtools.core.picking import FileBand
from evtools.core.recording import Recording
from evtools.core.units import format_seconds

_HOW_TO_ALIGN = "`evtools align REF OTHER -o rig.json`, and pack them with --align rig.json"


def with_bands(recording: Recording, picked: Sequence[FileBand]) -> Recording:
    """A view of these bands. The lowest of their devices gives all that is not an event."""
    first, *others = (recording.whole(n) for n in sorted({each.device for each in picked}))
    devices = recording.reader.devices
    stored = [each.band if devices[each.device].bands else None for each in picked]
    if not others:
        return replace(first, bands=tuple(filter(None, stored)))
    if recording.segment is not None:
        raise SettingsError(
            "--segment reads one device's clock, and --bands names several devices. Pack each "
            "device with --segment first"
        )
    for other in others:
        check_together(first, other, pixels=True)
    homes = {
        replace(each.band, channel=each.number): (each.device, band)
        for each, band in zip(picked, stored, strict=True)
    }
    return replace(first, bands=tuple(homes), homes=homes)


def has_events(recording: Recording) -> bool:
    return recording.reader.may_hold(Events) and recording.first_event_time() is not None


def has_labels(recording: Recording) -> bool:
    return len(recording.labelled_times()) > 0


def holder(recording: Recording, holds: Callable[[Recording], bool], *, pixels: bool) -> Recording:
    """The recording if its device has what `holds` looks for, or else a device that has it."""
    if recording.n_devices == 1 or holds(recording.whole()):
        return recording
    others = [recording.whole(n) for n in range(recording.n_devices) if n != recording.device]
    for other in sorted(others, key=lambda each: each.grid != recording.grid):
        if holds(other):
            check_together(recording.whole(), other, pixels=pixels)
            return other.between(recording.start_us, recording.end_us)
    return recording


def check_together(first: Recording, second: Recording, *, pixels: bool) -> None:
    """Refuse whole devices that cannot be on one clock or, with `pixels`, on one grid."""
    pair = f"{first.path}: devices {first.device} and {second.device}"
    # An extent says too little of a sensor to tell two apart.
    sizes = first.stated_size, second.stated_size
    if pixels and sizes[0] and sizes[1] and sizes[0] != sizes[1]:
        listing = " and ".join(f"{width}x{height}" for width, height in (first.size, second.size))
        raise InputError(f"{pair} differ in size, {listing}. Run {_HOW_TO_ALIGN}")
    is_aligned = first.grid == second.grid
    # A rig was checked on packing, and a short cut of its file may hold too few events to tell.
    if is_aligned and (first.camera.alignment or second.camera.alignment):
        return
    views = first.rereadable(), second.rereadable()
    (_, early), (begins_us, late) = sorted(((v.first_time(), v) for v in views), key=itemgetter(0))
    if not early.reaches(begins_us) and early.reaches() and late.reaches():
        raise InputError(
            f"{pair} are not on one clock: device {late.device} begins at "
            f"{format_seconds(begins_us)}, after the other has ended. Run {_HOW_TO_ALIGN}"
        )
    if not is_aligned:
        note(
            f"{pair} are taken to share a clock{' and a view' * pixels}, though no rig aligned "
            f"them. If they do not, run {_HOW_TO_ALIGN}"
        )
