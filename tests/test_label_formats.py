import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO

import evtools
from evtools import InputError, Note, OutputError, SettingsError, load_labels
from evtools.core.labels import column
from evtools.formats.labels.reading import read_labels
from evtools.formats.labels.tables import Frames
from evtools.formats.labels.writing import write_labels
from tests.builders.frames import noise, numbered, write_folder, write_video
from tests.builders.labels import random_labels
from tests.test_labels import NAN, boxes_of, close, yolo

EXTRAS = {"source", "votes", "n_events"}
# What each format cannot carry.
LOSSES = {
    "coco": set(),
    "packed": set(),
    "yolo": EXTRAS,
    "mot": {*EXTRAS, "landmarks"},
    "prophesee": {"landmarks", "empty times"},
}
OLD_FIELDS = "ts <u8,x <f4,y <f4,w <f4,h <f4,class_id u1,confidence <f4,track_id <u4"
NEW_FIELDS = "t <i8,x <f4,y <f4,w <f4,h <f4,class_id <u4,class_confidence <f4,track_id <u4"


@pytest.mark.parametrize("to", LOSSES)
@pytest.mark.parametrize("seed", range(3))
def test_a_round_trip_loses_only_what_it_names(tmp_path, recwarn, to, seed):
    given = [random_labels("a.1", seed), random_labels("b\N{DEGREE SIGN}", seed + 9)]
    frames = {each.recording: Frames(np.arange(12) * 40_000) for each in given}
    write_labels(given, tmp_path / "out", to=to, force=False, frames=frames)
    assert len(recwarn) == bool(LOSSES[to])
    loaded = load_labels(tmp_path / "out")
    for before, after in zip(given, loaded, strict=True):
        times = np.unique(before.boxes.t) if "empty times" in LOSSES[to] else before.times
        assert after.recording == before.recording and after.times.tolist() == times.tolist()
        assert after.size == (None if to == "prophesee" else before.size)
        width = 4 if "landmarks" in LOSSES[to] else 14
        assert close(after.boxes.descriptor[:, :width], before.boxes.descriptor[:, :width])
        for name in {"t", "score", "class_name", "is_pseudo", *EXTRAS} - LOSSES[to]:
            assert getattr(after.boxes, name).tolist() == getattr(before.boxes, name).tolist()
    pairs = {p for e in loaded for p in zip(e.boxes.class_id, e.boxes.class_name, strict=True)}
    assert len(pairs) == len(dict(pairs)) == 4


def test_pycocotools_reads_the_json(tmp_path, monkeypatch):
    monkeypatch.setattr("evtools.formats.labels.coco_writer._BLOCK_ROWS", 3)
    first, second = random_labels(), random_labels("run", 1)
    shouted = np.array([name.upper() for name in second.boxes.class_name], object)
    second = replace(second, boxes=replace(second.boxes, class_name=shouted))
    write_labels([first, second], tmp_path / "a.json", classes=["bus", "Person"], force=False)
    data = COCO(tmp_path / "a.json")
    assert [each["name"] for each in data.loadCats([1, 2])] == ["bus", "Person"]
    assert len(data.cats) == 5 and len(data.imgs) == 16 and sorted(data.anns) == [*range(1, 41)]
    for row, each in enumerate(data.loadAnns(range(21, 41))):
        image, (x1, y1, x2, y2, *points) = data.imgs[each["image_id"]], second.boxes.descriptor[row]
        assert (image["recording"], image["t_us"]) == ("run", second.boxes.t[row])
        assert close(each["bbox"], [x1, y1, x2 - x1, y2 - y1])
        assert close(np.reshape(each["keypoints"], (5, 3))[:, :2].ravel(), np.nan_to_num(points))
        assert data.cats[each["category_id"]]["name"].upper() == shouted[row]


