"""Which axis of a stack is which: T for time, Y and X for the picture, and C for channels."""

from collections.abc import Sequence

from evtools.core.errors import InputError, SettingsError
from evtools.core.reader import Hints

_SPELLINGS = str.maketrans("NHW", "TYX", ",() ")
# No picture is this narrow.
_SURELY_CHANNELS = 4
_FEW_CHANNELS = 16


def given_axes(spelled: str, shape: Sequence[int]) -> str:
    axes = str(spelled).upper().translate(_SPELLINGS)
    if sorted(axes.replace("C", "")) not in (["X", "Y"], ["T", "X", "Y"]):
        raise SettingsError(
            f"--axes {spelled} must have Y and X once each, and may have T for time and C for "
            "channels, as in TYXC"
        )
    if len(axes) != len(shape):
        raise InputError(f"has the shape {tuple(shape)}, so --axes needs {len(shape)} letters")
    return axes


def guessed_axes(shape: Sequence[int], hints: Hints, is_one_frame: bool) -> str:
    """For an array that does not name its axes. Only a shape that leaves no doubt is taken."""
    if len(shape) == 2:
        return "YX"
    if len(shape) > 4:
        raise ambiguous(shape, ["T" + "C" * (len(shape) - 3) + "YX"])
    first, middle, last = shape[-3:]
    are_last, are_first = _are_channels(last, first, middle), _are_channels(first, middle, last)
    if len(shape) == 3 and not is_one_frame:
        if are_last and last > _SURELY_CHANNELS and is_timed(hints):
            raise ambiguous(shape, ["TYX", "YXT", "YXC"])
        return "YXC" if are_last else "TYX"
    choices = ["TYXC", "TCYX"] if len(shape) == 4 else ["YXC", "CYX"]
    if are_last == are_first:
        raise ambiguous(shape, choices)
    return choices[are_first]


def is_timed(hints: Hints) -> bool:
    return bool(hints.fps or hints.timestamps)


def ambiguous(shape: Sequence[int], choices: Sequence[str]) -> InputError:
    return InputError(
        f"its shape, {tuple(shape)}, does not tell time (T), height (Y), width (X) and channels "
        f"(C) apart. Give their order, such as --axes {' or --axes '.join(choices)}"
    )


def _are_channels(length: int, *others: int) -> bool:
    if length <= _SURELY_CHANNELS:
        return True
    return length < min(others) if length <= _FEW_CHANNELS else 4 * length <= min(others)
