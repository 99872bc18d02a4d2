"""ultralytics under evtools, in a process of its own where no socket can be used."""

import os
import subprocess
import sys

import pytest
import torch

from evtools.core.errors import InputError
from evtools.learn.ultralytics import build_network, load_network
from tests.builders.models import Trap, write_yolo

SCRIPT = """
import os, socket, sys
from pathlib import Path
import cv2, numpy as np, PIL.Image, torch

def forbid(event, arguments):
    installs = event == "subprocess.Popen" and "install" in str(arguments[1])
    if installs or event in ("socket.connect", "socket.getaddrinfo"):
        attempts.append(event)
        raise OSError(event)

def state():
    return [
        torch.save, torch.get_num_threads(), cv2.getNumThreads(), PIL.Image.open,
        repr(np.array([0.123456789] * 30)), repr(torch.full([30], 0.123456789)),
        {name: value for name, value in os.environ.items() if "TORCHINDUCTOR" not in name},
        {path: path.read_text() for path in Path().rglob("*.json")},
    ]

attempts = []
sys.addaudithook(forbid)
if sys.argv[1] == "second":
    # It finds itself online.
    lookup, socket.getaddrinfo = socket.getaddrinfo, lambda *arguments: []
    import ultralytics.nn.tasks
    from ultralytics.utils.events import events
    assert ultralytics.utils.ONLINE
    socket.getaddrinfo = lookup
    events.enabled = True
print("ready", flush=True)
before = state()

from evtools.core.errors import InputError
from evtools.learn.detectors.loading import as_detector
frames = [np.zeros((64, 64, 3), np.uint8)] * 3
assert len(list(as_detector("model.pt", batch_size=1).detect(frames, 0.1))) == 3
try:
    as_detector("trap.pt").classes()
except InputError:
    pass

from evtools.learn.ultralytics import tamed
with tamed():
    from ultralytics import YOLO
    from ultralytics.utils import checks
    YOLO("model.pt").predict(frames[0])
    assert not checks.check_requirements("evtools-absent-package")
    assert checks.check_font("Absent.ttf") is None
    try:
        YOLO("yolo11n.pt")
    except InputError:
        pass

assert attempts == [] and state() == before, (attempts, state(), before)
assert checks.AUTOINSTALL and not sys.modules["ultralytics.nn.tasks"].SAFE_LOAD
"""


@pytest.mark.parametrize("order", ["first", "second"])
def test_it_leaves_no_trace_whoever_imports_it_first(tmp_path, order):
    write_yolo(tmp_path / "model.pt", "yolov8n.yaml")
    torch.save({"model": Trap(tmp_path / "ran")}, tmp_path / "trap.pt")
    (tmp_path / "temp").mkdir()
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("YOLO", "OMP"))
    }
    environment |= {"YOLO_CONFIG_DIR": str(tmp_path / "own"), "TMPDIR": str(tmp_path / "temp")}
    command = [sys.executable, "-c", SCRIPT, order]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("ready\n") and done.stderr == ""
    files = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert files == {"model.pt", "trap.pt"} | ({"settings.json"} if order == "second" else set())
    assert {path.name for path in tmp_path.iterdir()} - files <= {"temp", "own"}
    assert (tmp_path / "own").exists() == (order == "second")


@pytest.mark.parametrize("zipped", [True, False])
def test_no_code_runs_from_a_checkpoint(tmp_path, zipped):
    content = {"model": build_network("yolov8n.yaml"), "note": Trap(tmp_path / "ran")}
    torch.save(content, tmp_path / "trap.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match="could run code" if zipped else "not a checkpoint"):
        load_network(tmp_path / "trap.pt")
    assert not (tmp_path / "ran").exists()
    torch.load(tmp_path / "trap.pt", weights_only=False)["note"].close()
    assert (tmp_path / "ran").exists()


def test_no_code_runs_from_an_architecture(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (tmp_path / "net.yaml").write_text(
        f"nc: 1\nactivation: {code}\nbackbone: [[-1, 1, Conv, [8, 3, 2]]]\n"
        "head: [[[0], 1, Detect, [nc]]]\n"
    )
    with pytest.raises(TypeError, match="unsupported activation"):
        build_network(str(tmp_path / "net.yaml"))
    assert not (tmp_path / "ran").exists()
