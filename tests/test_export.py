import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import h5py
import numpy as np
import pytest
from pycocotools.coco import COCO
from ruamel.yaml import YAML

import evtools
from evtools import InputError, Note, SettingsError
from evtools.formats.labels.writing import write_labels
from evtools.ops.opencv import cv2
from evtools.tasks.splits import Splits
from tests.builders.common import random_events
from tests.builders.frames import noise
from tests.builders.labels import CLASSES, random_labels
from tests.builders.packed import write_ms_evs

N_FRAMES, STEP_US = 20, 40_000


def recording(path, seed=0, n_channels=3, dtype=np.uint8):
    """A packed file with events, frames and labels, which are returned too."""
    events = random_events(seed, 6_000, start=0, span=(N_FRAMES - 1) * STEP_US)
    frames = noise(N_FRAMES, 48, 64, n_channels, seed=seed, dtype=dtype)
    labels = random_labels(path.stem, seed, N_FRAMES, 40)
    path.parent.mkdir(exist_ok=True)
    with h5py.File(write_ms_evs(path, events), "a") as file:
        file["device0/images/frames"] = frames
        file["device0/images/ts"] = file["device0/labelled/ts"] = labels.times / 1e6
        file["device0/gt/bbox_landmarks/ts"] = labels.boxes.t / 1e6
        for name in labels.boxes.columns().keys() - {"t"}:
            file[f"device0/gt/bbox_landmarks/{name}"] = getattr(labels.boxes, name)
    return events, frames, labels


def pictures(folder, split="*"):
    """By time, as OpenCV reads them."""
    found = {}
    for file in Path(folder).glob(f"images/{split}/*"):
        _, pages = cv2.imreadmulti(str(file), flags=cv2.IMREAD_UNCHANGED)
        pixels = np.dstack(pages)
        found[int(file.stem.rpartition("_")[2][:-2])] = pixels[..., :: -1 if len(pages) == 1 else 1]
    return dict(sorted(found.items()))


def counts(events, t, polarity=(-1, 1)):
    inside = events[(t - 50_000 <= events.t) & (events.t <= t) & np.isin(events.p, polarity)]
    image = np.zeros((48, 64), int)
    np.add.at(image, (inside.y, inside.x), 1)
    return image


@pytest.mark.parametrize("input", ["binary", "count", "polarity", "frames"])
def test_pictures_and_rows(tmp_path, input):
    events, frames, labels = recording(tmp_path / "a.h5")
    done = evtools.export(tmp_path / "a.h5", tmp_path / "out", input=input, val=0)
    found = pictures(tmp_path / "out")
    assert list(found) == labels.times.tolist() and done.n_boxes == {"train": 40}
    settings = YAML(typ="safe").load(tmp_path / "out/data.yaml")
    assert sorted(settings["names"].values()) == sorted(CLASSES) and "path" not in settings
    for (t, pixels), frame in zip(found.items(), frames, strict=True):
        expected = {
            "binary": 255 * (counts(events, t) > 0),
            "count": np.rint(255 * (1 - np.exp(-counts(events, t) / 2))),
            "polarity": 255 * np.dstack([counts(events, t, p) > 0 for p in (-1, 1, 0)]),
            "frames": frame,
        }
        assert np.array_equal(pixels, np.atleast_3d(expected[input]))
        assert pixels.shape[2] == settings["channels"]
        text = (tmp_path / f"out/labels/train/a_{t:012d}us.txt").read_text()
        rows, boxes = np.array(text.split(), float).reshape(-1, 20), labels.at(t)
        assert [settings["names"][int(row[0])] for row in rows] == boxes.class_name.tolist()
        corners = np.hstack([rows[:, 1:3] + side * rows[:, 3:5] for side in (-0.5, 0.5)])
        assert np.allclose(corners * [64, 48, 64, 48], boxes.descriptor[:, :4], atol=1e-4)
    (back,) = evtools.load_labels(tmp_path / "out")
    assert back.times.tolist() == labels.times.tolist()
    assert back.boxes.is_pseudo.tolist() == labels.boxes.is_pseudo.tolist()


def test_coco_with_namesakes(tmp_path, run):
    given = {f"{name}/a": recording(tmp_path / name / "a.h5", len(name))[2] for name in ("x", "yy")}
    run("export", "x", "yy", "-o", "out", "--format", "coco")
    for split in "train", "val":
        data = COCO(f"out/annotations/instances_{split}.json")
        (name,) = {image["recording"] for image in data.imgs.values()}
        names = [data.cats[each["category_id"]]["name"] for each in data.anns.values()]
        assert names == given.pop(name).boxes.class_name.tolist()
        files = {file.name for file in Path("out/images", split).iterdir()}
        assert files == {image["file_name"] for image in data.imgs.values()} and len(files) == 20
    run("export", "x", "yy", "--labels", "out", "-o", "again")
    run("labels", "x/a.h5", "-o", "a.json")
    failed = run("export", "x", "yy", "--labels", "a.json", "-o", "wrong", status=1)
    assert "one of several recordings" in failed.output


def test_bands_across_devices(tmp_path):
    events, frames, _ = recording(tmp_path / "a.h5", n_channels=5)
    other, thermal = random_events(5, span=10**6), noise(3, 48, 64, 1, dtype=np.uint16)
    with h5py.File(write_ms_evs(tmp_path / "a.h5", other, group="device1/events"), "a") as file:
        file["device1/events"].attrs["name"] = "ir"
        file["device1/images/frames"], file["device1/images/ts"] = thermal, [0, 0.3, 0.6]
    evtools.export(tmp_path / "a.h5", tmp_path / "events", bands="ir,0", val=0)
    expected = np.dstack([counts(each, 200_000) > 0 for each in (other, events)]) * 255
    assert np.array_equal(pictures(tmp_path / "events")[200_000], expected)
    for bands, expected in [
        (None, frames[5]),
        ("4,0", frames[5][..., [4, 0]]),
        ("gray", frames[5].mean(axis=2, keepdims=True).round()),
        ("device0/2,ir", np.dstack([frames[5][..., 2], (thermal[1] / 257).round()])),
    ]:
        output = tmp_path / "frames"
        evtools.export(tmp_path / "a.h5", output, input="frames", bands=bands, val=0, force=True)
        assert np.array_equal(pictures(output)[200_000], expected)


