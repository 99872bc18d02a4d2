"""What all detectors share, and functions as detectors."""

import threading
from functools import partial
from importlib import metadata
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from evtools.core.detector import Detections
from evtools.core.errors import EvtoolsError, InputError, LimitError, SettingsError
from evtools.learn.detectors.loading import as_detector
from evtools.learn.detectors.pooled import Network, PooledDetector, Settings

FRAME = np.zeros((4, 6, 3), np.uint8)
CORNERS, SCORES, NAMES = [[1, 2, 3, 4], [5, 6, 7, 8]], [0.5, 0.25], ["cat", "dog"]
ROWS = [(*box, score, name) for box, score, name in zip(CORNERS, SCORES, NAMES, strict=True)]
SIDES = "xmin", "ymin", "xmax", "ymax"


def detect(result, min_score=0.0):
    [found] = as_detector(lambda frame: result).detect([FRAME], min_score)
    return found


@pytest.mark.parametrize(
    ("result", "scores", "classes"),
    [
        (ROWS, SCORES, NAMES),
        (tuple(ROWS), SCORES, NAMES),
        (iter(ROWS), SCORES, NAMES),
        (Detections(np.array(CORNERS), np.array(SCORES), NAMES), SCORES, NAMES),
        ((np.array(CORNERS), SCORES, np.array(NAMES)), SCORES, NAMES),
        ((CORNERS, SCORES, "cat"), SCORES, ["cat", "cat"]),
        ((CORNERS, SCORES), SCORES, ["object"] * 2),
        (CORNERS, [1, 1], ["object"] * 2),
        (np.column_stack([CORNERS, SCORES]), SCORES, ["object"] * 2),
        (np.column_stack([CORNERS, SCORES, [0, 12]]), SCORES, ["0", "12"]),
        ({"boxes": CORNERS, "scores": SCORES, "labels": NAMES}, SCORES, NAMES),
        ([{"boxes": np.array(CORNERS), "scores": SCORES, "labels": [3, 1]}], SCORES, ["3", "1"]),
        (SimpleNamespace(xyxy=CORNERS, confidence=SCORES, class_id=[3, 1]), SCORES, ["3", "1"]),
        ([{"box": row[:4], "class": row[5]} for row in ROWS], [1, 1], NAMES),
        (
            [
                {"box": dict(zip(SIDES, row, strict=False)), "score": row[4], "label": row[5]}
                for row in ROWS
            ],
            SCORES,
            NAMES,
        ),
    ],
)
def test_the_forms_that_a_function_may_return(result, scores, classes):
    found = detect(result)
    assert found.corners.tolist() == CORNERS and found.landmarks is None
    assert found.scores.tolist() == scores and found.classes == classes


@pytest.mark.parametrize("result", [ROWS[0], ROWS[:1], [{"box": CORNERS[0], "score": 0.5}]])
def test_a_single_box(result):
    assert detect(result).corners.tolist() == CORNERS[:1] and detect(result).scores == [0.5]


@pytest.mark.parametrize(
    "result", [None, [], (), np.empty((0, 6)), ([], [], []), (None, [None]), {"boxes": []}]
)
def test_the_forms_of_no_box(result):
    found = detect(result)
    assert found.corners.shape == (0, 4) and found.scores.shape == (0,) and found.classes == []


def test_tensors_landmarks_and_the_least_score():
    import torch

    landmarks = torch.arange(20.0).reshape(2, 5, 2)
    found = detect((torch.tensor(CORNERS), torch.tensor(SCORES[::-1]), NAMES, landmarks), 0.5)
    assert found.corners.tolist() == CORNERS[1:] and found.classes == ["dog"]
    assert found.landmarks.tolist() == landmarks[1:].tolist()


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (3, "returned int"),
        ("cat", "returned str"),
        ([(1, 2, 3)], "rows have 3 values"),
        ([ROWS[0], CORNERS[0]], "rows have 4 or 6 values"),
        ([(10, 10, 4, 4)], "give corners, not sizes"),
        ([(0, 0, np.nan, 4)], "not finite"),
        ([(0, 0, 4, 4, 90)], "not from 0 to 1"),
        ([(0, 0, 4, 4, "cat")], "cat"),
        ((CORNERS, [0.5]), r"scores have shape \(1,\)"),
        ((CORNERS, SCORES, ["cat"]), "1 classes for 2 boxes"),
        ((CORNERS, SCORES, NAMES, np.zeros((2, 17, 2))), "landmarks have shape"),
        ({"bbox": CORNERS}, "none of corners, boxes"),
    ],
)
def test_a_wrong_result_is_explained(result, message):
    with pytest.raises(InputError, match=f"detector lambda, on frame 0: .*{message}.*Return rows"):
        detect(result)


