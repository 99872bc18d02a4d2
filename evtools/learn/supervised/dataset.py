"""A torch `Dataset` of inputs with their boxes."""

from collections.abc import Sequence
from typing import Self, Unpack

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from evtools.core.classes import ClassList, ClassMap, class_key
from evtools.core.columns import Array
from evtools.core.labels import DESCRIPTOR_WIDTH, N_LANDMARKS, class_names, landmarks_of
from evtools.core.limits import Size
from evtools.core.paths import paths_of
from evtools.formats.labels.reading import read_labels
from evtools.learn.supervised.augmentation import MIN_CROP, Augmentation
from evtools.learn.supervised.augmenting import IGNORED, augmented
from evtools.learn.training import TakesSeeds
from evtools.tasks.label_lookup import named_recordings
from evtools.tasks.opening import AnyPath, Selection
from evtools.tasks.pairing.binary import BinaryFrames
from evtools.tasks.pairing.examples import ExampleReader, Examples
from evtools.tasks.pairing.inputs import NetworkInput

_STRIDE = 32
_USUAL_CROP = 224


class BoxDataset(Dataset, TakesSeeds):
    """For each labelled time of the recordings, (input, boxes).

    The input is (C, H, W): a float32 grid, or uint8 frames. The boxes are float32 rows of the
    place in `classes`, x1, y1, x2, y2 and five landmarks. A box to ignore has class -1, and rows
    of NaN bring all examples to one length. With `augmentation=None` the input is whole, and else
    it follows torch's random numbers. The keywords are those of `evtools.train_detector`.
    """

    def __init__(
        self,
        sources: AnyPath | Sequence[AnyPath],
        network_input: NetworkInput = NetworkInput("binary"),
        augmentation: Augmentation | None = None,
        *,
        labels: AnyPath | None = None,
        classes: ClassList | None = None,
        rename: ClassList | None = None,
        min_events: int = 1,
        every: int = 1,
        image_size: int | None = None,
        **selection: Unpack[Selection],
    ) -> None:
        found = None if labels is None else read_labels(labels)
        reader = ExampleReader(network_input, selection, found, ClassMap(classes, rename), every)
        examples = reader.read(named_recordings(paths_of(sources), None))
        numbers = examples.pairs.filled(np.arange(len(examples.pairs)))
        self._hold(examples, numbers, augmentation, image_size, min_events)

    @classmethod
    def of(
        cls,
        examples: Examples,
        numbers: Array,
        augmentation: Augmentation,
        image_size: int,
        min_events: int,
    ) -> Self:
        dataset = cls.__new__(cls)
        dataset._hold(examples, numbers, augmentation, image_size, min_events)
        return dataset

    def _hold(
        self,
        examples: Examples,
        numbers: Array,
        augmentation: Augmentation | None,
        image_size: int | None,
        min_events: int,
    ) -> None:
        self.classes = list(examples.classes)
        self._pairs, self._numbers, self._augmentation = examples.pairs, numbers, augmentation
        self.has_frames = bool(self._pairs.has_frame(numbers).any())
        self._bits = (
            BinaryFrames(self._pairs, numbers)
            if augmentation and self._pairs.input.kind == "binary"
            else None
        )
        places = {class_key(name): place for place, name in enumerate(self.classes)}
        tables = [_rows(examples, number, places, min_events) for number in numbers.tolist()]
        counts = list(map(len, tables))
        self.rows = np.concatenate(tables)
        """The boxes of all the examples."""
        self._starts, self._n_rows = np.cumsum([0, *counts]), max(*counts, 1)
        sizes = np.array([scene.size for scene in self._pairs.scenes])
        sizes = sizes[self._pairs.rows.scene[numbers]]
        self._scales = (image_size or sizes.max(axis=1)) / sizes.max(axis=1)
        self.crop: Size = (augmentation and augmentation.crop) or _fitting_crop(
            self.rows, self._scales.repeat(counts), (sizes * self._scales[:, None]).max(axis=0)
        )

    def __len__(self) -> int:
        return len(self._numbers)

    def origin(self, index: int) -> tuple[str, int]:
        """An example's recording, and its time in microseconds."""
        return self._pairs.origin(self._numbers[index])

    def __getitem__(self, index: int) -> tuple[Tensor, ...]:
        return self.sample(index, int(torch.randint(2**62, ())))

    def sample(self, index: int, seed: int) -> tuple[Tensor, ...]:
        """Where the examples keep frames, also the frame and whether this one has any."""
        index = range(len(self))[index]
        number = self._numbers[index]
        pictures = [self._bits[index] if self._bits else self._pairs.network_input(number)]
        if has_frame := bool(self._pairs.has_frame(number)):
            pictures.append(self._pairs.frame(number))
        rows = self.rows[self._starts[index] : self._starts[index + 1]]
        if self._augmentation:
            scale = self._scales[index]
            pictures, rows = augmented(pictures, rows, scale, self.crop, self._augmentation, seed)
        boxes = np.full((self._n_rows, 1 + DESCRIPTOR_WIDTH), np.nan, np.float32)
        boxes[: len(rows)] = rows
        inputs, *frames = map(torch.from_numpy, pictures)
        example = inputs.expand(self._pairs.channels, -1, -1), torch.from_numpy(boxes)
        if not self.has_frames:
            return example
        frame = frames[0] if has_frame else torch.zeros(inputs.shape[1:], dtype=torch.uint8)
        return *example, frame.expand(3, -1, -1), torch.tensor(has_frame)


def _rows(examples: Examples, number: int, places: dict[str, int], min_events: int) -> Array:
    boxes = examples.boxes(number)
    classes = np.array([places[class_key(name)] for name in class_names(boxes)], np.float32)
    classes[examples.is_ignored(number, min_events)] = IGNORED
    points = landmarks_of(boxes).reshape(-1, 2 * N_LANDMARKS)
    return np.column_stack([classes, boxes.descriptor[:, :4], points]).astype(np.float32)


def _fitting_crop(rows: Array, scales: Array, largest: Array) -> Size:
    """Twice the size of the larger boxes, as far as the pictures go."""
    sides = (rows[:, 3:5] - rows[:, 1:3]).max(axis=1) * scales
    wanted = max(2 * np.percentile(sides, 90), _USUAL_CROP) if len(rows) else _USUAL_CROP
    cells = np.minimum(round(wanted / _STRIDE), np.ceil(largest / _STRIDE))
    width, height = (max(_STRIDE * int(count), MIN_CROP) for count in cells)
    return width, height
