"""CUDA gives what the CPU gives. These skip without a GPU."""

import pytest
import torch

from evtools.learn.detectors.loading import as_detector
from tests.builders.models import (
    assert_same,
    blotches,
    portrait,
    shared,
    video_frames,
    write_detr,
    write_yolo,
)
from tests.test_detectors_yolo import KINDS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def check_against_cpu(model, frames, min_score=0.05):
    on_gpu, on_cpu = (
        list(as_detector(model, accelerator=name).detect(frames, min_score))
        for name in ("cuda", "cpu")
    )
    assert sum(len(found.scores) for found in on_cpu) >= len(frames)
    for found, wanted in zip(on_gpu, on_cpu, strict=True):
        assert_same(found, *wanted)


@pytest.mark.parametrize("kind", KINDS)
def test_yolo(tmp_path, kind):
    path = write_yolo(tmp_path / "model.pt", **KINDS[kind])
    check_against_cpu(
        path, [*blotches(3), *blotches(1, (71, 233))], 0.005 if kind == "rtdetr" else 0.05
    )


def test_a_trained_yolo():
    check_against_cpu(shared("models/yolo-test.pt"), video_frames("vtest.avi", 40), 0.3)


def test_detr(tmp_path):
    check_against_cpu(f"hf:{write_detr(tmp_path)}", blotches(5))


def test_mtcnn():
    check_against_cpu("mtcnn", [portrait()] * 3)
