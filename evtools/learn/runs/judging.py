"""Scoring networks on the pairs that were held out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any
from warnings import catch_warnings

import numpy as np
from torch import nn

from evtools.core.classes import ClassMap, class_key
from evtools.core.columns import Array
from evtools.core.errors import Note
from evtools.core.labels import Labels, class_names, column, join_boxes
from evtools.learn.detectors.pooled import Network, PooledDetector, Settings
from evtools.learn.harness import Harness
from evtools.learn.runs.detector import Harnessed
from evtools.tasks.evaluation.job import evaluate
from evtools.tasks.pairing.pairs import Pairs
from evtools.tasks.predicting import Predictor, timed_detections

# While it trains. The report scores all of them.
_SCORED_PAIRS = 256
# Of a grid's cells, in standard deviations of those that are not zero.
_WHITE = 2


class Judge:
    """In `truth`, and in all that it gives, a recording is named by the number of its scene."""

    truth: list[Labels]

    def __init__(self, pairs: Pairs, numbers: Array, classes: ClassMap, settings: Settings) -> None:
        self.pairs, self.numbers, self._settings = pairs, numbers, settings
        self.predictor = Predictor(classes)

    @property
    def against(self) -> str:
        is_pseudo = column(join_boxes([each.boxes for each in self.truth]), "is_pseudo")
        return "pseudo-labels" if is_pseudo.any() else "labels"

    def found_by(
        self, harness: Harness, network: nn.Module, source: str, numbers: Array | None = None
    ) -> list[Labels]:
        pairs = self.pairs
        channels = pairs.channels

        def seen(number: int) -> Array:
            inputs = pairs.network_input(number)
            if pairs.input.kind != "frames":
                return inputs
            return np.broadcast_to(inputs, (channels, *inputs.shape[1:])).transpose(1, 2, 0)

        harnessed = Harnessed(harness, network, pairs.input, channels, self._settings)
        return self._predicted(harnessed, seen, source, numbers)

    def quick_ap50(self, harness: Harness, network: nn.Module) -> float | None:
        some = self.numbers[:: -(-len(self.numbers) // _SCORED_PAIRS) or 1]
        return (self.score(self.found_by(harness, network, "", some)) or {}).get("ap50")

    def as_picture(self, number: int) -> Array:
        inputs = self.pairs.input.without_context(self.pairs.network_input(number))
        is_binary = self.pairs.input.kind == "binary"
        return as_picture((255 * inputs).astype(np.uint8) if is_binary else inputs)

    def score(self, predicted: Sequence[Labels]) -> dict[str, Any] | None:
        """On the frames that were predicted. None if they hold nothing to find."""
        times = {each.recording: each.times for each in predicted}
        truth = [each.only(times[each.recording]) for each in self.truth if each.recording in times]
        boxes = join_boxes([each.boxes for each in truth])
        if not (keys := set(map(class_key, class_names(boxes[column(boxes, "is_crowd") == 0])))):
            return None
        with catch_warnings(action="ignore", category=Note):
            return evaluate([of_classes(each, keys) for each in predicted], truth)

    def _predicted(
        self,
        network: Network,
        seen: Callable[[int], Array],
        source: str,
        numbers: Array | None = None,
    ) -> list[Labels]:
        """A blank pair has no boxes, as in `detect run`."""
        rows, numbers = self.pairs.rows, self.numbers if numbers is None else numbers
        detector = PooledDetector(source, str, lambda: network, self._settings)
        inputs = ((number, seen(number)) for number in self.pairs.filled(numbers).tolist())
        found = dict(timed_detections(detector, inputs, self.predictor.confidence))
        results = []
        for scene, group in groupby(numbers.tolist(), lambda number: int(rows.scene[number])):
            own = list(group)
            timed = ((int(rows.t[number]), found[number]) for number in own if number in found)
            labels = self.predictor.labels(str(scene), self.pairs.scenes[scene].size, timed, source)
            results.append(replace(labels, times=rows.t[own]))
        return results


def as_picture(inputs: Array) -> Array:
    """(H, W, 3) uint8 from (C, H, W). A grid's slices are summed, with zero as middle grey."""
    if inputs.dtype != np.uint8:
        total = inputs.sum(axis=0, keepdims=True)
        spread = np.sqrt(np.square(total).sum() / max(np.count_nonzero(total), 1)) or 1
        inputs = np.rint(127.5 + 127.5 * np.clip(total / (_WHITE * spread), -1, 1)).astype(np.uint8)
    elif len(inputs) not in (1, 3):
        inputs = inputs.mean(axis=0, keepdims=True).astype(np.uint8)
    return np.dstack(list(inputs) * (3 // len(inputs)))


def sure(labels: Labels, confidence: float) -> Labels:
    return replace(labels, boxes=labels.boxes[column(labels.boxes, "score") >= confidence])


def of_classes(labels: Labels, keys: set[str]) -> Labels:
    names = class_names(labels.boxes)
    wanted = [name for name in set(names) if class_key(name) in keys]
    return replace(labels, boxes=labels.boxes[np.isin(names, wanted)])
