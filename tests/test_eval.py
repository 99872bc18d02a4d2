import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import evtools
from evtools import Boxes, InputError, Labels, Note, evaluate

A, B, C = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]
# With one of two objects found, 51 of the 101 recalls are reached.
HALF = 51 / 101


def labels(*rows, name="seq", times=(), size=(64, 48), **columns):
    """A row is a time, corners and optionally a score and a class."""
    full = [row + (1, "face")[len(row) - 2 :] for row in rows]
    t, corners, scores, names = zip(*full, strict=True) if rows else [()] * 4
    boxes = Boxes(
        np.array(t, np.int64),
        np.array(corners, np.float32).reshape(-1, 4),
        score=np.array(scores, np.float32),
        class_name=None if None in names else np.array(names, object),
        **{key: np.array(values) for key, values in columns.items()},
    )
    return Labels.of(name, size, boxes, np.array(times, np.int64))


def random_coco(seed, n_images=30):
    """Predictions and truth with crowds, tied scores, empty images and a class with no truth."""
    random = np.random.default_rng(seed)
    images = [
        {"id": n + 1, "recording": f"r{n // 4}", "t_us": n % 4 * 9_000, "width": 99, "height": 99}
        for n in range(n_images)
    ]
    true = random.integers([1, 1, 0, 0, 5, 5], [n_images, 4, 30, 30, 40, 40], (3 * n_images, 6))
    found = true[random.integers(len(true), size=4 * n_images)]
    found[:, 2:] += random.integers(-3, 4, (len(found), 4))
    false = random.integers([1, 1, 0, 0, 5, 5], [n_images + 1, 5, 30, 30, 40, 40], true.shape)
    for rows, is_truth in (np.vstack([found, false]), False), (true, True):
        annotations = [
            {"id": n, "image_id": image, "category_id": kind, "bbox": box, "area": box[2] * box[3]}
            | {"iscrowd": int(is_truth and n % 9 == 0)}
            | ({} if is_truth else {"score": random.integers(1, 10) / 10})
            for n, (image, kind, *box) in enumerate(rows.tolist(), 1)
        ]
        categories = [{"id": n, "name": name} for n, name in enumerate("abcd", 1)]
        yield {"images": images, "annotations": annotations, "categories": categories}


@pytest.fixture
def files(tmp_path):
    def write(seed=0):
        paths = tmp_path / "p.json", tmp_path / "t.json"
        for path, data in zip(paths, random_coco(seed), strict=True):
            path.write_text(json.dumps(data))
        return paths

    return write


@pytest.mark.parametrize(("seed", "block", "cap"), [(0, 500, None), (1, 1, None), (2, 7, 2)])
def test_figures_are_those_of_plain_pycocotools(files, monkeypatch, capsys, seed, block, cap):
    monkeypatch.setattr("evtools.tasks.evaluation.precision._BLOCK_IMAGES", block)
    monkeypatch.setattr("evtools.tasks.evaluation.precision._POOLED_BOXES", 3)
    predicted, truth = files(seed)
    result = evaluate(predicted, truth, max_boxes=cap)
    assert not capsys.readouterr().out
    plain = COCOeval(COCO(truth), COCO(predicted), "bbox")
    plain.params.maxDets = [cap or 100]
    plain.evaluate()
    plain.accumulate()
    precision, recall = plain.eval["precision"][..., 0, 0], plain.eval["recall"][..., 0, 0]
    for figures, k in [
        (result, slice(3)),
        *zip(result["per_class"].values(), range(3), strict=False),
    ]:
        expected = precision[0, :, k], precision[5, :, k], precision[..., k], recall[0, k]
        ours = [figures[key] for key in ("ap50", "ap75", "map", "recall50")]
        assert ours == pytest.approx(list(map(np.mean, expected)), abs=1e-12)
    assert 0.1 < result["map"] < result["ap50"] < 0.9
    assert result["per_class"]["d"]["ap50"] is None


def test_worked_by_hand():
    truth = labels((0, A), (0, B))
    assert [evaluate(truth, truth)[key] for key in ("ap50", "map")] == [1, 1]
    # Found, false, found: precision is 1 up to a recall of 0.5, and then 2/3.
    result = evaluate(labels((0, A, 0.9), (0, C, 0.8), (0, B, 0.7)), truth)
    assert result["ap50"] == pytest.approx((51 + 50 * 2 / 3) / 101)
    # An IoU of 0.72 passes five of the ten thresholds.
    result = evaluate(labels((0, [0, 0, 10, 7.2])), labels((0, A)))
    assert [result[key] for key in ("ap50", "ap75", "map")] == [1, 0, 0.5]


