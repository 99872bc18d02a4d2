import numpy as np

from evtools import Boxes
from evtools.core.labels import Labels

CLASSES = ["person", "no", "007", 'a: "b" # \N{GRINNING FACE}']


def random_labels(name="walk", seed=0, n_frames=8, n_boxes=20, size=(64, 48), step_us=40_000):
    """Every column is filled. The first and the last time have no box."""
    random = np.random.default_rng(seed)
    times = np.arange(n_frames) * step_us
    corners = np.sort(random.uniform(0, size, (n_boxes, 2, 2)), axis=1).reshape(-1, 4)
    points = random.uniform(0, size, (n_boxes, 5, 2))
    points[random.random((n_boxes, 5)) < 0.3] = np.nan
    is_pseudo = random.random(n_boxes) < 0.5
    picked = random.integers(len(CLASSES), size=n_boxes)
    boxes = Boxes(
        random.choice(times[1:-1], n_boxes),
        np.hstack([corners, points.reshape(-1, 10)]).astype(np.float32),
        score=np.where(is_pseudo, random.uniform(0.5, 1.2, n_boxes).clip(0, 1), 1).astype("f4"),
        class_id=random.permutation(len(CLASSES))[picked].astype(np.int32),
        source=np.where(is_pseudo, "mtcnn", "labels").astype(object),
        class_name=np.array(CLASSES, object)[picked],
        is_pseudo=is_pseudo.astype(np.uint8),
        votes=2 * is_pseudo.astype(np.uint8),
        n_events=random.integers(-1, 50, n_boxes),
    )
    return Labels.of(name, size, boxes, times)
