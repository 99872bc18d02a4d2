"""Small files in each format, built from the formats' descriptions and not by evtools."""

from tests.builders import dialects, prophesee, ros, tables
from tests.builders.aedat2 import write_aedat2
from tests.builders.aedat3 import write_aedat3
from tests.builders.aedat4 import write_aedat4
from tests.builders.ecf import write_prophesee_hdf5
from tests.builders.event_stream import write_es
from tests.builders.nmnist import write_nmnist
from tests.builders.packed import write_ms_evs

WRITERS = {
    "evt2": prophesee.write_evt2,
    "evt21": prophesee.write_evt21,
    "evt3": prophesee.write_evt3,
    "dat": prophesee.write_dat,
    "aedat2": write_aedat2,
    "aedat3": write_aedat3,
    "aedat4": write_aedat4,
    "es": write_es,
    "nmnist": write_nmnist,
    "ros1": ros.write_ros1,
    "ros2": ros.write_ros2,
    "prophesee-hdf5": write_prophesee_hdf5,
    "packed": write_ms_evs,
    "dsec": dialects.write_dsec,
    "v2e": dialects.write_v2e,
    "hdf5": dialects.write_plain,
    "text": tables.write_text,
    "npy": tables.write_npy,
    "npz": tables.write_npz,
    "parquet": tables.write_parquet,
    "arrow": tables.write_arrow,
}
