"""The job, with detectors whose answers are known."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import evtools
from evtools import Ensemble, InputError, Note, OutputError, SettingsError
from evtools.tasks.labelling.disputes import misses_by_frame
from tests.builders.common import random_events
from tests.builders.crowd import Scripted, crowd, fallible, truth_of, write_numbered_frames
from tests.builders.packed import write_ms_evs, write_multispectral

N_FRAMES = 6
TIMES = [40_000 * number for number in range(N_FRAMES)]


@pytest.fixture
def clip(run):
    """A packed file of frames alone."""
    evtools.pack(write_numbered_frames("clip.npy", N_FRAMES), "clip.h5", fps=25)
    return "clip.h5"


def faces():
    """It sees nothing in frame 2."""
    rows = [(1, 1, 5, 5, 0.9, "face"), (9, 1, 13, 5, 0.5, "face")]
    return Scripted("faces", lambda n: rows * (n != 2), ["face"])


def heads():
    rows = [(1, 2, 5, 6, 0.85, "Head"), (0, 0, 8, 12, 0.95, "person")]
    return Scripted("heads", lambda n: rows * (n == 0), ["person", "Head"])


def labelled(source, *detectors, output=None, ensemble=None, **keywords):
    report = evtools.pseudolabel(source, output, detectors, ensemble or Ensemble(), **keywords)
    return report.labels[0]


def summary(boxes):
    return list(zip(boxes.class_name, boxes.source, boxes.score.round(2).tolist(), strict=True))


def scored(name, source, score):
    return name, source, pytest.approx(score)


def write_truth(rows, path="truth.json", recording="clip", name="face", empty=()):
    """From rows of t_us, x, y, width and height."""
    times = sorted({*(row[0] for row in rows), *empty})
    images = [{"id": t, "recording": recording, "t_us": t} for t in times]
    boxes = [{"image_id": t, "bbox": box, "category_id": 7, "score": 0.4} for t, *box in rows]
    data = {"images": images, "annotations": boxes, "categories": [{"id": 7, "name": name}]}
    Path(path).write_text(json.dumps(data))
    return path


def test_confident_boxes_are_kept_and_an_empty_frame_is_recorded(clip):
    labels = labelled(clip, faces(), heads(), output="out.json")
    assert labels.times.tolist() == TIMES and len(labels.at(TIMES[2])) == 0
    assert summary(labels.at(0)) == [
        scored("person", "heads", 0.95),
        scored("face", "faces", 0.9),
        scored("Head", "heads", 0.85),
    ]
    data = json.loads(Path("out.json").read_text())
    assert [(each["recording"], each["t_us"]) for each in data["images"]] == [
        ("clip", t) for t in TIMES
    ]
    assert [each["bbox"] for each in data["annotations"] if each["source"] == "faces"] == [
        [1, 1, 4, 4]
    ] * 5


def test_classes_are_matched_renamed_and_chosen(clip):
    chosen = labelled(clip, faces(), heads(), classes="HEAD=face").at(0)
    assert summary(chosen) == [scored("face", "faces", 0.9)] and chosen.votes.tolist() == [2]
    renamed = labelled(clip, faces(), heads(), rename={"head": "Face"}).at(0)
    assert renamed.class_name.tolist() == ["person", "Face"]
    assert renamed.class_id.tolist() == [1, 0]
    voted = labelled(clip, faces(), heads(), rename="head=face", ensemble=Ensemble(min_votes=2))
    assert voted.boxes.t.tolist() == [0] and len(voted.times) == N_FRAMES


def test_a_class_that_no_detector_has_is_refused_before_any_inference(clip):
    with pytest.raises(SettingsError, match=r"no detector has the class persn\. They have person"):
        labelled(clip, detector := heads(), classes="persn")
    assert not detector.seen


@pytest.mark.parametrize(
    "conf", [[0.4, 0.9], "0.4,0.9", "0.9,FACES=0.4", {"faces": 0.4, "runs/heads.pt": 0.9}]
)
def test_each_detector_may_have_its_own_threshold(clip, conf):
    scores = labelled(clip, faces(), heads(), conf=conf).at(0).score
    np.testing.assert_allclose(scores, [0.95, 0.9, 0.5])


@pytest.mark.parametrize("conf", [80, "high", "yolo=0.5", [0.1, 0.2, 0.3], "nan"])
def test_a_bad_threshold_is_refused(clip, conf):
    with pytest.raises(SettingsError, match="--conf"):
        labelled(clip, faces(), heads(), conf=conf)


def test_a_detector_that_finds_nothing_is_pointed_out(clip):
    with pytest.warns(Note, match="faces found nothing at --conf 0.99; its best score was 0.900"):
        labelled(clip, faces(), conf=0.99, output="out.h5")
    with evtools.open("out.h5") as recording:
        assert recording.labelled_times().tolist() == TIMES and not len(recording.boxes())


def test_existing_labels_are_never_suppressed_and_keep_their_own_times(clip):
    rows = [(0, 1, 1, 4, 4), (0, 1, 1, 4, 4), (0, 1, 2, 4, 4), (60_000, 1, 1, 4, 4)]
    truth = write_truth(rows, name="Face", empty=[100_000])
    labels = labelled(clip, faces(), heads(), labels=truth, classes="person,face")
    assert summary(labels.at(0)) == [("face", "labels", 1)] * 3 + [scored("person", "heads", 0.95)]
    assert labels.at(0).class_id.tolist() == [7, 7, 7, 0] and len(labels.at(60_000)) == 1
    assert labels.times.tolist() == sorted([*TIMES, 60_000, 100_000])
    assert len(labelled(clip, heads(), labels=truth, classes="person").boxes) == 5


@pytest.mark.filterwarnings("ignore:.*cannot carry", "ignore:unnamed labels")
@pytest.mark.parametrize("first", ["a/clip.h5", "a.json", "a.csv", "clip_bbox.npy"])
def test_labelling_again_replaces_pseudo_labels(clip, first):
    truth = write_truth([(TIMES[1], 9, 6, 4, 4)])
    labelled(clip, faces(), labels=truth, output=first)
    source, given = (first, []) if first.endswith(".h5") else (clip, [first])
    other = Scripted("other", lambda n: [(1, 1, 5, 5, 0.81, "face")] * (n == 3), ["face"])
    for labels in given, [*given, truth]:
        report = evtools.pseudolabel(source, None, other, labels=labels)
        boxes = report.labels[0].boxes
        assert report.n_replaced == 5 and boxes.t.tolist() == [TIMES[1], TIMES[3]]
        assert boxes.is_pseudo.tolist() == [0, 1]


def test_the_recordings_own_labels_can_be_left_out_for_scoring(clip):
    evtools.pack(clip, "truth.h5", labels=write_truth([(0, 1, 1, 4, 4), (TIMES[2], 1, 1, 4, 4)]))
    found = labelled("truth.h5", faces(), ignore_own_labels=True)
    assert set(found.boxes.source) == {"faces"}
    with pytest.raises(SettingsError, match="would lose them"):
        labelled("truth.h5", faces(), ignore_own_labels=True, output="truth.h5", force=True)


def test_frames_that_are_skipped_do_not_stay_labelled_as_empty(clip):
    labelled(clip, faces(), output="a.h5")
    assert labelled("a.h5", faces(), every=3).times.tolist() == TIMES[::3]


def test_labels_for_another_recording_are_refused(clip):
    with pytest.raises(InputError, match="does not mention clip"):
        labelled(clip, faces(), labels=write_truth([(0, 1, 1, 4, 4)], recording="other"))


def test_saved_outputs_serve_other_settings_and_the_packed_copy(clip):
    first, again = faces(), faces()
    labelled(clip, first, output="out.h5", end="@100ms")
    labelled(clip, first, output="out.h5", force=True)
    assert first.seen == list(range(N_FRAMES))
    assert len(labelled(clip, again, conf=0.3).boxes) == 10
    labelled("out.h5", again, conf=0.3, output="out.h5", force=True)
    assert len(labelled("out.h5", again, ensemble=Ensemble(temporal=True)).boxes) == 6
    assert not again.seen


def test_saved_outputs_serve_nothing_else(clip):
    def n_seen(source=clip, key="fixed", **keywords):
        detector = Scripted("faces", faces().script, key=key)
        labelled(source, detector, **keywords)
        return len(detector.seen)

    assert [n_seen(), n_seen()] == [N_FRAMES, 0]
    for change in {"key": "new"}, {"key": None}, {"conf": 0.01}, {"cache": False}, {"cache": "c"}:
        assert n_seen(**change) == N_FRAMES
    assert n_seen(levels=(0, 255.0001)) == N_FRAMES
    assert [n_seen("clip.npy", fps=fps) for fps in (25, 50, 25)] == [N_FRAMES, N_FRAMES, 0]
    frames = np.load("clip.npy")
    frames[3, 5, 5] = 1
    np.save("clip.npy", frames)
    assert n_seen("clip.npy", fps=25) == N_FRAMES


def test_a_stopped_run_goes_on_from_where_it_was(clip):
    def script(number):
        if number == 4:
            raise KeyboardInterrupt
        return faces().script(number)

    with pytest.raises(KeyboardInterrupt):
        labelled(clip, Scripted("faces", script, ["face"]), output="out.json")
    assert not Path("out.json").exists()
    assert labelled(clip, rest := faces()).boxes == labelled(clip, faces(), cache=False).boxes
    assert rest.seen == [4, 5]


def test_a_damaged_cache_is_named(clip):
    labelled(clip, faces(), cache="c")
    next(Path("c").iterdir()).write_bytes(b"damaged" * 99)
    with pytest.raises(OutputError, match=r"c/\w+.sqlite: .*--no-cache"):
        labelled(clip, faces(), cache="c")


def test_an_output_is_checked_before_any_inference(clip):
    for output in "a.h5", "a.json":
        Path(output).write_text("mine")
        with pytest.raises(OutputError, match="already exists"):
            labelled(clip, detector := faces(), output=output)
        assert not detector.seen and Path(output).read_text() == "mine"
    with pytest.raises(OutputError, match="is also an input"):
        labelled(clip, faces(), output=clip, force=True, end="@100ms")


def everywhere(frame):
    return evtools.Detections(np.array([[8.0, 4, 40, 30]]), np.array([0.9]), ["face"])


def boxes_by_frame(path, device="device0"):
    """As a script does that knows only the MS-EVS layout."""
    with h5py.File(path) as file:
        labels = file[f"{device}/gt/bbox_landmarks"]
        assert len({len(leaf) for leaf in labels.values()}) == 1
        descriptor, ts = labels["descriptor"][()], labels["ts"][()]
        return [descriptor[ts == t, :4].tolist() for t in file[f"{device}/images/ts"]]


def test_a_davis_keeps_its_data_and_gains_boxes_with_their_events(run, davis):
    labelled(davis, everywhere, output="out.h5")
    with evtools.open(davis) as before, evtools.open("out.h5") as after:
        events, boxes = before.read(), after.boxes()
        assert (after.read(), after.imu()) == (events, before.imu())
        assert boxes_by_frame("out.h5") == [[[8, 4, 40, 30]]] * len(before.frame_times())
    inside = events.t[(events.x >= 8) & (events.x < 40) & (events.y >= 4) & (events.y < 30)]
    counts = [((t - 50_000 <= inside) & (inside <= t)).sum() for t in boxes.t]
    assert boxes.n_events.tolist() == counts and max(counts) > 0
    assert labelled(davis, everywhere, event_window_us=None).boxes.n_events is None


def test_an_ms_evs_file_is_kept_whole_and_its_unnamed_labels_are_faces(run):
    bands = write_multispectral("in.h5")
    with h5py.File("in.h5", "a") as file:
        file["device0/images/ts"][:] = [0.1000003, 0.2000004, 0.3]
        file["notes"] = "mine"
    with pytest.warns(Note, match="taken as face"):
        labels = labelled("in.h5", everywhere, output="out.h5")
    assert list(map(len, boxes_by_frame("out.h5"))) == [2, 1, 3]
    assert set(labels.boxes.class_name) == {"face"}
    events = evtools.Events.concatenate(list(bands.values()))
    inside = events.t[(events.x >= 8) & (events.x < 40) & (events.y >= 4) & (events.y < 30)]
    assert labels.at(200_000).n_events == ((inside >= 150_000) & (inside <= 200_000)).sum()
    with h5py.File("out.h5") as file:
        assert file["notes"][()] == b"mine" and "device1" in file
        assert json.loads(file["device0"].attrs["labelling"])["conf"] == {"everywhere": 0.8}
    with pytest.raises(InputError, match="--rename 0=person"):
        labelled("in.h5", heads())


def test_a_column_of_another_program_is_not_lost(run):
    write_multispectral("in.h5")
    with h5py.File("in.h5", "a") as file:
        file["device0/gt/bbox_landmarks/identity"] = [1, 2, 3]
    with pytest.raises(InputError, match="the column identity"):
        labelled("in.h5", everywhere, output="in.h5", force=True)


@pytest.mark.parametrize("keywords", [{}, {"end": "@10s"}])
def test_frames_of_another_device_label_the_events(run, keywords):
    events = random_events()
    write_ms_evs("in.h5", events)
    with h5py.File("in.h5", "a") as file:
        file["device1/images/frames"] = np.zeros((2, 48, 64, 1), np.uint8)
        file["device1/images/ts"] = events.t[[len(events) // 2, -1]] / 1e6
    labels = labelled("in.h5", everywhere, output="out.h5", **keywords)
    assert boxes_by_frame("out.h5", "device1") == [[[8, 4, 40, 30]]] * 2
    assert labels.boxes.n_events.min() > 0
    assert evtools.voxelize("out.h5", "v.h5", windows=evtools.Windows(at="labels")) == 2


@pytest.mark.parametrize(
    "names, bands, expected",
    [
        ("blue,green,red,ir", None, [30, 20, 10]),
        ("k:450,l:550,m:630,n:850", None, [30, 20, 10]),
        ("k,l,m,n", None, [25] * 3),
        ("blue,green,red,ir", "IR", [40] * 3),
        ("blue,green,red,ir", "gray", [20] * 3),
        ("blue,green,red,ir", "ir,0,green", [40, 10, 20]),
    ],
)
def test_detectors_see_the_chosen_bands(run, names, bands, expected):
    np.save("in.npy", np.broadcast_to(np.uint8([10, 20, 30, 40]), (2, 24, 32, 4)))
    evtools.pack("in.npy", "in.h5", fps=10, band_names=names)
    seen = []
    labelled("in.h5", lambda frame: seen.append(frame) or everywhere(frame), bands=bands)
    np.testing.assert_array_equal(seen, np.full((2, 24, 32, 3), expected))


def test_a_recording_without_frames_is_refused(run, raw):
    with pytest.raises(InputError, match="holds no frames for the detectors"):
        labelled(raw, everywhere)


def test_many_inputs_go_to_one_file_or_to_a_file_each(run):
    Path("in/day").mkdir(parents=True)
    write_numbered_frames("in/a.npy", 3)
    write_numbered_frames("in/day/b.npy", 5)
    evtools.pseudolabel("in", "all.json", faces(), fps=25)
    found = evtools.load_labels("all.json")
    assert [(each.recording, len(each.boxes)) for each in found] == [("a", 2), ("b", 4)]
    Path("in/bad.mp4").write_bytes(b"\0")
    with pytest.raises(evtools.BatchError, match="1 of 3 inputs failed"):
        evtools.pseudolabel("in", "out", faces(), fps=25)
    assert evtools.info("out/day/b.h5")["n_boxes"] == 4
    Path("in/bad.mp4").unlink()
    Path("out/a.h5").unlink()
    report = evtools.pseudolabel("in", "out", faces(), fps=25, resume=True)
    assert (report.n_frames, report.n_skipped, report.n_inferred) == (3, 1, 0)
    write_numbered_frames("in/day/a.npy", 3)
    evtools.pseudolabel("in", "new.json", faces(), fps=25)
    assert [each.recording for each in evtools.load_labels("new.json")] == ["a", "day/a", "b"]


def test_a_miss_counts_only_against_detectors_that_know_the_class(clip):
    boxes = labelled(clip, faces(), heads(), rename="head=face").boxes
    assert misses_by_frame(boxes, np.array(TIMES), {0: 2, 1: 1}).tolist() == [0, 1, 0, 1, 1, 1]


def test_the_sheet_shows_the_disputed_frames_first(clip, monkeypatch):
    labelled(clip, faces(), heads(), rename="head=face", sheet="sheet.png")
    assert len(Image.open("sheet.png").getcolors(2**24)) > 3
    tiles = []
    monkeypatch.setattr(
        "evtools.tasks.labelling.job.draw_sheet", lambda t, *_, **__: tiles.extend(t)
    )
    labelled(clip, faces(), heads(), rename="head=face", sheet="other.png")
    assert [tile.picture[0, 0, 0] for tile in tiles] == [1, 3, 4, 5, 0, 2]
    assert sorted(tiles[4].boxes.source) == ["faces", "heads", "heads"]


def test_labels_do_not_depend_on_how_many_frames_are_merged_at_once(run, monkeypatch):
    scene = crowd(50, seed=0)
    detectors = [fallible(name, scene, seed) for seed, name in enumerate("ab")]
    settings = {"fps": 25, "ensemble": Ensemble(merge="wbf", temporal=True)}
    whole = labelled(write_numbered_frames("in.npy", 50), *detectors, **settings)
    monkeypatch.setattr("evtools.tasks.labelling.labeller._FRAMES_AT_ONCE", 7)
    assert labelled("in.npy", *detectors, **settings).boxes == whole.boxes


@pytest.mark.parametrize("seed", [0, 1])
def test_the_ensemble_beats_its_members_and_the_pass_over_time_beats_that(run, seed):
    scene = crowd(200, seed)
    source, truth = write_numbered_frames("in.npy", 200), truth_of(scene, "in")
    members = [fallible(name, scene, [seed, number]) for number, name in enumerate("ab")]

    def ap50(*detectors, **settings):
        found = labelled(source, *detectors, fps=25, ensemble=Ensemble(**settings))
        return evtools.evaluate(found, truth)["ap50"]

    assert max(map(ap50, members)) + 0.1 < ap50(*members) < ap50(*members, temporal=True) - 0.03


def test_the_command_reports_and_filters_keep_the_labelled_times(run, clip, monkeypatch):
    known = {"faces": faces(), "heads": heads()}
    monkeypatch.setattr("evtools.learn.labelling.as_detector", lambda model, **_: known[model])
    line = f"pseudolabel {clip} -d faces -d heads --classes head=face --temporal -o out.h5"
    said = run(*line.split()).stderr
    assert "6 boxes in 6 frames" in said and "By source: faces 5, interpolated 1" in said
    assert "saved outputs: 12 of 12" in run(*line.split(), "-f", "--max-gap", "0").stderr
    assert "5 (face 5) at 6 labelled times" in run("info", "out.h5").stdout
    run(*"filter out.h5 -o cut.h5 --flip x --start @40ms".split())
    with evtools.open("cut.h5") as recording:
        assert recording.labelled_times().tolist() == TIMES[1:] and len(recording.boxes()) == 4
    run(*line.split(), "-f", "--min-votes", "3", status=2)


def test_corrected_boxes_stay_though_they_keep_their_source_and_score(clip):
    labelled(clip, faces(), output="a.json")
    Path("a.json").write_text(Path("a.json").read_text().replace('"is_pseudo":1', '"is_pseudo":0'))
    boxes = labelled(clip, faces(), labels="a.json").boxes
    assert boxes.is_pseudo.tolist() == [0] * 5


def test_empty_times_between_frames_outlast_labelling_again(clip):
    labelled(clip, faces(), labels=write_truth([(0, 1, 1, 4, 4)], empty=[60_000]), output="a.h5")
    assert labelled("a.h5", faces(), every=3).times.tolist() == [0, 60_000, TIMES[3]]


def test_an_export_reads_back_with_its_true_and_pseudo_labels_apart(clip):
    labelled(clip, faces(), labels=write_truth([(0, 9, 6, 4, 4)]), output="a/clip.h5")
    evtools.export("a/clip.h5", "sets/faces", val=0)
    report = evtools.pseudolabel(clip, None, heads(), labels="sets")
    assert report.n_replaced == 5 and report.by_source == {"labels": 1, "heads": 2}
    assert report.by_class["face"] == 1


@pytest.mark.parametrize("is_linked", [False, True])
def test_labels_of_a_device_without_frames_are_existing_labels(run, is_linked):
    write_ms_evs("in.h5", events := random_events(), group="device1/events")
    with h5py.File("in.h5", "a") as file:
        file["device0/images/frames"] = np.zeros((2, 48, 64, 1), np.uint8)
        file["device0/images/ts"] = ts = events.t[[len(events) // 2, -1]] / 1e6
        labels = file.create_group("device1/gt/bbox_landmarks")
        labels.update(descriptor=[[9.0, 5, 40, 30], [np.nan] * 4], ts=ts)
        if is_linked:
            file["device0/gt"] = file["device1/gt"]
    labelled("in.h5", everywhere, rename="0=face", output="in.h5", force=True)
    assert boxes_by_frame("in.h5") == [[[9, 5, 40, 30]], [[8, 4, 40, 30]]]
    with evtools.open("in.h5") as recording:
        assert recording.whole(1).boxes() == recording.boxes()
    with pytest.warns(Note, match="none was renamed"):
        assert len(labelled("in.h5", everywhere, rename="0=face").boxes) == 2


def test_labels_are_not_given_to_namesakes_nor_overwritten(run):
    for folder in "in/day", "in/night", "truth":
        Path(folder).mkdir(parents=True)
    sources = [write_numbered_frames(f"in/{part}/clip.npy", 3) for part in ("day", "night")]
    truth = write_truth([(0, 1, 1, 4, 4)], "truth/all.json")
    with pytest.raises(InputError, match="several recordings of that name"):
        evtools.pseudolabel("in", "out", faces(), labels=truth, fps=25)
    with pytest.raises(OutputError, match="is also an input"):
        labelled(sources[0], faces(), labels="truth", fps=25, output=truth, force=True)


def test_saved_outputs_know_the_axes(run):
    np.save("in.npy", np.zeros((3, 16, 16), np.uint8))
    detector = faces()
    for axes in "TYX", "TXY":
        labelled("in.npy", detector, fps=25, axes=axes)
    assert len(detector.seen) == 6


@pytest.mark.filterwarnings("ignore:.*cannot carry")
def test_classes_have_one_number_in_all_the_files_of_a_job(run):
    def script(number):
        return [(1, 1, 5, 5, 0.9, "car")] * (number == 3) + [(8, 1, 9, 5, 0.9, "bus")]

    sources = [write_numbered_frames(f"{n}.npy", n) for n in (3, 5)]
    evtools.pseudolabel(
        sources, "out", Scripted("a", script, ["car", "bus"]), fps=25, to="prophesee"
    )
    assert np.load("out/3_bbox.npy")["class_id"].tolist() == [1, 1, 1]
