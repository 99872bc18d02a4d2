import json

import h5py
import numpy as np
import pytest

import evtools
from evtools import InputError, Note
from evtools.formats.labels.reading import read_labels
from tests.builders.frames import noise, numbered, write_folder, write_video

NAN = [np.nan] * 10
CLASSES = [{"id": 1, "name": "person"}, {"id": 7, "name": "v\N{LATIN SMALL LETTER E WITH ACUTE}lo"}]


@pytest.fixture
def frames(tmp_path):
    """Three frames of 200x100."""
    return write_folder(tmp_path / "images/train", noise(3, 100, 200), ["a.png", "b.png", "c.png"])


def coco(folder, images, annotations=None, **changes):
    """Unless boxes are given, each image has one that is as wide as its id."""
    images = [{"id": n + 1} | image for n, image in enumerate(images)]
    if annotations is None:
        annotations = [{"image_id": each["id"], "bbox": [0, 0, each["id"], 1]} for each in images]
    annotations = [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]} | a for a in annotations]
    data = {"images": images, "annotations": annotations, "categories": CLASSES} | changes
    (folder / "labels.json").write_text(json.dumps(data))
    return folder / "labels.json"


def boxes_of(labels, path, **selection):
    with evtools.open(path, **selection) as recording:
        found = read_labels(labels).labels_for(recording, alone=True)
    return found and found.boxes


def close(descriptor, expected):
    return np.allclose(descriptor, expected, equal_nan=True, atol=1e-4)


def test_coco_fields(tmp_path, frames):
    points = [1, 2, 2, 3, 4, 1, 0, 0, 0, 7, 8, 2, 9, 10, 2]
    labels = coco(
        tmp_path,
        [{"file_name": "c.png", "width": 200, "height": 100}, {"file_name": "x\\A.JPG"}],
        [
            {"bbox": [10, 20.5, 30, 40], "keypoints": points, "score": 0.5, "source": "mtcnn"},
            {"image_id": "2", "category_id": 7, "iscrowd": 1, "segmentation": {"counts": "x"}},
        ],
    )
    boxes = boxes_of(labels, frames, fps=3)
    assert boxes.t.tolist() == [0, 666_667]
    landmarks = [1, 2, 3, 4, np.nan, np.nan, 7, 8, 9, 10]
    assert close(boxes.descriptor, [[1, 2, 4, 6, *NAN], [10, 20.5, 40, 60.5, *landmarks]])
    assert boxes.score.tolist() == [1, 0.5] and boxes.source.tolist() == ["labels", "mtcnn"]
    assert boxes.class_id.tolist() == [7, 1] and boxes.is_crowd.tolist() == [1, 0]
    assert boxes.class_name.tolist() == [CLASSES[1]["name"], "person"]
    assert boxes_of(labels, frames, fps=3, start="500ms").t.tolist() == [666_667]
    assert boxes_of(labels, frames / "c.png").t.tolist() == [0]
    assert boxes_of(labels, frames / "b.png") is None
    assert len(boxes_of(coco(tmp_path, [{"file_name": "b"}], []), frames / "b.png")) == 0


def test_other_keypoints_are_named_as_lost(tmp_path, frames):
    with pytest.warns(Note, match="keypoints are left out"):
        labels = coco(tmp_path, [{"file_name": "a.png"}], [{"keypoints": [1] * 51}])
        assert close(boxes_of(labels, frames / "a.png").descriptor, [[1, 2, 4, 6, *NAN]])


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["val/a.png", "train/a.png"], 2),
        (["a.png", "train/a.png"], 2),
        (["a.jpg", "a.png"], 2),
        (["A.png", "a.jpg"], 2),
        (["/somewhere/else/a.png"], 1),
        (["/old/val/a.png", "/old/train/a.png"], 2),
        (["val/a.png", "train/b.png"], None),
        (["val/a.png", "test/a.png"], None),
    ],
)
def test_the_same_name_in_several_folders(tmp_path, frames, names, chosen):
    boxes = boxes_of(coco(tmp_path, [{"file_name": name} for name in names]), frames / "a.png")
    assert (boxes and boxes.descriptor[0, 2]) == chosen


def test_by_recording_and_time(tmp_path, frames, davis):
    video = write_video(tmp_path / "walk.mp4", numbered(5))
    frame_us = int(evtools.open(davis).frame_times()[1])
    images = [("walk", 120_000), ("walk", 33_000), ("davis", frame_us), ("train", 10**6)]
    labels = coco(tmp_path, [{"recording": r, "t_us": t, "file_name": "a.png"} for r, t in images])
    assert boxes_of(labels, video).t.tolist() == [33_000, 120_000]
    assert boxes_of(labels, davis).t.tolist() == [frame_us]
    assert boxes_of(labels, frames, fps=1).t.tolist() == [10**6]
    assert boxes_of(labels, frames.rename(tmp_path / "other"), fps=1) is None
    labels = coco(tmp_path, [{"recording": "walk", "t_us": t} for t in (100_000, 33_000)])
    boxes = boxes_of(labels, video, fps=30)
    assert boxes.t.tolist() == [33_333, 100_000] and boxes.descriptor[:, 2].tolist() == [2, 1]