def test_json_of_version_1(tmp_path):
    pinned = Path(__file__).parent / "data/labels_v1.json"
    (labels,) = load_labels(pinned)
    assert (labels.recording, labels.size) == ("walk", (64, 48))
    assert labels.times.tolist() == [0, 40_000, 80_000]
    assert close(labels.boxes.descriptor, [[1, 2, 11.5, 22, *NAN], [5, 6, 25, 36, *range(8, 18)]])
    assert {name: values.tolist() for name, values in labels.boxes.columns().items()} | {
        "descriptor": None
    } == {
        "t": [0, 80_000],
        "descriptor": None,
        "score": [1, 0.875],
        "class_id": [1, 2],
        "source": ["labels", "mtcnn"],
        "class_name": ["person", "face"],
        "is_crowd": [1, 0],
        "is_pseudo": [0, 1],
        "votes": [0, 2],
        "n_events": [-1, 31],
    }
    (tmp_path / "a.json").write_text(pinned.read_text().replace('version": 1', 'version": 2'))
    with pytest.raises(InputError, match="Upgrade"):
        load_labels(tmp_path / "a.json")
    result = {"image_id": 2, "category_id": 2, "bbox": [1, 1, 2, 2], "score": 0.5}
    (tmp_path / "a.json").write_text(json.dumps([result]))
    (results,) = load_labels(tmp_path / "a.json", images_from=pinned)
    assert results.boxes.t.tolist() == [40_000] and results.boxes.is_pseudo.all()


@pytest.mark.parametrize("fields", [OLD_FIELDS, NEW_FIELDS])
def test_prophesee(tmp_path, raw, run, fields):
    dtype = np.dtype([tuple(each.split()) for each in fields.split(",")], align=True)
    rows = [(99_999, -2, 3, 10, 20.5, 2, 0.5, 7), (49_999, 1, 1, 2, 2, 0, 1, 8)]
    np.save("x_bbox.npy", np.array(rows, dtype))
    run("convert", raw, "-o", "x_td.dat", "-q")
    boxes = boxes_of(tmp_path, "x_td.dat")
    assert boxes.t.tolist() == [49_999, 99_999] and boxes.score.tolist() == [1, 0.5]
    assert close(boxes.descriptor[:, :4], [[1, 1, 3, 3], [-2, 3, 8, 23.5]])
    assert boxes_of("x_bbox.npy", raw) is None

    run("labels", "x_bbox.npy", "-o", "x.json")
    run("labels", "x.json", "-o", "out/", "--to", "prophesee")
    written = np.load("out/x_bbox.npy")
    assert written.tolist() == [(49_999, 1, 1, 2, 2, 0, 0, 1), (99_999, -2, 3, 10, 20.5, 2, 0, 0.5)]
    assert written.dtype.names[5:] == ("class_id", "track_id", "class_confidence")
    Path("label_map_dictionary.json").write_text('{"0": "pedestrian", "2": "car"}')
    assert load_labels("out")[0].boxes.class_name.tolist() == ["pedestrian", "car"]


@pytest.mark.filterwarnings("ignore:.*cannot carry")
def test_prophesee_rows_have_no_padding(tmp_path):
    # Prophesee's loader builds its type from the fields' names and types alone.
    write_labels([random_labels()], tmp_path / "a_bbox.npy", force=False)
    dtype = np.load(tmp_path / "a_bbox.npy").dtype
    assert np.dtype([(name, str(dtype[name])) for name in dtype.names]) == dtype


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{"t": 1}]), "not a whole NumPy array"),
        (np.zeros((3, 8)), "fields"),
        (np.array([(1, 0, 0, -4, 4)], [(name, "f4") for name in "txywh"]), "row 1 .* negative"),
    ],
)
def test_prophesee_that_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "a_bbox.npy", array)
    with pytest.raises(InputError, match=f"a_bbox.npy: .*{cause}"):
        load_labels(tmp_path / "a_bbox.npy")


