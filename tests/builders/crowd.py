"""Generated scenes with known boxes, and detectors that make known mistakes in them."""

import numpy as np

from evtools import Boxes, Detections, Detector, Labels

SIZE = 320, 240
CLASSES = "person", "car"
FRAME_US = 40_000


def write_numbered_frames(path, n_frames, size=(16, 12)):
    """A stack whose frames tell their own numbers, so that a detector can look its answer up."""
    frames = np.zeros((n_frames, size[1], size[0], 1), np.uint8)
    frames[:, 0, :3, 0] = np.arange(n_frames, dtype="<u4").view(np.uint8).reshape(-1, 4)[:, :3]
    np.save(path, frames)
    return path


def number_of(frame):
    return int.from_bytes(frame[0, :3, 0].tobytes(), "little")


class Scripted(Detector):
    """`script` gives a frame's rows of x1, y1, x2, y2, score and class, from its number."""

    def __init__(self, name, script, classes=None, key="fixed"):
        self.name, self.script, self._classes = name, script, classes
        self.key = key and f"{name} {key}"
        self.seen = []

    def classes(self):
        return self._classes

    def detect(self, frames, min_score):
        for frame in frames:
            self.seen.append(number_of(frame))
            rows = [row for row in self.script(self.seen[-1]) if row[4] >= min_score]
            numbers = np.array([row[:5] for row in rows], float).reshape(-1, 5)
            yield Detections(numbers[:, :4], numbers[:, 4], [row[5] for row in rows])


def crowd(n_frames, seed, n_at_once=6):
    """For each frame, rows of x1, y1, x2, y2 and class. Objects come, wander, cross and go."""
    random = np.random.default_rng(seed)
    frames = [[] for _ in range(n_frames)]
    for _ in range(n_frames * n_at_once // 60):
        name = CLASSES[random.integers(2)]
        half = random.uniform(8, 20) * np.array((0.5, 1.2) if name == "person" else (1.3, 0.7))
        centre, speed = random.uniform(half, SIZE - half), random.normal(0, 1.5, 2)
        first = random.integers(-20, n_frames)
        for number in range(max(first, 0), min(first + random.integers(30, 110), n_frames)):
            speed += random.normal(0, 0.15, 2)
            centre = centre + speed
            if (centre < half).any() or (centre > SIZE - half).any():
                break
            frames[number].append((*(centre - half), *(centre + half), name))
    return frames


def fallible(name, scene, seed, miss_rate=0.3, flicker_rate=0.4):
    """Misses come in runs of two frames on average, and a false box lasts for one frame."""
    random = np.random.default_rng(seed)
    script, missed = [], set()
    for objects in scene:
        rows = []
        for *corners, kind in objects:
            size = np.tile(np.subtract(corners[2:], corners[:2]), 2)
            # An object keeps its width, which tells it from the others.
            identity = round(size[0], 6)
            is_missed = random.random() < (
                0.5 if identity in missed else 0.5 * miss_rate / (1 - miss_rate)
            )
            (missed.add if is_missed else missed.discard)(identity)
            score = random.uniform(0.1, 0.7) if is_missed else random.uniform(0.8, 1)
            rows.append((*(corners + random.normal(0, 0.05, 4) * size), score, kind))
        for _ in range(random.poisson(flicker_rate)):
            corner = random.uniform(0, np.subtract(SIZE, 40))
            box = *corner, *(corner + random.uniform(12, 40, 2))
            rows.append((*box, random.uniform(0.8, 0.97), CLASSES[random.integers(2)]))
        script.append(rows)
    return Scripted(name, script.__getitem__, CLASSES, key=f"{len(scene)} {seed}")


def truth_of(scene, recording):
    rows = [row for objects in scene for row in objects]
    times = np.arange(len(scene)) * FRAME_US
    boxes = Boxes(
        times.repeat(list(map(len, scene))),
        np.array([row[:4] for row in rows], np.float32),
        class_name=np.array([row[4] for row in rows], object),
    )
    return Labels.of(recording, None, boxes, times)