def test_missing_images_are_misses_and_unlabelled_ones_are_not_scored():
    truth = [labels((0, A)), labels((0, A), name="other")]
    predicted = [labels((0, A, 0.5), (5_000, B, 0.9), (5_000, C, 0.9)), labels(name="x", times=[0])]
    with pytest.warns(Note) as notes:
        result = evaluate(predicted, truth)
    assert result["ap50"] == pytest.approx(HALF)
    keys = "n_images", "n_images_missing", "n_images_unlabelled", "n_predicted_unlabelled"
    assert [result[key] for key in keys] == [2, 1, 2, 2]
    assert ["count as misses" in str(note.message) for note in notes] == [True, False]


def test_a_box_in_an_empty_labelled_image_is_false():
    predicted = labels((0, A, 0.5), (5_000, A, 0.9))
    assert evaluate(predicted, labels((0, A), times=[5_000]))["ap50"] == 0.5


def test_no_predictions_score_zero():
    assert evaluate(labels(times=[0]), labels((0, A)))["map"] == 0
    with pytest.warns(Note, match="count as misses"):
        assert evaluate([], labels((0, A)))["map"] == 0


def test_times_may_be_rounded_but_a_neighbour_is_not_taken():
    truth = labels((33_367, A), (66_733, B))
    assert evaluate(labels((33_000, A), (66_000, B)), truth)["ap50"] == 1
    with pytest.warns(Note, match="1 of the 2 images"):
        assert evaluate(labels((100, A)), labels((0, A), (100, A)))["ap50"] == pytest.approx(HALF)
    with pytest.warns(Note, match="2 of its images"):
        assert evaluate(labels((0, B), (100, A), (200, B)), labels((100, A)))["ap50"] == 1


def test_two_single_recordings_match_whatever_their_names():
    with pytest.warns(Note, match="clip in the predictions is taken to be seq"):
        assert evaluate(labels((0, A), name="clip"), labels((0, A)))["ap50"] == 1


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        (labels((40, A)), "It has seq at 0.00004"),
        ([labels((0, A), name="a"), labels(name="b")], "It has a, b, but the truth has seq"),
        (labels((40_000, A), size=(32, 24)), "seq is 32x24, but 64x48"),
        (labels((40_000, A, 1, "head")), "--rename 'head=face'"),
        (labels((40_000, [0, 0, np.nan, 1])), "is not x1, y1, x2, y2"),
        (labels((40_000, [30, 30, 10, 10])), "is not x1, y1, x2, y2"),
        (labels((40_000, A, np.nan)), "with nan"),
        ([labels((40_000, A))] * 2, "2 recordings are called seq"),
    ],
)
def test_refusals(predicted, message):
    with pytest.raises(InputError, match=message):
        evaluate(predicted, labels((40_000, A)))


