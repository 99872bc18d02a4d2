"""The peer of `evtools render`, through faery's library: its command cannot write video in 0.7.1.

Usage: faery_render.py REC OUT [PRESET]
"""

import sys

import faery

source, output, *preset = sys.argv[1:]
frames = (
    faery.events_stream_from_file(source)
    .regularize(frequency_hz=20.0)
    .render(decay="window", tau=50 * faery.ms, colormap=faery.colormaps.gray)
)
frames.to_file(output, **({"preset": preset[0]} if preset else {}))
