"""`detect run` and `detect export`."""

import json
from pathlib import Path

import av
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from torchvision.ops import batched_nms

import evtools
from evtools import InputError, NetworkInput, SettingsError
from evtools.core.detector import Detections
from tests.builders.grafting import SIZE, train, write_scene, write_teacher, write_two_cameras
from tests.builders.models import assert_same, write_detr, write_yolo


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a teacher, a scene, its events alone, and a run."""
    folder = tmp_path_factory.mktemp("detect")
    scene = write_scene(folder / "scene.h5", 12)
    train(scene, folder / "run", write_teacher(folder / "tiny.pt"), 20, val_share=0)
    with pytest.warns(evtools.Note, match="frames"):
        evtools.convert(scene, folder / "events.raw")
    return folder


def detections(boxes):
    return Detections(boxes.descriptor[:, :4], boxes.score, list(boxes.class_name))


def test_events_alone_give_the_boxes_of_the_grafted_network(folder):
    [found] = evtools.detect(folder / "run", folder / "events.raw", conf=0.3, accelerator="cpu")
    assert found.times.tolist() == [36_000, 86_000, 136_000, 186_000, 236_000]
    run, windows = (
        evtools.Run(folder / "run"),
        evtools.Windows(count=600, at=found.times, anchor="center"),
    )
    with evtools.open(folder / "events.raw") as recording:
        for window in evtools.cut_windows(recording, windows):
            grid = torch.from_numpy(evtools.voxel_grid(window.events, SIZE, 3, standardize=True))
            # 80x64 becomes 96x77, with 9 rows of padding above it and 10 below.
            pixels = torch.nn.functional.interpolate(grid[None], (77, 96), mode="bilinear")
            rows = run.graft(torch.nn.functional.pad(pixels, (0, 0, 9, 10)))[0][0].T.detach()
            corners = torch.cat([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2], 1)
            scores, classes = rows[:, 4:].max(dim=1)
            kept = batched_nms(corners, scores, classes, 0.7)
            corners = (corners - torch.tensor([0, 9] * 2)) * torch.tensor([80 / 96, 64 / 77] * 2)
            corners = corners.clamp(min=0).minimum(torch.tensor(SIZE * 2))
            kept = kept[(scores[kept] >= 0.3) & (corners[kept, 2:] > corners[kept, :2]).all(dim=1)]
            kept = kept[batched_nms(corners[kept], scores[kept], classes[kept], 0.5)]
            names = [f"kind {number}" for number in classes[kept]]
            assert_same(
                detections(found.boxes[found.boxes.t == window.t_anchor]),
                corners[kept].numpy(),
                scores[kept].numpy(),
                names,
            )
    assert len(found.boxes) > 10 and found.boxes.is_pseudo.all()


def test_the_same_events_give_the_same_boxes_from_any_file_or_pipe(run, folder):
    Path("times.txt").write_text("0.04\n0.1\n")
    run("detect", "run", folder / "run", folder / "scene.h5", "-o", "frames.json")
    arguments = "detect", "run", folder / "run", "-", "--at", "times.txt", "-o", "-"
    Path("piped.json").write_text(
        run(*arguments, input=(folder / "events.raw").read_bytes()).stdout
    )
    [framed], [piped] = map(evtools.load_labels, ["frames.json", "piped.json"])
    assert framed.times.tolist() == list(range(20_000, 260_000, 20_000))
    assert piped.times.tolist() == [40_000, 100_000]
    assert_same(detections(piped.boxes), *detections(framed.only(piped.times).boxes))


def test_the_teachers_boxes_are_merged_in(folder):
    options = {"sources": folder / "scene.h5", "conf": 0.3}
    [ours], [theirs] = (evtools.detect(folder / name, **options) for name in ("run", "tiny.pt"))
    [merged] = evtools.detect(folder / "run", with_teacher=True, **options)
    assert set(merged.boxes.source) == {"run", "tiny"}
    for t_us in merged.times:
        both = evtools.Boxes.concatenate([ours.at(t_us), theirs.at(t_us)])
        kept = batched_nms(
            *map(torch.tensor, (both.descriptor[:, :4], both.score, both.class_id)), 0.5
        )
        assert_same(detections(merged.at(t_us)), *detections(both[kept.numpy()]))
    with pytest.raises(InputError, match="holds no frames for the teacher"):
        evtools.detect(folder / "run", folder / "events.raw", with_teacher=True)


def test_a_video_has_a_picture_for_each_time(run, folder):
    run("detect", "run", folder / "run", folder / "events.raw", "--stride", "20ms", "-o", "a.mp4")
    with av.open("a.mp4") as video:
        pictures = [frame.to_ndarray(format="rgb24") for frame in video.decode()]
    # Events are red and green, and only boxes have blue in them.
    assert len(pictures) == 12 and all(each[..., 2].max() > 128 for each in pictures)
    run("detect", "run", folder / "run", folder / "events.raw", "--conf", 1, "-o", "none.gif")


def test_many_recordings_go_into_one_file_and_a_bad_one_stops_nothing(run, folder):
    Path("bad.raw").write_text("no events")
    sources = folder / "scene.h5", "bad.raw", folder / "events.raw"
    arguments = "detect", "run", folder / "run", *sources, "--classes", "kind 1=one"
    assert "1 of 3 inputs failed" in run(*arguments, "-o", "a.json", status=1).stderr
    content = json.loads(Path("a.json").read_text())
    assert {image["recording"] for image in content["images"]} == {"scene", "events"}
    assert [category["name"] for category in content["categories"]] == ["one"]
    assert "holds one recording" in run(*arguments, "-o", "a.mp4", status=2).stderr


def test_a_run_takes_the_bands_that_it_was_trained_on(tmp_path, folder):
    path = write_scene(tmp_path / "a.h5", 8, bands=("gray", "red", "ir"))
    train(path, tmp_path / "run", folder / "tiny.pt", bands="ir,gray", val_share=0)
    usual, named, other = (
        evtools.detect(tmp_path / "run", path, bands=bands)[0].boxes
        for bands in (None, "gray,ir", "red,gray")
    )
    assert usual == named != other
    with pytest.raises(InputError, match=r"has 1 band, and the run was trained on 2 bands \(ir"):
        evtools.detect(tmp_path / "run", folder / "events.raw")


@pytest.mark.filterwarnings("ignore:.*taken to share a clock")
def test_a_run_on_frames_is_a_detector_of_the_second_camera(tmp_path, folder):
    _, other = write_two_cameras(path := tmp_path / "two.h5")
    train(path, tmp_path / "run", folder / "tiny.pt", 4, NetworkInput("frames"), val_share=0)
    np.save(alone := tmp_path / "other.npy", other)
    [packed] = evtools.detect(tmp_path / "run", path, conf=0.3, iou=0.3)
    [labelled] = evtools.pseudolabel(alone, None, tmp_path / "run", conf=0.3, fps=50).labels
    assert_same(detections(packed.at(20_000)), *detections(labelled.at(0)))
    with pytest.raises(InputError, match="trained on events"):
        evtools.pseudolabel(path, None, folder / "run")
    with pytest.raises(SettingsError, match="--stride goes with"):
        evtools.detect(tmp_path / "run", path, stride_us=1_000)


def test_a_run_from_paired_files_takes_the_second_camera(tmp_path, folder):
    frames, other = write_two_cameras(tmp_path / "two.h5")
    for name, pixels in ("rgb", frames), ("ir", other), ("wrong", other[::-1]):
        np.save(tmp_path / f"{name}.npy", pixels)
    arguments = (
        tmp_path / "rgb.npy",
        tmp_path / "run",
        folder / "tiny.pt",
        2,
        NetworkInput("frames"),
    )
    train(*arguments, paired=tmp_path / "ir.npy", fps=50, val_share=0)
    with pytest.warns(evtools.Note, match="using the frames of device 1"):
        [packed] = evtools.detect(tmp_path / "run", tmp_path / "two.h5")
    [alone] = evtools.detect(tmp_path / "run", tmp_path / "ir.npy", fps=50)
    assert_same(detections(packed.at(20_000)), *detections(alone.at(0)))
    with pytest.raises(evtools.OutputError, match=r"training\.data was"):
        train(*arguments, paired=tmp_path / "wrong.npy", fps=50, val_share=0, resume=True)


def test_a_time_far_from_any_event_has_no_boxes(folder):
    with pytest.warns(evtools.Note, match="1 of 2 times have no events"):
        [found] = evtools.detect(folder / "run", folder / "events.raw", at=[100_000, 5_000_000])
    assert found.times.tolist() == [100_000, 5_000_000] and set(found.boxes.t) == {100_000}


def test_an_existing_output_is_refused_before_any_inference(tmp_path, folder):
    (tmp_path / "scene.h5").touch()
    with pytest.raises(evtools.OutputError, match="already exists"):
        evtools.detect(pytest.fail, folder / "scene.h5", tmp_path)


def test_rpg_recordings_go_by_their_folders(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "events.txt").write_text("0.5 1 2 1\n0.6 3 2 0\n")
        (tmp_path / name / "images.txt").write_text("0.55 0.png\n")
        Image.new("L", (8, 8)).save(tmp_path / name / "0.png")
    [alone] = evtools.detect(lambda frame: None, tmp_path / "a")
    assert alone.recording == "a"
    assert [each.recording for each in evtools.detect(lambda frame: None, tmp_path)] == ["a", "b"]


@pytest.mark.filterwarnings("ignore:.*taken to share a clock")
@pytest.mark.parametrize("kind", ["shrunk", "frames", "rtdetr", "detr"])
def test_an_onnx_model_gives_the_boxes_of_its_run(run, tmp_path, folder, kind):
    path, seen, model = (
        write_scene("a.h5", 8, size=(200, 130)),
        NetworkInput(count=600),
        folder / "tiny.pt",
    )
    if kind == "frames":
        write_two_cameras(path)
        seen = NetworkInput("frames")
    elif kind != "shrunk":
        model = (
            f"hf:{write_detr(tmp_path / 'detr')}"
            if kind == "detr"
            else write_yolo(tmp_path / "a.pt", kind)
        )
    train(path, "run", model, 2, seen, val_share=0)
    conf = 0.005 if kind == "rtdetr" else 0.3
    run("detect", "export", "run", "-o", "a.onnx", "--conf", conf)
    session = onnxruntime.InferenceSession("a.onnx")
    names = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    [found] = evtools.detect("run", path, conf=conf, accelerator="cpu")
    assert len(found.boxes) and b"site-packages" not in Path("a.onnx").read_bytes()
    for t_us, (inputs, _) in zip(found.times, evtools.PairDataset(path, seen, None), strict=True):
        corners, scores, classes = session.run(None, {"input": inputs[None].numpy()})
        labels = [names[number] for number in classes]
        assert_same(detections(found.at(t_us)), corners, scores, labels, pixels=0.5)
