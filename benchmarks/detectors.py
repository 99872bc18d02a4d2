"""`pseudolabel` with one detector, beside a plain loop over frames that calls its library.

As a script, this is such a loop: detectors.py MODEL VIDEO THREADS
"""

import json
import os
import sys
import tempfile
import warnings
from functools import partial
from itertools import islice

CONFIDENCE = 0.5
# The plain loops keep off the network too, and off the user's settings.
os.environ["YOLO_OFFLINE"] = "true"
os.environ["YOLO_CONFIG_DIR"] = tempfile.gettempdir()


def frames_of(video):
    import cv2

    capture = cv2.VideoCapture(str(video))
    while (frame := capture.read()[1]) is not None:
        yield frame


def plain_yolo(model, video, threads=None):
    """Each loop gives the number of boxes. Left alone, `predict` takes all the cores but one."""
    import torch
    from ultralytics import YOLO

    yolo, n_boxes = YOLO(model), 0
    for number, frame in enumerate(frames_of(video)):
        n_boxes += len(yolo.predict(frame, conf=CONFIDENCE, device="cpu", verbose=False)[0])
        if threads and not number:
            torch.set_num_threads(threads)
    return n_boxes


def plain_detr(model, video, threads):
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    from evtools.learn.hub import model_folder

    torch.set_num_threads(threads)
    folder, n_boxes = model_folder(model.removeprefix("hf:")), 0
    processor = AutoImageProcessor.from_pretrained(folder)
    detr = AutoModelForObjectDetection.from_pretrained(folder)
    for frame in frames_of(video):
        with torch.inference_mode():
            outputs = detr(**processor(images=frame[..., ::-1].copy(), return_tensors="pt"))
        [found] = processor.post_process_object_detection(outputs, CONFIDENCE, [frame.shape[:2]])
        n_boxes += len(found["scores"])
    return n_boxes


def plain_mtcnn(model, video, threads):
    import torch

    from evtools.learn.detectors.mtcnn import built

    torch.set_num_threads(threads)
    mtcnn = built()
    scores = (mtcnn.detect(frame[..., ::-1], landmarks=True)[1] for frame in frames_of(video))
    return sum((score or 0) >= CONFIDENCE for some in scores for score in some)


def plain_yunet(model, video, threads):
    import cv2

    cv2.setNumThreads(threads)
    size = next(frames_of(video)).shape[1::-1]
    yunet = cv2.FaceDetectorYN.create(model.removeprefix("yunet:"), "", size, CONFIDENCE)
    found = (yunet.detect(frame)[1] for frame in frames_of(video))
    return sum(len(rows) for rows in found if rows is not None)


def clip(data, source, n_frames, size):
    import cv2

    path = data.work / f"{source.stem}_{n_frames}_{size[0]}.avi"
    if not path.exists():
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"FMP4"), 10, size)
        for frame in islice(frames_of(source), n_frames):
            writer.write(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))
        writer.release()
    return path


def detectors(data):
    import torch
    import transformers
    from timing import Process, print_ratio, race

    import evtools
    from evtools.core.parallel import core_count
    from evtools.learn.ultralytics import build_network

    street, face = data.media / "vtest.avi", data.media / "carphone_pristine.mp4"
    yolo, untrained = data.models / "yolo-test.pt", data.work / "yolo11n-untrained.pt"
    yunet = f"yunet:{data.models / 'yunet_n_dynamic.onnx'}"
    output, cores = data.work / "detected.json", core_count()
    torch.save({"model": build_network("yolo11n.yaml")}, untrained)
    options = {"conf": CONFIDENCE, "cache": False, "accelerator": "cpu", "force": True}
    warnings.filterwarnings("ignore", ".*found nothing")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    cases = [
        ("yolo-test.pt", yolo, plain_yolo, street, 150, (768, 576)),
        ("yolo-test.pt", yolo, plain_yolo, street, 150, (346, 260)),
        ("untrained YOLO11n at 640", untrained, plain_yolo, street, 50, (768, 576)),
        ("untrained YOLO11n at 640", untrained, plain_yolo, street, 150, (768, 576)),
        ("DETR", "hf:facebook/detr-resnet-50", plain_detr, street, 4, (768, 576)),
        ("MTCNN", "mtcnn", plain_mtcnn, face, 120, (346, 260)),
        ("YuNet", yunet, plain_yunet, face, 120, (346, 260)),
    ]
    for name, model, plain, source, n_frames, size in cases:
        video, counts = clip(data, source, n_frames, size), []
        contenders = {
            "evtools": partial(evtools.pseudolabel, video, output, [model], **options),
            "plain loop": lambda: counts.append(plain(model, video, cores)),  # noqa: B023
        }
        if plain is plain_yolo:
            contenders["plain loop, default threads"] = partial(plain, model, video)
        best = race(contenders, rounds=2)
        # Our NMS at a lower IoU removes a few more.
        n_boxes = len(json.loads(output.read_text())["annotations"])
        assert 0.7 * counts[0] <= n_boxes <= 1.02 * counts[0], (name, n_boxes, counts)
        work = f"`pseudolabel`, {name}, {n_frames} frames of {size[0]}x{size[1]}"
        print_ratio(work, best, 1.5 if plain is plain_yolo else None)

    command = "evtools", "pseudolabel", street, "-d", yolo, "-o", output, "--no-cache"
    command += "--conf", CONFIDENCE, "--accelerator", "cpu"
    contenders = {
        "evtools": lambda: Process(*command, output=output),
        "plain script": lambda: Process(sys.executable, __file__, yolo, street, cores),
    }
    print_ratio("`evtools pseudolabel`, yolo-test.pt, all of vtest.avi", race(contenders, 1), 1.5)


if __name__ == "__main__":
    plain_yolo(sys.argv[1], sys.argv[2], int(sys.argv[3]))