def test_a_function_sees_its_own_copies_in_order_on_the_callers_thread():
    def scribble(frame, mark):
        seen.append((frame[0, 0, 0], threading.get_ident()))
        frame[:] = mark

    seen, frames = [], [FRAME + number for number in range(5)]
    detector = as_detector(partial(scribble, mark=99), threads=4)
    assert len(list(detector.detect(frames, 0))) == 5 and frames[2].max() == 2
    assert seen == [(number, threading.get_ident()) for number in range(5)]
    assert (detector.name, detector.key, detector.classes()) == ("scribble", None, None)
    assert as_detector(detector) is detector


class Echo(Network):
    """Gives each frame's first value as a score."""

    classes = ("a", "b", "a")

    def __init__(self, on_gpu=False):
        self.on_gpu, self.batches = on_gpu, []

    def input_pixels(self, height, width):
        return 256 * 256

    def __call__(self, frames, min_score):
        self.batches.append([frame.shape for frame in frames])
        return [Detections(np.zeros((1, 4)), frame[0, 0, :1], ["a"]) for frame in frames]


def pooled(network, **settings):
    return PooledDetector("echo", str, lambda: network, Settings(**settings))


@pytest.mark.parametrize("seed", range(5))
def test_batches_are_of_one_size_and_results_keep_their_order(seed):
    random, network = np.random.default_rng(seed), Echo()
    frames = [np.full((random.choice([2, 2, 2, 3]), 2, 3), n, np.uint8) for n in range(100)]
    detector = pooled(network, threads=int(random.integers(1, 20)), batch_size=3)
    assert [found.scores[0] for found in detector.detect(frames, 0)] == list(range(100))
    assert max(map(len, network.batches)) == 3
    assert all(len(set(shapes)) == 1 for shapes in network.batches)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_few_large_frames_are_read_ahead_and_threads_end_on_closing(on_gpu):
    numbers, before = count(), set(threading.enumerate())
    frames = (np.broadcast_to(np.uint8(0), (2160, 3840, 3)) for _ in numbers)
    results = pooled(Echo(on_gpu), threads=4).detect(frames, 0)
    for _ in range(50):
        next(results)
    assert next(numbers) <= 50 + 20
    results.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_a_network_loads_once_and_only_when_needed():
    loads = []
    detector = PooledDetector("echo", str, lambda: loads.append(1) or Echo(), Settings())
    assert detector.key and loads == []
    for frames in [], [FRAME], [FRAME] * 9:
        assert len(list(detector.detect(frames, 0))) == len(frames)
    assert detector.classes() == ["a", "b"] and loads == [1]


@pytest.mark.parametrize("frame", [FRAME[..., 0], FRAME / 255, FRAME[:0]])
def test_a_frame_of_another_form_is_refused(frame):
    with pytest.raises(InputError, match=r"must be \(H, W, 3\) uint8"):
        list(pooled(Echo()).detect([frame], 0))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("best.pt", "best.pt: no such file"),
        ("runs/yolo11n.pt", "no such file"),
        ("yolo11n.yaml", "no trained weights"),
        ("facebook/detr-resnet-50", "write hf:facebook/detr-resnet-50"),
        ("face_detection_yunet.onnx", "write yunet:face_detection_yunet.onnx"),
        ("retinaface", "hf:NAME, mtcnn, yunet:PATH"),
        ("yunet", "write yunet:PATH"),
        ("yunet:absent.onnx", "absent.onnx: no such file"),
        ("hf:", "is no folder"),
        ("hf:./absent", "is no folder"),
        ("mtcnn:weights", "mtcnn alone"),
    ],
)
def test_a_wrong_model_fails_at_once(model, message):
    with pytest.raises(InputError, match=message):
        as_detector(model)


@pytest.mark.parametrize(
    "settings", [{"accelerator": "gpu"}, {"threads": 0}, {"image_size": 10**5}, {"batch_size": 0.5}]
)
def test_wrong_settings_fail_at_once(settings):
    with pytest.raises((SettingsError, LimitError)):
        as_detector("mtcnn", **settings)


@pytest.mark.parametrize(
    ("model", "absent", "fix"),
    [
        ("yolo11n.pt", "ultralytics", 'pip install ".[learn]"'),
        ("hf:lab/model", "timm", 'pip install ".[learn]"'),
        ("mtcnn", "facenet-pytorch", "pip install --no-deps facenet-pytorch"),
    ],
)
def test_a_missing_library_names_its_fix(monkeypatch, model, absent, fix):
    def version(package):
        if package == absent:
            raise metadata.PackageNotFoundError
        return "1"

    monkeypatch.setattr(metadata, "version", version)
    with pytest.raises(EvtoolsError, match=f"needs {absent},") as caught:
        as_detector(model)
    assert fix in str(caught.value)