FRAMES_US = np.rint(np.arange(300) * 1e6 / 29.97).astype(int)
HALVES_US = np.rint(np.arange(599) * 1e6 / 59.94).astype(int)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (FRAMES_US[::7] // 1000 * 1000, FRAMES_US[::7]),
        (HALVES_US.round(-3), np.where(np.arange(599) % 2, HALVES_US.round(-3), HALVES_US)),
        (np.arange(0, 10**7, 10_000), None),
        (np.arange(0, 10**6, 1_000), None),
        (FRAMES_US + 5 * 10**6 + 9_000, None),
        (FRAMES_US // 1000, "milliseconds"),
        (np.arange(300), "frame numbers"),
        (FRAMES_US * 1000, "nanoseconds"),
        (FRAMES_US + 17 * 10**14, "after .* has ended"),
        (FRAMES_US - 10**8, "before .* begins"),
    ],
)
def test_times_are_snapped_kept_or_refused(tmp_path, given, expected):
    np.save(clip := tmp_path / "clip.npy", np.zeros((300, 16, 16, 1), np.uint8))
    labels = coco(tmp_path, [{"recording": "clip", "t_us": t} for t in given.tolist()])
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            boxes_of(labels, clip, fps=29.97, axes="TYXC")
    else:
        found = boxes_of(labels, clip, fps=29.97, axes="TYXC").t
        assert found.tolist() == (given if expected is None else expected).tolist()


@pytest.mark.parametrize(
    ("names", "places"),
    [
        (["walk_1", "walk_4", "other_2"], [0, 3]),
        (["walk_0", "walk_4"], [0, 4]),
        (["frame_000000", "frame_000002"], [0, 2]),
        (["obj_train_data/frame_000002", "train"], [2]),
        (["walk_0002", "walk_0005"], [1, 4]),
        (["walk_000000080000us"], [2]),
        (["frame_000002"], "from 0 or from 1"),
        (["walk_002"], "from 0 or from 1"),
        (["walk_6"], "frame 6, counted from 1, .* only 5"),
    ],
)
def test_yolo_files_of_a_video(tmp_path, names, places):
    video = write_video(tmp_path / "walk.mp4", numbered(5))
    rows = {f"labels/{name}.txt": "0 .5 .5 .5 .5" for name in names}
    yolo(tmp_path, rows | ({"labels/train.txt": "data/a.jpg"} if "train" in names else {}))
    if isinstance(places, str):
        with pytest.raises(InputError, match=places):
            boxes_of(tmp_path / "labels", video)
    else:
        boxes = boxes_of(tmp_path / "labels", video)
        assert boxes.t.tolist() == [40_000 * place for place in places]
        assert close(boxes.descriptor[:, :4], [16, 12, 48, 36])


def test_a_doubt_about_the_first_frame_is_settled(tmp_path, run):
    write_video(tmp_path / "walk.mp4", numbered(5))
    yolo(tmp_path, {"in/0002.txt": "0 .5 .5 .5 .5 .25 7\n1 .5 .5 .5 .5 8", "in/0003.txt": ""})
    run("labels", "in", "--recording", "walk.mp4", "--first-frame", 1, "-o", "a.json")
    run("labels", "in", "--fps", 25, "--size", "64x48", "--first-frame", 0, "-o", "b.json")
    (early,), (late,) = map(evtools.load_labels, ["a.json", "b.json"])
    assert early.times.tolist() == [40_000, 80_000] and late.times.tolist() == [80_000, 120_000]
    assert early.boxes.score.tolist() == [0.25, 1] and early.boxes.is_pseudo.all()


def test_pack_and_simulate_keep_the_labelled_times(tmp_path, run):
    write_video(tmp_path / "walk.mp4", numbered(5))
    images = [{"recording": "walk", "t_us": t} for t in (40_000, 100_000, 120_000)]
    labels = coco(tmp_path, images, [{"is_pseudo": 1, "votes": 2}])
    yolo(tmp_path, {"more/walk_1.txt": "1 .5 .5 .5 .5", "more/classes.txt": "Person\ncar"})
    run("pack", "walk.mp4", "--labels", labels, "--labels", "more", "-o", "packed.h5")
    run("simulate", "walk.mp4", "--labels", labels, "-o", "direct.h5", "-q")
    run("simulate", "packed.h5", "-o", "carried.h5", "-q")
    with h5py.File("direct.h5") as file:
        assert file["device0/labelled/ts"][:].tolist() == [0.04, 0.1, 0.12]
    (carried,) = evtools.load_labels("carried.h5")
    assert carried.times.tolist() == [0, 40_000, 100_000, 120_000]
    assert carried.boxes.is_pseudo.tolist() == [0, 1] and carried.boxes.votes.tolist() == [0, 2]
    assert carried.boxes.class_name.tolist() == ["car", "person"]
    assert len(set(carried.boxes.class_id)) == 2


