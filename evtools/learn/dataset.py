"""A torch `Dataset` of pairs."""

import math
from collections.abc import Callable, Sequence
from typing import Self, Unpack

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from evtools.core.columns import Array
from evtools.core.limits import Size
from evtools.core.paths import paths_of
from evtools.core.picking import Wanted
from evtools.learn.cropping import Crops
from evtools.learn.pictures import padded, resized
from evtools.ops.colour import Levels, check_levels
from evtools.tasks.opening import AnyPath, Selection
from evtools.tasks.pairing.inputs import NetworkInput
from evtools.tasks.pairing.pairs import Pairs
from evtools.tasks.pairing.reading import PairReader
from evtools.tasks.pairing.views import Shown


class PairDataset(Dataset):
    """For each frame of the recordings, (input, frame): both (C, H, W), and cropped alike.

    The input is the float32 grid that `voxelize` gives, or another camera's frame. Frames are
    uint8 RGB. With `crops=None` both are whole. Crops follow torch's random numbers.
    The keywords are those of `evtools.graft`.
    """

    def __init__(
        self,
        sources: AnyPath | Sequence[AnyPath],
        network_input: NetworkInput = NetworkInput(),
        crops: Crops | None = Crops(),
        *,
        paired: AnyPath | Sequence[AnyPath] = (),
        every: int = 1,
        teacher_device: int | None = None,
        teacher_bands: Wanted | None = None,
        teacher_levels: Levels | None = None,
        **selection: Unpack[Selection],
    ) -> None:
        shown = Shown(teacher_device, teacher_bands, check_levels(teacher_levels))
        reader = PairReader(network_input, shown, selection, paths_of(paired), every)
        pairs = reader.read(reader.named(paths_of(sources)))
        self._hold(pairs, np.arange(len(pairs)), crops, lambda size: size)

    @classmethod
    def of(cls, pairs: Pairs, numbers: Array, crops: Crops, seen: Callable[[Size], Size]) -> Self:
        """Some of these pairs, cropped after each is resized to what `seen` gives for its size."""
        dataset = cls.__new__(cls)
        dataset._hold(pairs, numbers, crops, seen)
        return dataset

    def _hold(
        self, pairs: Pairs, numbers: Array, crops: Crops | None, seen: Callable[[Size], Size]
    ) -> None:
        self._pairs, self._numbers, self._crops = pairs, numbers, crops
        self._seen = {size: seen(size) for size in {scene.size for scene in pairs.scenes}}

    def __len__(self) -> int:
        return len(self._numbers)

    def origin(self, index: int) -> tuple[str, int]:
        """A pair's recording, and its frame's time in microseconds."""
        return self._pairs.origin(self._numbers[index])

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        number = self._numbers[index]
        arrays = self._pairs.network_input(number), self._pairs.frame(number)
        both = list(map(torch.from_numpy, arrays))
        if self._crops:
            both = _cropped(both, self._seen[self._pairs.scene_of(number).size], self._crops)
        inputs, frame = (
            each if each.is_floating_point() else each.expand(3, -1, -1) for each in both
        )
        return inputs, frame


def _cropped(both: list[Tensor], seen: Size, crops: Crops) -> list[Tensor]:
    *places, zoom, flip = torch.rand(4).tolist()
    factor = math.exp(crops.zoom * (1.5 * zoom - 0.5))
    ranges, size = [], []
    for length, seen_length, place in zip(both[0].shape[:0:-1], seen, places, strict=True):
        scale = factor * seen_length / length
        taken = max(min(round(crops.side / scale), length), 1)
        start = int(place * (length - taken + 1))
        ranges.append(slice(start, start + taken))
        size.append(crops.side if taken < length else max(min(round(taken * scale), crops.side), 1))
    spare_x, spare_y = (crops.side - length for length in size)
    padding = spare_x // 2, spare_x - spare_x // 2, spare_y // 2, spare_y - spare_y // 2
    # Plain crops stay views, as making a batch copies them in any case.
    results = []
    for each in both:
        is_frame = not each.is_floating_point()
        crop = each[:, ranges[1], ranges[0]]
        if list(crop.shape[:0:-1]) != size:
            crop = resized(crop[None], (size[0], size[1]))[0]
            crop = crop.round_().byte() if is_frame else crop
        crop = crop.flip(2) if crops.flip and flip < 0.5 else crop
        results.append(padded(crop, padding, is_frame))
    return results
