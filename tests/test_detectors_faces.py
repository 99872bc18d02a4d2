import subprocess
import sys

import cv2
import numpy as np
import pytest

from evtools.core.errors import InputError
from evtools.learn.detectors.loading import as_detector
from tests.builders.models import (
    assert_consistent,
    assert_same,
    blotches,
    portrait,
    shared,
    video_frames,
    write_yunet,
)


@pytest.fixture
def yunet(tmp_path):
    return write_yunet(tmp_path / "modèle.onnx")


@pytest.fixture(params=["mtcnn", "yunet"])
def trained(request):
    if request.param == "yunet":
        return f"yunet:{shared('models/yunet_n_dynamic.onnx')}"
    pytest.importorskip("facenet_pytorch")
    return "mtcnn"


def portraits():
    pair = np.hstack([portrait(), portrait()[:, ::-1]])
    return [portrait(), pair, portrait()[:111, 9:], *blotches(1)]


@pytest.mark.parametrize("real", [False, True])
def test_mtcnn_equals_its_library(real):
    pytest.importorskip("facenet_pytorch")
    from evtools.learn.detectors.mtcnn import built

    model = built()
    frames = video_frames("carphone_pristine.mp4", 5) if real else portraits()
    found = list(as_detector("mtcnn", accelerator="cpu").detect(frames, 0.05))
    assert [len(one.scores) for one in found] == ([1] * 5 if real else [1, 2, 1, 0])
    for frame, one in zip(frames, found, strict=True):
        corners, scores, landmarks = model.detect(frame, landmarks=True)
        if corners is not None:
            assert_same(one, corners, scores, ["face"] * len(scores), landmarks)


def test_mtcnns_quicker_pooling_equals_torchs():
    pytest.importorskip("facenet_pytorch")
    import torch

    from evtools.learn.detectors.mtcnn import _max_pool

    for side in 2, 3:
        for height in range(3, 9):
            features = torch.randn(2, 3, height, 11 - height)
            wanted = torch.nn.functional.max_pool2d(features, side, 2, ceil_mode=True)
            assert torch.equal(_max_pool(features, side), wanted)


@pytest.mark.parametrize("real", [False, True])
def test_yunet_equals_its_library(yunet, real, capfd):
    path = shared("models/yunet_n_dynamic.onnx") if real else yunet
    frames = portraits()[:3] + (video_frames("carphone_pristine.mp4", 3) if real else [])
    found = list(as_detector(f"yunet:{path}").detect(frames, 0.3))
    assert capfd.readouterr() == ("", "")
    for frame, one in zip(frames, found, strict=True):
        model = cv2.FaceDetectorYN.create(str(path), "", frame.shape[1::-1], 0.3)
        rows = model.detect(np.ascontiguousarray(frame[..., ::-1]))[1]
        corners = [(x, y, x + width, y + height) for x, y, width, height in rows[:, :4]]
        assert_same(
            one, corners, rows[:, 14], ["face"] * len(rows), rows[:, 4:14].reshape(-1, 5, 2)
        )


def test_yunet_does_not_depend_on_batches_threads_or_threshold(yunet):
    detector = as_detector(f"yunet:{yunet}", threads=3, batch_size=1)
    assert_consistent(detector, as_detector(f"yunet:{yunet}", threads=1), blotches(7), 0.5)


def test_landmarks_are_eyes_nose_and_mouth_from_the_left(trained):
    detector = as_detector(trained)
    [found] = detector.detect([portrait()], 0.8)
    assert found.classes == detector.classes() == ["face"] and detector.name == trained[:5]
    (x, y), (x1, y1, x2, y2) = found.landmarks[0].T, found.corners[0]
    assert x1 < x[0] < x[2] < x[1] < x2 and x[3] < x[2] < x[4]
    assert y1 < max(y[:2]) < y[2] < min(y[3:]) < y2


def test_an_image_size_gives_boxes_in_the_frames_pixels(trained):
    [small] = as_detector(trained).detect([portrait()], 0.8)
    large = portrait().repeat(3, axis=0).repeat(3, axis=1)
    [found] = as_detector(trained, image_size=150).detect([large], 0.8)
    # Pixel 0 became pixels 0 to 2.
    assert_same(found, small.corners * 3, small.scores, ["face"], small.landmarks * 3 + 1)


def test_a_tiny_frame_has_no_face(trained):
    frames = [np.zeros((height, 40, 3), np.uint8) for height in (1, 19, 20, 21)]
    for found in as_detector(trained).detect(frames, 0.8):
        assert found.corners.shape == (0, 4) and found.landmarks.shape == (0, 5, 2)


@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_is_not_yunet_is_refused(yunet, content, capfd):
    yunet.write_bytes(content)
    with pytest.raises(InputError, match=r"\.onnx: is not a YuNet model"):
        as_detector(f"yunet:{yunet}").classes()
    assert capfd.readouterr() == ("", "")


def test_yunet_and_every_key_need_no_torch(yunet, tmp_path):
    for name in "a.pt", "config.json", "preprocessor_config.json", "model.safetensors":
        (tmp_path / name).write_text("{}")
    script = f"""
import sys
import numpy as np
sys.modules["torch"] = None
from evtools.learn.detectors.loading import as_detector
assert as_detector("a.pt").key != as_detector("hf:.").key
[found] = as_detector("yunet:{yunet.name}").detect([np.zeros((40, 40, 3), np.uint8)], 0.3)
assert len(found.scores)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