@pytest.mark.parametrize(
    ("truth", "options", "message"),
    [
        (labels(times=[0]), {}, "has no boxes"),
        (labels((0, A), is_crowd=[1]), {}, "none of its boxes"),
        (labels((0, A)), {"classes": "fase"}, "none of its boxes, of face"),
        (labels((0, A)), {"min_events": 5}, "how many events"),
    ],
)
def test_nothing_to_find(truth, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(labels((0, A)), truth, **options)


def test_classes_match_by_name():
    truth = labels((0, A, 1, "Traffic_Light"), (0, B), class_id=[0, 1])
    predicted = labels((0, A, 1, "traffic light"), (0, B, 1, "head"), class_id=[1, 0])
    with pytest.warns(Note, match="has no face, and the truth has no head"):
        result = evaluate(predicted, truth)
    scores = {name: each["ap50"] for name, each in result["per_class"].items()}
    assert (result["ap50"], scores) == (0.5, {"Traffic_Light": 1, "face": 0, "head": None})
    assert evaluate(predicted, truth, rename="head=face")["ap50"] == 1
    assert [*evaluate(predicted, truth, classes="head=face")["per_class"]] == ["face"]


def test_a_weak_model_scores_zero_if_the_classes_are_listed():
    result = evaluate(labels((0, A, 0.1, "car")), labels((0, A)), classes=["car", "face"])
    assert result["ap50"] == 0


def test_unnamed_classes():
    unnamed, two = labels((0, A, 1, None)), labels((0, A), (0, B, 1, "car"))
    for sides, options in [
        ((labels((0, A)), unnamed), {}),
        ((unnamed, labels((0, A))), {}),
        ((two, unnamed), {"classes": "face"}),
        ((labels((0, A, 1, None), class_id=[1]), unnamed), {}),
    ]:
        with pytest.warns(Note, match="one class and no name"):
            assert evaluate(*sides, **options)["ap50"] == 1
    assert evaluate(two, unnamed, rename="0=face")["ap50"] == 1
    numbered = labels((0, B, 1, None), (0, A, 1, None), class_id=[0, 1])
    assert evaluate(unnamed, numbered, classes="1")["ap50"] == 0
    with pytest.raises(InputError, match="--rename 'NUMBER=NAME'"):
        evaluate(two, unnamed)
    with pytest.raises(InputError, match="none of them"):
        evaluate(labels((0, A, 1, "3")), labels((0, A, 1, "7")))


def test_over_100_boxes_in_an_image():
    crowd = labels(*[(0, [n, 0, n + 1, 1]) for n in range(125)])
    with pytest.warns(Note, match="--max-boxes 100"):
        assert evaluate(crowd, crowd)["ap50"] == 1
    assert evaluate(crowd, crowd, max_boxes=100)["recall50"] == 0.8


def test_unsure_truth_is_dropped_and_still_truth_is_ignored():
    truth = labels((0, A, 0.7), (0, B, 0.6), (0, C, 0.6), n_events=[5, 4, 0])
    predicted = labels((0, B, 0.9), (0, A, 0.8))
    assert evaluate(predicted, truth, min_truth_score=0.7)["ap50"] == 0.5
    result = evaluate(predicted, truth, min_events=5)
    assert [result[key] for key in ("ap50", "n_truth", "n_truth_ignored")] == [1, 1, 2]
    # Unlike a crowd, an ignored box excuses neither a part of itself nor a second box.
    predicted = labels((0, B, 0.9), (0, B, 0.9), (0, [41, 1, 43, 3], 0.9), (0, A, 0.8))
    assert evaluate(predicted, truth, min_events=5)["ap50"] == pytest.approx(1 / 3)


def test_swapped_sides_and_leaked_truth_get_notes():
    with pytest.warns(Note, match="1 of its boxes are existing labels"):
        evaluate(labels((0, A), (0, B, 0.9), is_pseudo=[0, 1]), labels((0, A)))
    with pytest.warns(Note, match="should come last"):
        evaluate(labels((0, A)), labels((0, A, 0.9)))


def test_combined():
    truth = labels((0, A), (0, B), (0, C), (9_000, A, 1, "car"))
    frames = labels((0, A, 0.9), (0, B, 0.8), (9_000, A, 0.9))
    events = labels((0, [21, 0, 31, 10], 0.7), (0, C, 0.6), (9_000, A, 0.5, "car"))
    result = evaluate({"frames": frames, "events": events}, truth)
    assert result["predictions"] == [
        {"name": "frames", **evaluate(frames, truth)},
        {"name": "events", **evaluate(events, truth)},
    ]
    # Found, false, found, found; and a car is not suppressed by a face.
    assert result["per_class"]["face"]["ap50"] == pytest.approx((34 + 67 * 3 / 4) / 101)
    assert (result["per_class"]["car"]["ap50"], result["n_predicted"]) == (1, 5)
    assert evaluate([[frames], [events]], truth, merge_iou=0.9)["n_predicted"] == 6


def test_command(run, files):
    predicted, truth = files()
    result = json.loads(run("eval", predicted, truth, "--json").stdout, parse_constant=pytest.fail)
    assert result == evaluate(predicted, truth)
    table = run("eval", "p.json", "p.json", truth, "--plot", "pr.png").stdout
    rows = {line.split("  ")[0]: line.split() for line in table.splitlines()}
    assert rows["p.json"][1:4] == [f"{result[key]:.3f}" for key in ("ap50", "ap75", "map")]
    assert rows["d"][1] == "-"
    assert "Combined" in rows
    assert Image.open("pr.png").size == (1200, 750)
    assert "--force" in run("eval", predicted, truth, "--plot", "pr.png", status=1).stderr
    assert "several" in run("eval", predicted, truth, "--merge-iou", 0.3, status=2).stderr


def test_a_bare_list_of_results(files, tmp_path):
    predicted, truth = files()
    (tmp_path / "bare.json").write_text(
        json.dumps(json.loads(predicted.read_text())["annotations"])
    )
    assert evaluate(tmp_path / "bare.json", truth) == evaluate(predicted, truth)


def test_a_folder_of_ms_evs_files(tmp_path):
    for name in "ab":
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            for key, values in {"xs": [1], "ys": [1], "ts": [0.0], "ps": [1]}.items():
                file[f"device0/events/{key}"] = values
            file["device0/events"].attrs["resolution"] = 48, 64
            file["device0/gt/bbox_landmarks/descriptor"] = [A + [0.0] * 10]
            file["device0/gt/bbox_landmarks/ts"] = [1 / 30]
    found = labels((33_333, A, 0.9), name="a")
    with pytest.warns(Note, match="taking it as face"):
        result = evaluate([found, labels((33_333, B, 0.8), name="b")], tmp_path)
    assert result["ap50"] == pytest.approx(HALF)
    assert evtools.evaluate(tmp_path, tmp_path)["map"] == 1
    assert evaluate(replace(found, size=None), tmp_path / "a.h5", rename="0=face")["map"] == 1