def test_choosing_boxes(tmp_path, run):
    events, _, labels = recording(tmp_path / "a.h5")
    options = "--every 2 --min-score 0.7 --min-events 12 --classes no=yes,person --no-landmarks"
    run("export", "a.h5", "-o", "out", "--format", "coco", "--val", 0, *options.split())
    data = json.loads(Path("out/annotations/instances_train.json").read_text())
    expected, boxes = [], labels.boxes
    for row, t in enumerate(boxes.t):
        x1, y1, x2, y2 = np.ceil(boxes.descriptor[row, :4] - 0.5).astype(int)
        stored = boxes.n_events[row]
        n_events = counts(events, t)[y1:y2, x1:x2].sum() if stored < 0 else stored
        if t % 80_000 == 0 and boxes.score[row] >= 0.7 and n_events >= 12:
            expected += [n_events] * (boxes.class_name[row] in ("no", "person"))
    assert [each["n_events"] for each in data["annotations"]] == expected != []
    assert data["categories"] == [{"id": 1, "name": "yes"}, {"id": 2, "name": "person"}]
    assert len(data["images"]) == 10


def test_labels_from_a_file_at_their_own_rate(tmp_path, raw, events):
    labels = random_labels("in", n_frames=30, step_us=20_000)
    labels = replace(labels, boxes=replace(labels.boxes, n_events=None))
    write_labels([labels], file := tmp_path / "a.json", force=False)
    with pytest.warns(Note, match="7 labelled times lie outside"):
        evtools.export(raw, tmp_path / "events", labels=file, val=0, min_events=10, format="coco")
    assert list(pictures(tmp_path / "events")) == labels.times[:23].tolist()
    (back,) = evtools.load_labels(tmp_path / "events")
    x1, y1, x2, y2 = np.ceil(back.boxes.descriptor[0, :4] - 0.5).astype(int)
    assert back.boxes.n_events[0] == counts(events, back.boxes.t[0])[y1:y2, x1:x2].sum() >= 10

    np.save(clip := tmp_path / "in.npy", noise(15, 48, 64, 3))
    with pytest.warns(Note, match="15 labelled times lie at no frame"):
        evtools.export(clip, tmp_path / "frames", labels=file, fps=25, jpeg=True)
    assert {file.suffix for file in tmp_path.glob("frames/images/*/*")} == {".jpg"}


@pytest.mark.parametrize("seed", range(20))
def test_splits_are_apart_and_never_empty(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(30, 200, random.integers(1, 6))
    labels = [random_labels(n_frames=n, n_boxes=3 * n, step_us=20_000) for n in lengths]
    splits = Splits(0.2, 0.1 * (seed % 2), "time" if seed % 5 == 0 else "auto", None, seed)
    assigned = splits.assign(labels, 50_000)
    assert all(map(np.array_equal, assigned, splits.assign(labels, 50_000), strict=True))
    assert {*np.concatenate(assigned)} - {-1} == {0, *splits.held_out}
    is_whole = splits.by == "auto" and len(labels) > len(splits.held_out)
    for each, own in zip(labels, assigned, strict=True):
        assert (len({*own}) == 1) == is_whole
        for first, second in combinations({*own} - {-1}, 2):
            assert abs(each.times[own == first, None] - each.times[own == second]).min() > 50_000


def test_splits_follow_their_seed_and_share():
    labels = [random_labels()] * 50
    draws = [Splits(0.2, 0.1, "auto", None, seed).assign(labels, 0) for seed in (0, 1)]
    assert not np.array_equal(*draws)
    assert np.bincount(np.ravel(draws[0])).tolist() == [8 * 35, 8 * 10, 8 * 5]
    with pytest.raises(InputError, match="too few"):
        Splits(0.2, 0, "auto", 10**6, 0).assign(labels[:1], 0)
    with pytest.raises(SettingsError, match="less than 1"):
        Splits(0.5, 0.5, "auto", None, 0)


def test_the_folder_is_whole_and_spares_other_files(tmp_path, run, raw):
    recording(tmp_path / "a.h5")
    recording(tmp_path / "b.h5", n_channels=2)
    assert "no labels" in run("export", raw, "-o", "out", status=1).output
    failed = run("export", "a.h5", "b.h5", "-o", "out", "--input", "frames", status=1)
    assert "one number of channels" in failed.output
    assert len(list(tmp_path.iterdir())) == 3

    def contents():
        return {file: file.read_bytes() for file in Path("out").rglob("*") if file.is_file()}

    run("export", "a.h5", "-o", "out", "--threads", 1)
    before = contents()
    run("export", "a.h5", "-o", "out", status=1)
    Path("out/labels/train.cache").touch()
    run("export", "a.h5", "-o", "out", "--force", "--threads", 3)
    assert contents() == before
    assert (
        "holds the input" in run("export", "a.h5", "--labels", "out", "-fo", "out", status=1).output
    )
    Path("out/images/train/b_000000000000us.png").touch()
    assert "b_000000000000us.png" in run("export", "a.h5", "-fo", "out", status=1).output
    assert len(contents()) == len(before) + 1
