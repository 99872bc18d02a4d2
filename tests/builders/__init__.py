"""Small files in each format, built from the formats' descriptions and not by evtools."""

from tests.builders.aedat4 import write_aedat4
from tests.builders.packed import write_ms_evs
from tests.builders.prophesee import write_dat, write_evt2, write_evt3, write_evt21

WRITERS = {
    "evt2": write_evt2,
    "evt21": write_evt21,
    "evt3": write_evt3,
    "dat": write_dat,
    "aedat4": write_aedat4,
    "packed": write_ms_evs,
}
