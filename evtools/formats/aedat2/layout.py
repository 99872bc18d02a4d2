"""What the bits of an address mean, which depends on the chip."""

import re
from typing import NamedTuple

import numpy as np

from evtools.core.columns import Array
from evtools.core.errors import InputError
from evtools.core.limits import Size
from evtools.formats.aedat_header import Header, chip_size

SAMPLE_BIT = 1 << 31
DAVIS_INPUT_BIT = 1 << 10
# The second camera of a pair, and otherwise a signal at the sync input.
_DVS128_FLAG = 1 << 15
_DVS640_SIZE = (640, 480)
# Sync signals repeat a few addresses, and a second camera's events do not.
_MAX_SYNC_ADDRESSES = 16


class Fields(NamedTuple):
    """Where an event is in its address. x counts from the right, and y from the bottom."""

    x_shift: int
    x_mask: int
    y_shift: int
    y_mask: int
    polarity_bit: int
    on_value: int


DVS128 = Fields(1, 0x7F, 8, 0x7F, 1, 0)
DVS640 = Fields(1, 0x3FF, 11, 0x3FF, 1, 1)
DAVIS = Fields(12, 0x3FF, 22, 0x1FF, 1 << 11, 1 << 11)


class Layout(NamedTuple):
    """An address is an event of device n if its `kind_mask` bits equal `event_kinds[n]`."""

    fields: Fields
    size: Size
    kind_mask: int
    event_kinds: tuple[int, ...] = (0,)


_DVS128 = Layout(DVS128, (128, 128), SAMPLE_BIT | _DVS128_FLAG)
_DVS128_PAIR = Layout(DVS128, (128, 128), _DVS128_FLAG, (0, _DVS128_FLAG))
_DVS640 = Layout(DVS640, _DVS640_SIZE, 0)


def of_chip(chip: str) -> Layout:
    name, size = chip.lower(), chip_size(chip)
    if re.fullmatch(r"(dvs|tmpdiff)128(stereo(board|pair))?", name):
        return _DVS128_PAIR if "stereo" in name else _DVS128
    if name == "dvs640":
        return _DVS640
    if size and re.fullmatch(r"davis\w+|dvs240", name) and not re.search("stereo|multi", name):
        return Layout(DAVIS, size, SAMPLE_BIT | DAVIS_INPUT_BIT)
    raise InputError(
        f"is from the chip {chip[:80]!r}, whose addresses evtools does not know. It reads the "
        "DVS128 (also in pairs), DVS240, DVS640 and single DAVIS 128, 208, 240, 346 and 640"
    )


def of_addresses(addresses: Array, header: Header, size: Size | None) -> Layout:
    """The layout of a file that names no chip, from its first addresses and the user's size."""
    is_v2e = b" in v2e" in header.text
    if not is_v2e and (addresses < 2**16).all():
        flagged = set(addresses[addresses >= _DVS128_FLAG].tolist())
        return _DVS128_PAIR if len(flagged) > _MAX_SYNC_ADDRESSES else _DVS128
    # A DAVIS event leaves its lowest ten bits clear.
    if not (addresses[addresses & (SAMPLE_BIT | DAVIS_INPUT_BIT) == 0] & 0x3FF).any():
        if size is None:
            raise InputError(
                "names no chip, and counts x and y from the far corner of a sensor of unknown "
                "size. Give the size, most likely --size 240x180 or --size 346x260"
            )
        # v2e has no external input, and sets that bit on the events that are noise.
        return Layout(DAVIS, size, SAMPLE_BIT if is_v2e else SAMPLE_BIT | DAVIS_INPUT_BIT)
    if np.all(addresses < 2**20) and (is_v2e or size == _DVS640_SIZE):
        if labels_noise(header):
            raise InputError(
                "has v2e's noise labels, which at 640x480 overwrite a bit of x. "
                "Use v2e's text output, or run it without --label_signal_noise"
            )
        return _DVS640
    raise InputError(
        "names no chip, and its addresses are not those of a DVS128 or a DAVIS. "
        "If it is from a DVS640, give --size 640x480"
    )


def labels_noise(header: Header) -> bool:
    return b"# noise events are labeled" in header.text
