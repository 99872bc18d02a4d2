"""Pair each of a camera's frames with its voxel grid, as a training loop would.

Usage: python examples/grids_with_frames.py demo/recording.h5
"""

import sys

import evtools

# The network grafting paper's input: 25,000 events centred on each frame.
windows = evtools.Windows(count=25_000, at="frames", anchor="center")

with evtools.open(sys.argv[1]) as recording:
    for window in evtools.cut_windows(recording, windows, with_frames=True):
        grid = evtools.voxel_grid(window.events, recording.size, bins=10, standardize=True)
        print(f"t={window.t_anchor} us: grid {grid.shape}, frame {window.frame.pixels.shape}")
