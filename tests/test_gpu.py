"""CUDA gives what the CPU gives. These skip without a GPU."""

import csv

import pytest
import torch
from safetensors.torch import load_file

import evtools
from evtools.learn.detectors.loading import as_detector
from tests.builders import squares
from tests.builders.grafting import train, write_scene, write_teacher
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


@pytest.fixture(autouse=True)
def full_precision():
    """Recent cards would otherwise round the factors of a convolution to ten bits."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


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


def test_a_graft_trains_in_mixed_precision_and_resumes_to_the_same_weights(tmp_path):
    scenes = [write_scene(tmp_path / f"{n}.h5", 12, n) for n in range(3)]
    teacher = write_teacher(tmp_path / "tiny.pt")

    def interrupt(status):
        if status.stage == "Training" and status.fraction > 0.5:
            raise KeyboardInterrupt

    def trained(name, **options):
        train(scenes, tmp_path / name, teacher, 40, **{"accelerator": "cuda"} | options)
        with (tmp_path / name / "metrics.csv").open() as file:
            loss = float(list(csv.DictReader(file))[-1]["loss"])
        return load_file(tmp_path / name / "front.safetensors"), loss

    with pytest.raises(KeyboardInterrupt):
        trained("stopped", watch=interrupt)
    whole, loss = trained("whole", threads=3)
    torch.testing.assert_close(trained("stopped", resume=True)[0], whole, rtol=0, atol=0)
    assert loss == pytest.approx(trained("cpu", accelerator="cpu")[1], rel=0.1)


@pytest.mark.parametrize("is_guided", [False, True])
def test_a_detector_learns_in_mixed_precision(tmp_path, is_guided):
    squares.write_squares(scene := tmp_path / "scene.h5", 80, faces=True)
    model = write_teacher(tmp_path / "tiny.pt") if is_guided else squares.TINY
    options = {"steps": 400, "accelerator": "cuda", "threads": 3, "val_share": 0.3}
    report = squares.train(scene, tmp_path / "run", model, **options)
    assert report["is_guided"] == is_guided and report["scores"]["detector"]["ap50"] > 0.8
    on_gpu, on_cpu = (
        evtools.detect(tmp_path / "run", scene, conf=0.3, accelerator=name)[0].boxes.descriptor
        for name in ("cuda", "cpu")
    )
    torch.testing.assert_close(on_gpu, on_cpu, rtol=0, atol=0.05)
