"""Draw binary frames at random times. A packed file seeks to each one, whatever its length.

Usage: python examples/random_windows.py demo/recording.h5
"""

import random
import sys

import evtools

summary = evtools.info(sys.argv[1])

with evtools.open(sys.argv[1]) as recording:
    for _ in range(5):
        start_us = random.randrange(summary["t_first_us"], summary["t_last_us"])
        events = recording.read(start_us, start_us + 50_000)
        frame = evtools.binary_frame(events, recording.size)
        print(f"t={start_us} us: {len(events):,} events on {(frame > 0).sum():,} pixels")
