"""Small detectors with random weights, saved as their libraries save them, and frames for them."""

import os
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from matplotlib import cbook

SHARED = Path(
    os.environ.get("EVTOOLS_RECORDINGS", Path(__file__).parents[3] / "shared/recordings")
).parent
_RTDETR = """
nc: 3
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [16, 3, 2]]
head:
  - [[2, 3, 4], 1, RTDETRDecoder, [nc, 32, 20, 4, 2, 1, 32]]
"""


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is absent")
    return SHARED / name


def video_frames(name, count):
    video = cv2.VideoCapture(str(shared(f"media/{name}")))
    return [cv2.cvtColor(video.read()[1], cv2.COLOR_BGR2RGB) for _ in range(count)]


@cache
def portrait():
    """matplotlib's sample photograph of one upright face, as RGB."""
    picture = cv2.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    return cv2.resize(picture[..., ::-1], (128, 150), interpolation=cv2.INTER_AREA)


def blotches(count, size=(150, 100), seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 12, 16, 3), np.uint8)
    return [cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) for frame in coarse]


def write_yolo(path, architecture="yolo11n.yaml", size=128, bias=-4.0, edit=None, **options):
    """Its statistics are set from frames, as fresh ones would give the same score everywhere."""
    import torch

    from evtools.learn.ultralytics import build_network

    torch.manual_seed(0)
    if architecture == "rtdetr":
        (architecture := path.with_suffix(".yaml")).write_text(_RTDETR)
    model = build_network(str(architecture), **{"nc": 3} | options).eval()
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum, layer.training = 1.0, True
            # Where activations are nearly linear, rounding errors do not grow from layer to layer.
            layer.bias.data.fill_(2.0)
        elif isinstance(layer, torch.nn.Conv2d) and layer.bias is not None and "cv3" in name:
            layer.weight.data -= layer.weight.data.mean(dim=1, keepdim=True)
            layer.bias.data.fill_(bias)
    pixels = torch.from_numpy(np.stack(blotches(4, (128, 128)))).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        model(pixels[:, :1].expand(-1, options["ch"], -1, -1) if "ch" in options else pixels)
    model.names = {number: f"kind {number}" for number in model.names}
    if edit:
        edit(model)
    torch.save({"model": model.eval(), "train_args": {"imgsz": size}}, path)
    return path


def write_detr(folder, **saving):
    import torch
    import transformers

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"]
    )
    sizes = {"d_model": 32, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "num_queries": 12}
    config = transformers.DetrConfig(
        backbone_config=backbone,
        encoder_layers=1,
        decoder_layers=1,
        init_std=0.3,
        id2label={0: "cat", 1: "dog", 2: "owl"},
        **sizes,
    )
    model = transformers.DetrForObjectDetection(config)
    for values in model.buffers():
        values.uniform_(0.5, 1.5)
    model.save_pretrained(folder, **saving)
    size = {"shortest_edge": 64, "longest_edge": 128}
    transformers.DetrImageProcessor(size=size).save_pretrained(folder)
    return folder


def write_yunet(path):
    """An ONNX file with YuNet's twelve outputs, each one convolution of the picture."""
    random, graph = np.random.default_rng(0), _value(11, "input", [1, 3, "height", "width"])
    for stride in 8, 16, 32:
        for kind, width in {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}.items():
            name = f"{kind}_{stride}"
            weights = random.normal(0, 0.5 / 255 / stride, (width, 3, stride, stride))
            graph += _tensor(f"{name}w", weights.astype("<f4"))
            graph += _tensor(f"{name}s", np.array([1, -1, width], "<i8"))
            side = [stride, stride]
            graph += _node(
                "Conv", ["input", f"{name}w"], f"{name}a", strides=side, kernel_shape=side
            )
            graph += _node("Sigmoid", [f"{name}a"], f"{name}b")
            graph += _node("Transpose", [f"{name}b"], f"{name}c", perm=[0, 2, 3, 1])
            graph += _node("Reshape", [f"{name}c", f"{name}s"], name)
            graph += _value(12, name, [1, f"cells{stride}", width])
    path.write_bytes(_field(1, 6) + _field(7, graph) + _field(8, _field(2, 11)))
    return path


def _field(number, *values):
    """Protocol Buffers: whole numbers, text or bytes."""
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | 2) + _varint(len(data)) + data
    return encoded


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _node(kind, inputs, output, **lists):
    settings = [_field(1, name) + _field(8, *ints) + _field(20, 7) for name, ints in lists.items()]
    return _field(
        1, _field(1, *inputs) + _field(2, output) + _field(4, kind) + _field(5, *settings)
    )


def _tensor(name, array):
    kind = _field(2, 1 if array.dtype.kind == "f" else 7)
    return _field(5, _field(1, *array.shape) + kind + _field(8, name) + _field(9, array.tobytes()))


def _value(number, name, shape):
    sides = _field(1, *(_field(1 if isinstance(side, int) else 2, side) for side in shape))
    return _field(number, _field(1, name) + _field(2, _field(1, _field(1, 1) + _field(2, sides))))


def assert_same(found, corners, scores, classes, landmarks=None, pixels=0.02):
    """In any order, as rounding may swap two boxes of nearly one score."""
    corners, scores = np.array(corners, float).reshape(-1, 4), np.array(scores, float)
    assert len(found.scores) == len(scores)
    left = list(range(len(scores)))
    for row in range(len(scores)):
        gaps = np.abs(corners - found.corners[row]).max(axis=1) + abs(scores - found.scores[row])
        left.remove(twin := min(left, key=lambda k: (classes[k] != found.classes[row], gaps[k])))
        assert found.classes[row] == classes[twin]
        np.testing.assert_allclose(found.corners[row], corners[twin], atol=pixels, rtol=0)
        np.testing.assert_allclose(found.scores[row], scores[twin], atol=pixels / 100)
        assert (found.landmarks is None) == (landmarks is None)
        if landmarks is not None:
            wanted = np.array(landmarks[twin], float)
            np.testing.assert_allclose(found.landmarks[row], wanted, atol=pixels, rtol=0)


def assert_consistent(detector, other, frames, higher):
    """`other` has another batch size and thread count, and `higher` leaves some boxes out."""
    low, high = (list(detector.detect(frames, score)) for score in (0.05, higher))
    assert 0 < sum(len(found.scores) for found in high) < sum(len(found.scores) for found in low)
    for every, best, again in zip(low, high, other.detect(frames, 0.05), strict=True):
        kept = every.scores >= higher
        np.testing.assert_array_equal(every.corners[kept], best.corners)
        np.testing.assert_array_equal(every.scores[kept], best.scores)
        assert_same(again, *every)


class Trap:
    """Unpickling this creates a file."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")
