import io
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from urllib.error import URLError

import numpy as np
import pytest
import torch

from evtools.core.errors import InputError, SettingsError
from evtools.learn.detectors.loading import as_detector
from evtools.learn.ultralytics import downloads, load_network, tamed
from evtools.learn.weights import RELEASE_URL, is_official
from tests.builders.models import (
    assert_consistent,
    assert_same,
    blotches,
    shared,
    video_frames,
    write_yolo,
)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_yolo(tmp_path_factory.mktemp("yolo") / "tiny.pt")


def check_against_predict(path, frames, min_score=0.05, image_size=None):
    detector = as_detector(path, image_size=image_size, accelerator="cpu")
    found = list(detector.detect(frames, min_score))
    assert sum(len(one.scores) for one in found) >= len(frames)
    with tamed():
        from ultralytics import YOLO

        model = YOLO(path)
        options = {"conf": min_score, "device": "cpu"} | (
            {"imgsz": image_size} if image_size else {}
        )
        for frame, one in zip(frames, found, strict=True):
            result = model.predict(np.ascontiguousarray(frame[..., ::-1]), **options)[0]
            classes = [result.names[int(number)] for number in result.boxes.cls]
            points = result.keypoints.xy.numpy() if result.keypoints is not None else None
            landmarks = points if points is not None and points.shape[1] == 5 else None
            assert_same(
                one, result.boxes.xyxy.numpy(), result.boxes.conf.numpy(), classes, landmarks
            )
    assert detector.classes() == list(model.names.values())


def keep_end_to_end_head(model):
    model.end2end = True
    model.model[-1].fuse()


KINDS = {
    "few cells score": {"bias": -4.2},
    "all cells score": {"architecture": "yolov8n.yaml", "bias": -1.0, "size": 192},
    "one channel": {"ch": 1},
    "two heads": {"architecture": "yolo26n.yaml"},
    "end to end": {"architecture": "yolov10n.yaml", "edit": keep_end_to_end_head},
    "body pose": {"architecture": "yolo26n-pose.yaml"},
    "face pose": {"architecture": "yolov8n-pose.yaml", "data_kpt_shape": (5, 3)},
    "segment": {"architecture": "yolov8n-seg.yaml"},
    "rtdetr": {"architecture": "rtdetr"},
}


@pytest.mark.parametrize("kind", KINDS)
def test_boxes_equal_those_of_predict(tmp_path, kind):
    path = write_yolo(tmp_path / "model.pt", **KINDS[kind])
    frames = [*blotches(3), *blotches(1, (71, 233))]
    check_against_predict(path, frames, 0.005 if kind == "rtdetr" else 0.05)


def test_an_image_size_is_rounded_as_predict_does(checkpoint):
    check_against_predict(checkpoint, blotches(2), image_size=150)


def test_a_trained_model_on_real_frames():
    frames = video_frames("vtest.avi", 4) + video_frames("bikes.mp4", 1)
    check_against_predict(shared("models/yolo-test.pt"), frames)


def test_results_do_not_depend_on_batches_threads_or_threshold(checkpoint):
    frames = [*blotches(5), *blotches(2, (64, 90)), *blotches(2, seed=1)]
    detector = as_detector(checkpoint, threads=3, batch_size=2)
    assert_consistent(detector, as_detector(checkpoint, threads=1, batch_size=5), frames, 0.07)


def test_a_frame_without_boxes_and_a_score_met_exactly(checkpoint):
    detector, frames = as_detector(checkpoint), blotches(1)
    [none] = detector.detect(frames, 1.0)
    assert none.corners.shape == (0, 4) and none.classes == []
    best = next(detector.detect(frames, 0.05)).scores.max()
    assert next(detector.detect(frames, float(best))).scores.tolist() == [best]


def test_torch_keeps_its_thread_count(checkpoint):
    before = torch.get_num_threads()
    for threads in 1, 5:
        list(as_detector(checkpoint, threads=threads, batch_size=1).detect(blotches(3), 0.5))
        with ThreadPoolExecutor() as pool:
            assert torch.get_num_threads() == pool.submit(torch.get_num_threads).result() == before


def test_the_key_follows_weights_and_size_alone(checkpoint, tmp_path):
    (copy := tmp_path / "copy.pt").write_bytes(checkpoint.read_bytes())
    key = as_detector(checkpoint).key
    assert as_detector(copy, threads=1, batch_size=3).key == key
    assert as_detector(copy, image_size=64).key != key
    copy.write_bytes(checkpoint.read_bytes() + b" ")
    assert as_detector(copy).key != key and as_detector(copy).name == "copy"


