"""Giving each device its rig, and refusing a rig that was measured on something else."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evtools.core.errors import InputError, SettingsError
from evtools.core.recording import Recording, printable
from evtools.core.rig import Camera, Rig
from evtools.core.units import format_seconds
from evtools.tasks.opening import AnyPath

AnyRig = Rig | AnyPath


def devices_to_align(recordings: Sequence[Recording], n_rigs: int) -> list[int]:
    """Every further device, or those that an earlier `pack` has not aligned to the first."""
    ref, further = recordings[0], range(1, len(recordings))
    grids = [(each.reader, each.grid) for each in recordings]
    apart = [number for number in further if grids[number] != grids[0]]
    for numbers in [], apart, list(further):
        if len(numbers) == n_rigs:
            return numbers
    if not further:
        raise SettingsError(f"--align needs a second device beside {ref.path}. Name OTHER too")
    listing = ", ".join(title(recordings[number]) for number in apart or further)
    raise SettingsError(
        f"give one --align for each device after the first, in order: {listing}. "
        "A rig file that holds only {} leaves its device as it is"
    )


def title(recording: Recording) -> str:
    return f"device {recording.device} of " * (recording.n_devices > 1) + str(recording.path)


def sized(recording: Recording, camera: Camera | None) -> Recording:
    """With the rig's size if it states none, as its events may not reach the sensor's edge."""
    if camera and not recording.stated_size:
        return replace(recording, given_size=camera.size)
    return recording


def camera_of(recording: Recording) -> Camera:
    whole = recording.whole().rereadable()
    return Camera(printable(whole.path.name), whole.size, whole.first_time())


def fitted(rig: Rig, ref: Camera, other: Camera, same_clocks: bool) -> Rig:
    """The rig with both of its cameras, if it can belong to these."""
    given, measured = [ref, other], [rig.ref or ref, rig.other or other]
    sizes, their_sizes = ([camera.size for camera in pair] for pair in (given, measured))
    takes, their_takes = _takes(given), _takes(measured)
    if takes != their_takes == takes[::-1] or sizes != their_sizes == sizes[::-1]:
        raise InputError(
            f"was measured on {_listing(measured)}, and the recordings are given the other way "
            "round. Name REF first, as for `evtools align`"
        )
    if sizes != their_sizes:
        raise InputError(
            f"is for other sensors: {_listing(measured)}, and not {_listing(given)}. Give these "
            "cameras' own rig, from `evtools align`"
        )
    if takes != their_takes and not same_clocks:
        raise InputError(
            f"was measured on {_listing(measured)}. These are other takes, {_listing(given)}, so "
            "its clock offset may be stale. Measure that anew with `evtools align REF OTHER "
            "--geometry rig.json -o new.json`, or give --same-clocks if the cameras are "
            "synchronised or these are cut or filtered copies"
        )
    whole = replace(rig, ref=measured[0], other=measured[1])
    whole.check()
    return whole


def _takes(pair: Sequence[Camera]) -> Sequence[object]:
    """What tells one take from another. Videos all begin at 0, which leaves only their names."""
    firsts = [camera.first_us for camera in pair]
    return firsts if any(firsts) else [Path(camera.name).stem for camera in pair]


def _listing(pair: Sequence[Camera]) -> str:
    return " and ".join(
        f"{each.name} ({each.size[0]}x{each.size[1]}, from {format_seconds(each.first_us)})"
        for each in pair
    )