@pytest.mark.parametrize(
    ("image", "annotation", "cause"),
    [
        ({"width": 400, "height": 200}, {}, "labelled at 400x200, but .* is 200x100"),
        ({"width": 100, "height": 200}, {}, "orientation"),
        ({}, {"image_id": 5}, "entry 1 of its annotations .* no image has id 5"),
        ({}, {"category_id": 2}, "no category has id 2"),
        ({}, {"bbox": [1, 2, 3]}, "bbox"),
        ({}, {"bbox": [1, 2, -3, 4]}, "negative"),
        ({}, {"bbox": [1, 2, float("nan"), 4]}, "not finite"),
        ({}, {"keypoints": 3}, "not valid"),
        ({"recording": "a", "t_us": "soon"}, {}, "entry 1 of its images"),
    ],
)
def test_coco_that_is_refused(tmp_path, frames, image, annotation, cause):
    with pytest.raises(InputError, match=f"labels.json: .*{cause}"):
        boxes_of(coco(tmp_path, [{"file_name": "a.png"} | image], [annotation]), frames / "a.png")


def test_files_that_are_no_labels(tmp_path, frames):
    with pytest.raises(InputError, match="could be"):
        boxes_of(coco(tmp_path, 2 * [{"file_name": "a.png"}]), frames / "a.png")
    for name, text, cause in [
        ("a.json", "[]", "no list of `images`"),
        ("a.json", '{"images": [', "not sound JSON"),
        ("a.xml", "<annotation/>", "COCO .json"),
    ]:
        (tmp_path / name).write_text(text)
        with pytest.raises(InputError, match=cause):
            read_labels(tmp_path / name)
    with pytest.raises(InputError, match="holds no YOLO labels"):
        read_labels(frames)


def yolo(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize("given", ["labels/train", "labels", ".", "labels/train/b.txt"])
@pytest.mark.parametrize(
    "names",
    [
        {"data.yaml": "names: [car, no]"},
        {"mine.yml": "nc: 2\nnames:\n  0: car\n  1: no\n", "args.yaml": "epochs: 3"},
        {"labels/classes.txt": "car\r\nno\r\n\r\n"},
    ],
)
def test_yolo(tmp_path, frames, given, names):
    rows = "1 0.5 0.5 0.2 0.4\n\n0.0\t0.1 0.2 0.2 0.4 0.75\r\n"
    others = {"labels/train/a.txt": "", "labels/val/b.txt": "0 1 1 1 1", "labels/val/c.txt": "x"}
    yolo(tmp_path, {"labels/train/b.txt": rows} | others | names)
    boxes = boxes_of(tmp_path / given, frames, fps=10)
    assert close(boxes.descriptor, [[80, 30, 120, 70, *NAN], [0, 0, 40, 40, *NAN]])
    assert boxes.t.tolist() == [100_000] * 2 and boxes.score.tolist() == [1, 0.75]
    assert boxes.class_id.tolist() == [1, 0] and boxes.class_name.tolist() == ["no", "car"]


@pytest.mark.parametrize(
    ("yaml", "row", "landmarks"),
    [
        ("names: [a]", "0 .4 .3 .6 .3 .6 .7 .45 .7", NAN),
        ("", "0 .5 .5 .2 .4" + " .1 .2 2" * 4 + " 0 0 0", [20] * 8 + NAN[:2]),
        ("names: [a]\nkpt_shape: [5, 2]", "0 .5 .5 .2 .4 -1 -1" + " .1 .2" * 4, NAN[:2] + [20] * 8),
    ],
)
def test_yolo_polygons_and_keypoints(tmp_path, frames, yaml, row, landmarks):
    yolo(frames, {"a.txt": row, "data.yaml": yaml})
    assert close(boxes_of(frames, frames / "a.png").descriptor, [[80, 30, 120, 70, *landmarks]])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 100 50 20 20", "not fractions"),
        ("2 .5 .5 .1 .1", "classes.txt has no class 2"),
        ("car .5 .5 .1 .1", "class's number"),
        ("0 .5 .5 .1", "4 columns"),
        ("0 0,5 0,5 0,1 0,1", "0,5"),
        ("0" + " .5" * 14, "data.yaml"),
    ],
)
def test_yolo_that_is_refused(frames, row, cause):
    yolo(frames, {"a.txt": f"0 .5 .5 .1 .1\n{row}", "classes.txt": "a\nb"})
    with pytest.raises(InputError, match=f"a.txt: line 2 .*{cause}"):
        boxes_of(frames, frames / "a.png")


def test_text_survives_packing_filters_and_the_pipe(tmp_path, frames, run):
    labels = coco(
        tmp_path, [{"file_name": "b.png"}], [{"category_id": 7, "source": "\u773c"}, {"iscrowd": 1}]
    )
    expected = boxes_of(labels, frames, fps=10)
    run("pack", frames, "--fps", 10, "--labels", labels, "-o", "a.h5")
    piped = run("filter", "a.h5", "--crop", "0,0,100,100", "-o", "-").stdout_bytes
    run("convert", "-", "-o", "b.h5", input=piped)
    assert evtools.open("a.h5").boxes() == expected == evtools.open("b.h5").boxes()
    with h5py.File("b.h5") as file:
        assert file["device0/gt/bbox_landmarks/class_name"].asstr()[0] == CLASSES[1]["name"]
