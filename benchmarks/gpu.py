"""What runs on a CUDA GPU. Without one, this prints nothing."""

import json
from functools import partial
from itertools import islice

import numpy as np
from detectors import CONFIDENCE, frames_of
from timing import print_ratio, race


def labelling(data):
    import torch
    from ultralytics import YOLO

    import evtools

    # Decoded beforehand, as a decoder would set the pace of both.
    frames = np.stack(list(islice(frames_of(data.media / "vtest.avi"), 795)))
    stack, output = data.work / "vtest.npy", data.work / "detected.json"
    np.save(stack, frames[..., ::-1])
    model, counts = data.models / "yolo-test.pt", []

    def plain():
        yolo = YOLO(model)
        found = (yolo.predict(each, conf=CONFIDENCE, device=0, verbose=False) for each in frames)
        counts.append(sum(len(each[0]) for each in found))

    options = {"conf": CONFIDENCE, "cache": False, "accelerator": "cuda", "force": True, "fps": 10}
    ours = partial(evtools.pseudolabel, stack, output, [model], **options)
    best = race({"evtools": ours, "plain loop": plain}, rounds=3)
    n_boxes = len(json.loads(output.read_text())["annotations"])
    assert 0.7 * counts[0] <= n_boxes <= 1.02 * counts[0], (n_boxes, counts)
    card = torch.cuda.get_device_name()
    print_ratio(f"`pseudolabel`, yolo-test.pt, {len(frames)} frames of 768x576, {card}", best)


def gpu(data):
    import torch

    if torch.cuda.is_available():
        labelling(data)
