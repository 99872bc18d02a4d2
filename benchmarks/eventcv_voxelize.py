"""The peer of `evtools voxelize`: eventcv's grids, written through h5py at gzip level 1.

Usage: eventcv_voxelize.py REC OUT [COUNT]; windows are 50 ms where there is no count.
"""

import sys

import eventcv
import h5py

source, output, *count = sys.argv[1:]
reader = eventcv.open(source, **({"max_events": int(count[0])} if count else {"dt_ms": 50}))
width, height = reader.sensor_size
with h5py.File(output, "w") as file:
    voxels = file.create_dataset(
        "voxels",
        (reader.n_slices, 10, height, width),
        "float32",
        chunks=(1, 1, height, width),
        compression="gzip",
        compression_opts=1,
    )
    for number in range(reader.n_slices):
        # eventcv's grid spans a fixed time; 50 ms covers a window of either kind.
        voxels[number] = reader.slice(number).voxel(bins=10, window_ms=50).numpy()
