"""Pictures as a folder of numbered PNG files, beside the table of windows."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from evtools.core.columns import Array
from evtools.formats.sinks.base import Content, Sink


class PngSink(Sink):
    def __init__(self, path: Path, content: Content, resources: ExitStack) -> None:
        super().__init__(path, content, resources)
        path.mkdir()

    def encode(self, number: int, array: Array) -> None:
        planes = [Image.fromarray(plane) for plane in array.reshape(-1, *array.shape[-2:])]
        picture = planes[0] if len(planes) == 1 else Image.merge("RGB", planes)
        picture.save(self.path / f"frame_{number:08d}.png", compress_level=1)

    def finish(self, windows: Mapping[str, Array]) -> None:
        rows = np.column_stack([np.arange(len(windows["t_start"])), *windows.values()])
        header = ",".join(["frame", *windows])
        np.savetxt(self.path / "windows.csv", rows, "%d", ",", header=header, comments="")
