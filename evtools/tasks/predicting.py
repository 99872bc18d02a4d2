"""A detector's boxes for a recording's times, as predictions."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass

import numpy as np

from evtools.core.classes import ClassMap
from evtools.core.columns import Array
from evtools.core.detector import Detections, Detector
from evtools.core.errors import InputError
from evtools.core.labels import Labels, column, has_area, join_boxes
from evtools.core.limits import Size, check_fraction
from evtools.core.samples import Boxes
from evtools.ops.boxes.overlap import nms

# Low, as AP also counts what a detector ranks last.
SCORING_CONFIDENCE = 0.01
SHOWN_CONFIDENCE = 0.25
DEFAULT_IOU = 0.5
_FRAMES_AT_ONCE = 256


def timed_detections(
    detector: Detector, inputs: Iterable[tuple[int, Array]], min_score: float
) -> Generator[tuple[int, Detections]]:
    """Each input's time with its boxes, although the detector reads ahead."""
    under_way = deque[int]()

    def arrays() -> Iterator[Array]:
        for t_us, array in inputs:
            under_way.append(t_us)
            yield array

    out_of_step = InputError(f"the detector {detector.name} must give one result for each frame")
    results = detector.detect(arrays(), min_score)
    # Closing it ends its threads, before the recording closes.
    with closing(results) if isinstance(results, Generator) else nullcontext():
        for found in results:
            if not under_way:
                raise out_of_step
            yield under_way.popleft(), found
    if under_way:
        raise out_of_step


@dataclass(frozen=True)
class Predictor:
    """Boxes of one class that overlap by more than `iou` are one object."""

    classes: ClassMap
    confidence: float = SCORING_CONFIDENCE
    iou: float = DEFAULT_IOU

    def __post_init__(self) -> None:
        check_fraction("--conf", self.confidence)
        check_fraction("--iou", self.iou)

    def labels(
        self, name: str, size: Size, found: Iterable[tuple[int, Detections]], source: str
    ) -> Labels:
        times, tables = [], []
        for t_us, detections in found:
            times.append(t_us)
            tables.append(self._boxes(t_us, detections, source))
            if len(times) % _FRAMES_AT_ONCE == 0:
                tables[-_FRAMES_AT_ONCE:] = [join_boxes(tables[-_FRAMES_AT_ONCE:])]
        return Labels.of(name, size, join_boxes(tables), np.array(times, np.int64))

    def merged(self, several: Sequence[Labels]) -> Labels:
        """The paper's "Combined": the best box of each object, whichever detector gave it."""
        boxes = join_boxes([each.boxes for each in several])
        times = np.concatenate([each.times for each in several])
        return Labels.of(several[0].recording, several[0].size, self._suppressed(boxes), times)

    def _boxes(self, t_us: int, found: Detections, source: str) -> Boxes:
        count, descriptor = len(found.scores), found.descriptor()
        new_names = {name: self.classes(name) or "" for name in set(found.classes)}
        names = np.array([new_names[name] for name in found.classes], object)
        boxes = Boxes(
            np.full(count, t_us, np.int64),
            descriptor,
            score=np.asarray(found.scores, np.float32),
            source=np.full(count, source, object),
            class_name=names,
            is_pseudo=np.ones(count, np.uint8),
        )
        return self._suppressed(
            boxes[has_area(boxes) & (names != "") & (found.scores >= self.confidence)]
        )

    def _suppressed(self, boxes: Boxes) -> Boxes:
        keys = column(boxes, "class_name"), boxes.t
        classes, times = (np.unique(each, return_inverse=True)[1] for each in keys)
        groups = times << 32 | classes
        return boxes[nms(boxes.descriptor[:, :4], column(boxes, "score"), self.iou, groups)]