def test_a_mot_sequence(tmp_path):
    info = "[Sequence]\nname=MOT17-02\nframeRate=25\nseqLength=3\nimWidth=64\nimHeight=48"
    files = {
        "seqinfo.ini": info,
        "gt/gt.txt": "3,1,11,21,5,6,1,1,0.8\n1,2,1,1,5,6,0,7,1\n",
        "det/det.txt": "2,-1,11.5,21,5,6,-0.4,-1,-1,-1\n",
    }
    yolo(tmp_path / "MOT17-02", files)
    (truth,), (found,) = load_labels(tmp_path), load_labels(tmp_path / "MOT17-02/det/det.txt")
    assert truth.times.tolist() == found.times.tolist() == [0, 40_000, 80_000]
    assert close(truth.boxes.descriptor[:, :4], [[0, 0, 5, 6], [10, 20, 15, 26]])
    assert truth.boxes.class_name.tolist() == ["static person", "pedestrian"]
    assert truth.boxes.is_crowd.tolist() == [1, 0] and truth.boxes.is_pseudo is None
    assert found.boxes.class_name.tolist() == ["pedestrian"] and found.boxes.is_pseudo.all()
    frames = write_folder(tmp_path / "MOT17-02/img1", noise(3, 48, 64))
    with evtools.open(frames, fps=10) as recording:
        assert read_labels(tmp_path).labels_for(recording).boxes.t.tolist() == [0, 200_000]
    with pytest.raises(InputError, match=r"is for 3 frames, and .* has 5"):
        boxes_of(tmp_path, write_video(tmp_path / "walk.mp4", numbered(5)))


@pytest.mark.parametrize(
    ("name", "text", "score", "is_pseudo"),
    [
        ("a.csv", "2,5,11.5,21,5,6", 1, 0),
        ("a.txt", "2, 5, 11.5, 21, 5, 6, 1, -1, -1, -1", 1, 0),
        ("a.txt", "2 5 11.5 21 5 6 -1 -1 -1 -1", 1, 1),
        ("a.txt", "2,5,11.5,21,5,6,0.5,-1,-1,-1", 0.5, 1),
        ("a.txt", "2,-1,11.5,21,5,6,1", 1, 1),
        ("gt.txt", "2,-1,11.5,21,5,6,1,1,1.0", 1, 0),
        ("gt.txt", "2,-1,11.5,21,5,6,1,1,-1,-1", 1, 1),
        ("gt.txt", "2,5,11.5,21,5,6,1,-4.2,7.5,0", 1, 0),
        ("a.csv", "\ufeffMy boxes\r\n\r\n2;5;11,5;21;5;6;0,5;;\r\n;;;\r\n", 0.5, 1),
        ("a.csv", ',Frame,"x",y,w,h,label\n0,2,11.5,21,5,6,"a, b"', 1, 0),
        ("a.tsv", "conf\tframe\tx1\ty1\tx2\ty2\n.5\t2\t10.5\t20\t15.5\t26", 0.5, 1),
    ],
)
def test_mot_rows(tmp_path, name, text, score, is_pseudo):
    (tmp_path / name).write_text(text)
    (labels,) = evtools.convert_labels(tmp_path / name, tmp_path / "a.json", fps=10)
    assert labels.times.tolist() == [100_000] and labels.boxes.class_id.tolist() == [1]
    assert close(labels.boxes.descriptor, [[10.5, 20, 15.5, 26, *NAN]])
    assert (labels.boxes.score[0], column(labels.boxes, "is_pseudo")[0]) == (score, is_pseudo)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1,1,1,5,5", "--first-frame 0"),
        ("0.04,1,1,1,5,5", "line 1 .* not a frame's number"),
        ("1,1,1,1,5,5\n2,1,1,1", "line 2 .* 4 columns"),
        ("1,1,1,1,5,5\n2,1,1,x,5,5", "line 2 has 'x' for its top"),
        ("1;1;1,250;1;5;5", "'1,250'"),
        ("1,1,1,1,-5,5", "line 1 is not a box"),
        ("t,x,y,p,q,r\n1,1,1,1,5,5", "columns should be"),
    ],
)
def test_mot_that_is_refused(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=f"a.csv: .*{cause}"):
        evtools.convert_labels(tmp_path / "a.csv", tmp_path / "a.json", fps=10)


def test_mot_is_written_by_the_frames_numbers(tmp_path, run):
    write_video(tmp_path / "walk.mp4", numbered(5))
    pinned = Path(__file__).parent / "data/labels_v1.json"
    assert "--recording" in run("labels", pinned, "-o", "a.csv", status=1).output
    run("pack", "walk.mp4", "--labels", pinned, "-o", "walk.h5")
    rows = "1,1,2,3,10.5,20,0,1,-1,-1\n3,-1,6,7,20,30,0.875,2,-1,-1\n"
    for arguments in ["walk.h5"], [pinned, "--fps", 25], [pinned, "--recording", "walk.mp4"]:
        result = run("labels", *arguments, "-o", "-", "--to", "mot")
        assert result.stdout == rows and "1 is person, 2 is face" in result.stderr


