"""What a user would write in place of `evtools export`: PACKED FOLDER binary|frames."""

import sys
from pathlib import Path

import cv2
import h5py
import numpy as np

source, folder, kind = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
for part in "images", "labels":
    (folder / part / "train").mkdir(parents=True)
with h5py.File(source) as file:
    device = file["device0"]
    height, width = device["events"].attrs["resolution"]
    boxes = device["gt/bbox_landmarks"]
    box_times, corners, classes = boxes["ts"][:], boxes["descriptor"][:, :4], boxes["class_id"][:]
    if kind == "binary":
        ts, xs, ys = (device["events"][name][:] for name in ("ts", "xs", "ys"))
    for number, t in enumerate(device["images/ts"][:]):
        if kind == "binary":
            first, stop = ts.searchsorted([t - 0.0500005, t + 0.0000005])
            image = np.zeros((height, width), np.uint8)
            image[ys[first:stop], xs[first:stop]] = 255
        else:
            image = cv2.cvtColor(device["images/frames"][number], cv2.COLOR_RGB2BGR)
        cv2.imwrite(str(folder / f"images/train/{number:06d}.png"), image)
        with (folder / f"labels/train/{number:06d}.txt").open("w") as rows:
            for row in np.flatnonzero(box_times == t):
                x1, y1, x2, y2 = corners[row] / [width, height, width, height]
                print(classes[row], (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, file=rows)
