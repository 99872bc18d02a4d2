import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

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
