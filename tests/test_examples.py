import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import evtools
from tests.builders.nmnist import nmnist_bytes

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.name)
def test_an_example_runs(script, davis, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [script, davis])
    runpy.run_path(script)
    assert capsys.readouterr().out.count(" us: ") >= 3


def test_the_two_camera_walk_through_finds_its_rig(tmp_path):
    script = ROOT / "examples/two_cameras/walk.py"
    done = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    pixels, milliseconds = re.search(r"off by (\S+) px and (\S+) ms", done.stdout).groups()
    assert float(pixels) < 0.5 and float(milliseconds) < 5
    assert {"check.png", "both.gif", "voxels.h5"} < {path.name for path in tmp_path.iterdir()}


@pytest.mark.filterwarnings("ignore:.*cannot carry 40 frames")
def test_the_python_in_the_docs_runs(run):
    run("demo", "-o", "demo")
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    for page in pages:
        for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            exec(block, {})
    assert Path("first_second.h5").exists()


def test_the_nmnist_example_grafts_generated_digits(tmp_path):
    """A digit is a bar in the row of its label, and its events lie on that bar."""
    random = np.random.default_rng(0)
    labels = np.arange(260) % 10
    images = random.integers(0, 20, (260, 28, 28), np.uint8)
    images[np.arange(260), 2 * labels + 4, 4:24] = 255
    images[np.arange(260), 8:20, 2 * labels + 4] = 255
    for number, image in enumerate(images[:60]):
        y, x = random.permutation(np.argwhere(image > 99).repeat(4, axis=0) + 3).T
        events = evtools.Events(t=100 * np.arange(len(x)), x=x, y=y, p=random.random(len(x)) < 0.7)
        (tmp_path / f"{number}.bin").write_bytes(nmnist_bytes(events))
    paths = [f"{number}.bin" for number in range(60)]
    np.savez(tmp_path / "mnist_images.npz", path=paths, image=images[:60], label=labels[:60])
    rows = np.column_stack([images.reshape(260, -1), labels])
    np.savetxt(tmp_path / "digits.csv", rows, "%d", ",")
    script = ROOT / "examples/nmnist/table3.py"
    command = sys.executable, script, tmp_path, tmp_path / "digits.csv", "--folds=2", "--steps=200"
    done = subprocess.run(command, capture_output=True, text=True)
    assert "200 other digits" in done.stdout, done.stderr
    teacher, graft, _, shuffled = map(float, re.findall(r"([\d.]+)% wrong", done.stdout))
    assert max(teacher, graft) < 30 and shuffled > graft + 20


def test_the_walk_through_ends_with_a_working_detector(tmp_path):
    script = ROOT / "examples/detector/walk.py"
    command = sys.executable, script, "--steps=100", "--shots=20", "-o", tmp_path
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ap50 = evtools.evaluate(tmp_path / "predicted.json", tmp_path / "test.h5")["ap50"]
    report = json.loads((tmp_path / "tuned/report.json").read_text())
    assert ap50 > 0.5 and ap50 == pytest.approx(report["scores"]["detector"]["ap50"])
    with evtools.open(tmp_path / "boxes.mp4") as video:
        assert len(video.frame_times()) == 48
