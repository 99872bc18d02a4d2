"""A generated video of balls and crates that drift over a textured ground, with its true boxes."""

import json

import cv2
import numpy as np

SIZE, FPS = (160, 128), 25
CLASSES = "ball", "crate"
FRAMES_A_SHOT = 12
# Of a pixel, as OpenCV takes positions between pixels.
_BITS = 4


def shot(random, shows_in):
    """Each frame with its boxes. `shows_in` says for each channel whether the shapes are in it."""
    coarse = random.uniform(90, 160, (8, 10, len(shows_in))).astype(np.float32)
    ground = np.atleast_3d(cv2.resize(coarse, (SIZE[0] + 32, SIZE[1]), None, 0, 0, cv2.INTER_CUBIC))
    # One on each side, so that neither hides the other.
    middles = random.uniform([(0.2, 0.3), (0.7, 0.3)], [(0.3, 0.7), (0.8, 0.7)]) * SIZE
    turns, radii = random.uniform(0, 2 * np.pi, 2), random.uniform(10, 20, 2)
    speeds = 1.5 * np.column_stack([np.cos(turns), np.sin(turns)])
    kinds, shades = random.integers(0, 2, 2), random.choice([25, 45, 220, 245], 2)
    for number in range(FRAMES_A_SHOT):
        frame, boxes = ground[:, number : number + SIZE[0]].copy(), []
        places = middles + speeds * (number - FRAMES_A_SHOT / 2)
        for middle, radius, kind, shade in zip(places, radii, kinds, shades, strict=True):
            angles = np.pi / 4 + np.linspace(0, 2 * np.pi, 4 if kind else 40, endpoint=False)
            outline = np.column_stack([np.cos(angles), np.sin(angles)])
            corners = (middle - 0.5 + radius * outline / outline.max()) * 2**_BITS
            cover = np.zeros(SIZE[::-1], np.uint8)
            cv2.fillConvexPoly(cover, corners.astype(np.int32), 255, cv2.LINE_AA, _BITS)
            frame += (shade - frame) * (cover[..., None] / 255 * shows_in)
            boxes.append((int(kind), [*(middle - radius), 2 * radius, 2 * radius]))
        yield frame.astype(np.uint8), boxes


def write_video(path, n_shots, seed, shows_in=(1, 1, 1)):
    """A .npy stack of frames, and beside it a COCO file of its boxes."""
    random = np.random.default_rng(seed)
    frames, boxes = zip(*(f for _ in range(n_shots) for f in shot(random, shows_in)), strict=True)
    np.save(path, frames)
    labels = {
        "categories": [{"id": number, "name": name} for number, name in enumerate(CLASSES)],
        "images": [
            {"id": number, "recording": path.stem, "t_us": number * 1_000_000 // FPS}
            for number in range(len(frames))
        ],
        "annotations": [
            {"image_id": number, "category_id": kind, "bbox": box}
            for number, own in enumerate(boxes)
            for kind, box in own
        ],
    }
    path.with_suffix(".json").write_text(json.dumps(labels))