def test_labels_that_name_no_recording_go_only_to_a_lone_one(tmp_path, run):
    (tmp_path / "clips").mkdir()
    for name in "run", "walk":
        write_video(tmp_path / f"clips/{name}.mp4", numbered(3))
    Path("walk.csv").write_text("2,1,1,1,5,5")
    run("labels", "walk.csv", "--recording", "clips", "-o", "many.json")
    run("labels", "walk.csv", "--recording", "clips/run.mp4", "-o", "one.json")
    assert [each.recording for each in load_labels("many.json")] == ["walk"]
    assert [each.recording for each in load_labels("one.json")] == ["run"]


def test_pictures_keep_their_names_and_classes_their_numbers(tmp_path, run):
    for split in "train", "val":
        write_folder(tmp_path / "in/images" / split, noise(2, 10, 20), ["a.jpg", f"{split}_1.bmp"])
    files = {"train/a.txt": "2 0.5 0.5 0.5 0.2\n", "val/a.txt": "", "val/val_1.txt": ""}
    yolo(tmp_path / "in/labels", files | {"../data.yaml": "names: [x, y, z]"})
    run("labels", "in/data.yaml", "-o", "a.json")
    images = json.loads(Path("a.json").read_text())["images"]
    assert [(each["recording"], each["file_name"], each["width"]) for each in images] == [
        ("train/a", "images/train/a.jpg", 20),
        ("val/a", "images/val/a.jpg", 20),
        ("val_1", "images/val/val_1.bmp", 20),
    ]
    run("labels", "a.json", "-o", "out", "--to", "yolo")
    assert {name: Path("out/labels", name).read_text() for name in files} == files
    run("labels", "out/labels/val", "--recording", "in/images/val", "-o", "val.json")
    assert [(e.recording, e.size) for e in load_labels("val.json")] == [
        ("a", (20, 10)),
        ("val_1", (20, 10)),
    ]
    assert boxes_of("a.json", "in/images/train", fps=1).class_name.tolist() == ["z"]
    run("labels", "a.json", "-o", "b.json", "--classes", "z=car")
    assert load_labels("b.json")[0].boxes.class_name.tolist() == ["car"]
    assert (
        "Choose from: x, y" in run("labels", "in", "-o", "c.h5", "--classes", "q", status=1).output
    )


def test_outputs_that_are_refused(tmp_path):
    both = [random_labels("a"), random_labels("b")]
    with pytest.raises(SettingsError, match="no format of labels"):
        write_labels(both, tmp_path / "a.xml", force=False)
    with pytest.raises(SettingsError, match="holds one recording"):
        write_labels(both, tmp_path / "a.h5", force=False)
    with pytest.raises(OutputError, match="2 recordings are named a"):
        write_labels(both[:1] * 2, tmp_path / "a.json", force=False)
    with pytest.warns(Note, match=r"YOLO cannot carry .* sources"):
        for _ in range(2):
            write_labels(both, tmp_path / "out", to="yolo", force=True)
    (tmp_path / "out/labels/mine.txt").touch()
    with pytest.raises(OutputError, match="such as labels/mine"):
        write_labels(both, tmp_path / "out", to="yolo", force=True)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_folder_of_packed_files(tmp_path, run):
    for name in "day/a.h5", "night/a.h5", "b.h5":
        write_labels([random_labels(seed=len(name))], tmp_path / "in" / name, force=False)
    yolo(tmp_path / "in", {"README.txt": "2024 was a good year", "rig.json": "{}"})
    run("labels", "in", "-o", "all.json")
    assert [each.recording for each in load_labels("all.json")] == ["b", "day/a", "night/a"]
    boxes = boxes_of("all.json", "in/night/a.h5")
    assert close(boxes.descriptor, random_labels(seed=10).boxes.descriptor)