@pytest.mark.parametrize("name", ["Ann's models/best.pt", "yolov5s.pt", "BEST.PT"])
def test_a_name_that_ultralytics_would_rewrite(checkpoint, tmp_path_factory, name):
    path = tmp_path_factory.mktemp("x") / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(checkpoint.read_bytes())
    assert as_detector(path).classes() == ["kind 0", "kind 1", "kind 2"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"architecture": "yolov8n-cls.yaml"}, "task 'classify'"),
        ({"architecture": "yolov8n-obb.yaml"}, "task 'obb'"),
        ({"ch": 10}, "takes 10 channels"),
    ],
)
def test_a_model_that_is_no_frame_detector_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=f"model.pt: .*{message}"):
        as_detector(write_yolo(tmp_path / "model.pt", **options)).classes()


def test_a_checkpoint_of_the_old_repository_is_explained(tmp_path, monkeypatch):
    old = types.ModuleType("models.yolo")
    old.Model = type("Model", (torch.nn.Module,), {"__module__": "models.yolo"})
    with monkeypatch.context() as installed:
        installed.setitem(sys.modules, "models", types.ModuleType("models"))
        installed.setitem(sys.modules, "models.yolo", old)
        torch.save({"model": old.Model()}, tmp_path / "crowdhuman.pt")
    with pytest.raises(InputError, match=r"old yolov5 repository.*a function that calls it"):
        as_detector(tmp_path / "crowdhuman.pt").classes()


def test_files_that_hold_no_model_are_refused_and_kept(checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "yolo11n.pt"
    for content in b"", b"<html>", checkpoint.read_bytes()[:100_000]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"yolo11n\.pt: is not a checkpoint, or is cut short"):
            as_detector(path.name).classes()
        assert path.read_bytes() == content
    for content in {"weight": torch.zeros(2)}, {"model": torch.nn.Linear(2, 2)}:
        torch.save(content, path)
        with pytest.raises(InputError, match="holds no ultralytics model"):
            as_detector(path).classes()


def test_a_run_that_distils_gives_its_student(checkpoint, tmp_path):
    student = load_network(checkpoint)
    with tamed():
        from ultralytics.nn.distill_model import DistillationModel
        from ultralytics.utils import DEFAULT_CFG

        student.args = DEFAULT_CFG
        both = DistillationModel(load_network(checkpoint), student)
    torch.save({"ema": both, "train_args": {"imgsz": 128}}, tmp_path / "last.pt")
    [found] = as_detector(tmp_path / "last.pt").detect(blotches(1), 0.05)
    assert_same(found, *next(as_detector(checkpoint).detect(blotches(1), 0.05)))


def test_official_weights_are_fetched_once(checkpoint, tmp_path, monkeypatch):
    def serve(url, timeout):
        asked.append(url)
        if "yolo11n" not in url:
            raise URLError("no route")
        return io.BytesIO(checkpoint.read_bytes())

    asked = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("evtools.learn.weights.urlopen", serve)
    detector = as_detector("yolo11n.pt")
    assert asked == []
    assert detector.key == as_detector(checkpoint).key and as_detector("yolo11n.pt").classes()
    assert asked == [f"{RELEASE_URL}/yolo11n.pt"]
    with pytest.raises(InputError, match=r"cannot be fetched .*no route.*Download https"):
        as_detector("yolo11s.pt").classes()
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["yolo11n.pt"]


def test_official_names_are_those_of_ultralytics():
    others = "-cls -obb -sem -depth -distill -objv1 -reid -p6 -ocr -text".split()
    others += "yoloe nas sam SAM clip .zip".split()
    for name in downloads.GITHUB_ASSETS_NAMES:
        assert is_official(name) != any(part in name for part in others), name
    assert not any(map(is_official, ["yolo-test.pt", "yolov8n-face.pt", "runs/yolo11n.pt"]))


def test_an_absent_gpu_is_an_error(checkpoint, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SettingsError, match=r"--accelerator is cuda.*Use --accelerator auto"):
        as_detector(checkpoint, accelerator="cuda").classes()


def test_a_loaded_model_serves_only_within_a_function(checkpoint):
    with tamed():
        from ultralytics import YOLO

        model, frames = YOLO(checkpoint), blotches(1)
        with pytest.raises(SettingsError, match="takes BGR"):
            as_detector(model)
        wrapped = as_detector(lambda frame: model(frame[..., ::-1], conf=0.05))
        [found] = wrapped.detect(frames, 0.05)
    assert_same(found, *next(as_detector(checkpoint).detect(frames, 0.05)))
