"""`graft train`, the run that it writes, and `graft decode`."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import evtools
from evtools import InputError, NetworkInput, OutputError
from evtools.learn.grafting.decoding import total_variation
from tests.builders.grafting import SIZE, train, write_scene, write_teacher, write_two_cameras
from tests.builders.models import write_detr

QUICK = "--steps 2 --crop 64 --batch-size 4 --threads 1 --accelerator cpu --no-controls".split()
_KILLED = """
import os, sys
from tests.builders.grafting import train
def watch(status):
    if status.stage == "Training" and status.fraction > 0.6:
        os.kill(os.getpid(), 9)
train(*sys.argv[1:], 30, watch=watch)
"""


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return write_teacher(tmp_path_factory.mktemp("teacher") / "tiny.pt")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    return [write_scene(folder / f"{n}.h5", 12, n, n_events=3_000) for n in range(3)]


def weights(folder):
    return load_file(Path(folder) / "front.safetensors")


def metrics(folder):
    with (folder / "metrics.csv").open() as file:
        return [row | {"seconds": None} for row in csv.DictReader(file)]


@pytest.mark.filterwarnings("ignore:.*taken to share a clock")
def test_a_graft_learns_and_beats_its_controls(tmp_path, teacher):
    write_two_cameras(tmp_path / "two.h5", 50, is_grey=True)
    seen = NetworkInput("frames")
    scores = train(tmp_path / "two.h5", tmp_path / "run", teacher, 200, seen, controls=True)[
        "scores"
    ]
    assert scores["graft"]["ap50"] > 2 * max(
        scores["shuffled"]["ap50"], scores["ungrafted"]["ap50"]
    )


def test_a_run_reports_what_detect_and_eval_find(tmp_path, teacher, scenes):
    seen = NetworkInput(bins=3, count=3_000, context_us=30_000)
    report = train(scenes[:2], tmp_path, teacher, 100, seen, val=scenes[2])
    scores = {name: each["ap50"] for name, each in report["scores"].items()}
    assert (report["n_train"], report["n_held_out"], report["against"]) == (24, 12, "teacher")
    assert {path.name for path in tmp_path.iterdir()} == {
        *("run.json", "teacher.pt", "front.safetensors", "metrics.csv"),
        *("curves.png", "samples.png", "report.txt", "report.json"),
    }
    rows = metrics(tmp_path)
    assert float(rows[-1]["loss"]) < 0.7 * float(rows[0]["loss"])
    assert float(rows[-1]["ap50"]) == scores["graft"]
    text = " ".join((tmp_path / "report.txt").read_text().split())
    assert "agreement with the teacher" in text and f"Graft {100 * scores['graft']:.1f}" in text

    found = evtools.detect(tmp_path, scenes[2], accelerator="cpu")
    truth = evtools.detect(teacher, scenes[2], conf=0.5, accelerator="cpu")
    assert evtools.evaluate(found, truth)["ap50"] == pytest.approx(scores["graft"], abs=1e-3)


@pytest.mark.parametrize("is_pseudo", [False, True])
def test_labels_are_scored_against_if_there_are_any(tmp_path, teacher, scenes, is_pseudo):
    path = tmp_path / "labels.json"
    evtools.detect(teacher, scenes[2], path, conf=0.6, at=[40_000, 60_000], accelerator="cpu")
    if not is_pseudo:
        content = json.loads(path.read_text())
        keys = "id", "image_id", "category_id", "bbox"
        content["annotations"] = [{key: a[key] for key in keys} for a in content["annotations"]]
        path.write_text(json.dumps(content))
    report = train(scenes[0], tmp_path / "run", teacher, val=scenes[2], labels=path)
    assert (report["against"], report["n_held_out"]) == ("pseudo-" * is_pseudo + "labels", 2)
    assert report["scores"].keys() == {"graft", "teacher", "combined"}
    assert report["scores"]["teacher"]["ap50"] == 1
    path.write_text(path.read_text().replace("kind", "animal"))
    with pytest.raises(InputError, match="the teacher has none of those classes"):
        train(scenes[0], tmp_path / "other", teacher, val=scenes[2], labels=path)
    assert not (tmp_path / "other").exists()


def test_a_killed_run_resumes_to_the_same_result(tmp_path, teacher, scenes):
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    train(scenes[0].parent, whole, teacher, 30)
    command = [sys.executable, "-c", _KILLED, scenes[0].parent, killed, teacher]
    assert subprocess.run(command, cwd=Path(__file__).parents[1]).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match=r"did not end.*--resume"):
        evtools.detect(killed, scenes[0])
    with pytest.raises(OutputError, match=r"already holds a run.*--resume"):
        train(scenes, killed, teacher, 30)
    with pytest.raises(OutputError, match=r"other settings or data: training\.seed was 0"):
        train(scenes, killed, teacher, 30, resume=True, seed=1)
    with pytest.raises(OutputError, match=r"training\.data was 24 pairs"):
        train(scenes[:2], killed, teacher, 30, resume=True)
    seen = []
    report = train(scenes, killed, teacher, 30, resume=True, watch=seen.append)
    assert sum(status.stage == "Training" for status in seen) == 12
    torch.testing.assert_close(weights(killed), weights(whole), rtol=0, atol=0)
    assert metrics(killed) == metrics(whole)
    assert train(scenes, killed, teacher, 30, resume=True) == report


def test_the_seed_sets_the_result(tmp_path, teacher, scenes):
    state = torch.get_rng_state()
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        train(scenes, tmp_path / name, teacher, 2, seed=seed, val_share=0)
    a, b, c = (weights(tmp_path / name)["model.0.conv.weight"] for name in "abc")
    assert torch.equal(a, b) and not torch.equal(a, c)
    assert torch.equal(state, torch.get_rng_state())


def test_all_that_follows_val_is_held_out(run, teacher, scenes):
    arguments = "graft", "train", scenes[0].parent, "--val", *scenes[1:], "--teacher", teacher
    assert "on 12 pairs" in run(*arguments, "-o", "run", *QUICK).stderr
    assert json.loads(Path("run/report.json").read_text())["held_out_times"].keys() == {"1", "2"}


def test_options_reach_the_run(run, teacher, scenes):
    options = "--recipe paper --losses eval,style --gamma-h 1e5 --lr 0.002 --bins 3 --front S2"
    run("graft", "train", *scenes, "--teacher", teacher, "-o", "run", *options.split(), *QUICK)
    stored = json.loads(Path("run/run.json").read_text())
    assert stored["training"]["losses"] == {"alpha": 0, "beta": 1, "gamma_h": 1e5, "gamma_r": 1e7}
    assert stored["training"]["schedule"]["learning_rate"] == 0.002
    assert (stored["front"], stored["middle"]) == ("model.1", "model.2")
    assert (stored["input"]["bins"], stored["input"]["count"]) == (3, 25_000)
    assert list(metrics(Path("run"))[0])[3:] == ["loss", "eval", "style", "ap50"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--losses gram", 2, "recon, eval, style"),
        ("--lr 0", 2, "--lr must be above 0"),
        ("--epochs 0", 2, "--epochs must be"),
        ("--val-share 1", 2, "a fraction under 1"),
        ("--count 5 --duration 5ms", 2, "not both"),
        ("--front 3 --middle 2", 2, "must end after the front"),
        ("--classes kind9", 2, "no detector has the class"),
        ("--teacher mtcnn", 2, "cannot be grafted"),
        ("--teacher absent.pt", 1, "no such file"),
        ("--every 6", 1, "too few pairs"),
        ("--rename dgo=car", 2, "no detector has the class dgo"),
        ("--gamma-h 1", 2, "Add style to --losses"),
        ("-", 2, "takes no pipe"),
        ("-o .", 1, "current folder"),
    ],
)
def test_a_refused_run_leaves_nothing(run, teacher, scenes, options, status, message):
    arguments = *scenes, "--teacher", teacher, "-o", "run", *QUICK, *options.split()
    assert message in run("graft", "train", *arguments, status=status).stderr
    assert not list(Path().iterdir())


def test_a_run_among_its_recordings_is_none_of_them(tmp_path, teacher, scenes):
    for scene in scenes:
        shutil.copy(scene, tmp_path)
    report = train(tmp_path, tmp_path / "run", teacher, 1)
    assert train(tmp_path, tmp_path / "run", teacher, 1, resume=True) == report
    assert [each.recording for each in evtools.detect(tmp_path / "run", tmp_path)] == [*"012"]


def test_a_quiet_run_prints_nothing(tmp_path, teacher, scenes):
    command = "graft", "train", *scenes, "--teacher", teacher, "-o", tmp_path, "--context", "30ms"
    done = subprocess.run(
        [sys.executable, "-m", "evtools", *command, *QUICK, "-q"], capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert evtools.Run(tmp_path).channels == 10


def test_force_replaces_a_run_and_nothing_else(tmp_path, teacher, scenes):
    train(scenes, tmp_path, teacher, 1, val_share=0)
    report = train(scenes, tmp_path, tmp_path / "teacher.pt", 2, val_share=0, force=True)
    assert (report["n_steps"], report["scores"]) == (2, {})
    (tmp_path / "notes.md").touch()
    with pytest.raises(OutputError, match=r"such as notes\.md"):
        train(scenes, tmp_path, teacher, force=True)


def test_a_run_needs_nothing_outside_its_folder(tmp_path, scenes):
    model = write_detr(tmp_path / "detr")
    train(scenes, tmp_path / "run", f"hf:{model}", val_share=0)
    [before] = evtools.detect(tmp_path / "run", scenes[0])
    shutil.rmtree(model)
    (tmp_path / "elsewhere").mkdir()
    moved = (tmp_path / "run").rename(tmp_path / "elsewhere/run")
    assert evtools.detect(moved, scenes[0])[0].boxes == before.boxes and len(before.boxes)
    assert os.fsencode(tmp_path) not in (moved / "run.json").read_bytes()


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("run.json", lambda data: data.replace(b'run_version": 1', b'run_version": 3'), "Upgrade"),
        ("run.json", lambda data: data[:-30], "is damaged"),
        ("run.json", lambda data: data.replace(b'"teacher.pt"', b'"../a.pt"'), "is damaged"),
        ("run.json", lambda data: data.replace(b'"bins": 3', b'"bins": 4'), "another run's"),
        ("teacher.pt", lambda data: data.replace(b"kind 1", b"kind 7"), "not the one"),
        ("front.safetensors", lambda data: data[:-30], "is damaged"),
    ],
)
def test_a_damaged_run_is_refused(tmp_path, scenes, file, change, message):
    folder = shutil.copytree(Path(__file__).parent / "data/run_v1", tmp_path / "run")
    (folder / file).write_bytes(change((folder / file).read_bytes()))
    with pytest.raises(InputError, match=message):
        evtools.detect(folder, scenes[0])


def test_a_run_of_version_1_gives_its_boxes(tmp_path):
    data, scene = Path(__file__).parent / "data", write_scene(tmp_path / "a.h5", 12)
    stored = np.load(data / "run_v1_boxes.npz")
    [found] = evtools.detect(data / "run_v1", scene, conf=0.45, at=[100_000], accelerator="cpu")
    np.testing.assert_allclose(found.boxes.descriptor[:, :4], stored["corners"], atol=0.05)
    np.testing.assert_allclose(found.boxes.score, stored["scores"], atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*taken to share a clock")
def test_decoding_a_copied_front_recovers_the_frame(run, tmp_path, teacher):
    _, other = write_two_cameras("two.h5")
    options = "--input frames --front 0 --val-share 0".split()
    run("graft", "train", "two.h5", "--teacher", teacher, "-o", "run", *QUICK, *options)
    loaded = evtools.Run("run")
    loaded.graft.network.load_state_dict(loaded.teacher.network.state_dict())
    decoded = evtools.decode(loaded, "two.h5", time="@60ms", steps=300, smoothing=0.5, threads=1)
    likeness = [np.corrcoef(decoded.mean(axis=2).ravel(), each.ravel())[0, 1] for each in other]
    assert likeness.pop(2) > 0.6 > 0.3 > max(likeness)
    run("graft", "decode", "run", "two.h5", "-o", "a.png", "--steps", 2, "--compare")
    np.testing.assert_array_equal(np.array(Image.open("a.png"))[:, : SIZE[0], :1], other[8])
    run("graft", "decode", "run", "two.h5", "-o", "b.png", "--time", "9s", status=1)


def test_total_variation():
    picture = torch.tensor([[0.0, 1, 3], [2, 1, 0]])
    assert total_variation(picture) == pytest.approx((1 + 4 + 1 + 1) / 4 + (4 + 0 + 9) / 3)
