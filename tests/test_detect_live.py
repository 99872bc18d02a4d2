"""`detect run` gives its results as they come."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import evtools
from tests.builders.squares import write_squares

RUN = Path(__file__).parent / "data/run_v2"


@pytest.fixture
def raw(tmp_path):
    write_squares(tmp_path / "scene.h5", 12, silent=[5, 6])
    with pytest.warns(evtools.Note):
        evtools.convert(tmp_path / "scene.h5", tmp_path / "events.raw")
    return tmp_path / "events.raw"


@pytest.mark.parametrize("stride", ["50ms", "7ms", "130ms", "9s"])
def test_a_pipe_gives_what_its_file_gives(run, raw, stride):
    options = "--stride", stride, "--conf", 0.1
    run("detect", "run", RUN, raw, "-o", "file.h5", *options)
    piped = run("detect", "run", RUN, "-", "-o", "-", *options, input=raw.read_bytes())
    Path("piped.json").write_text(piped.stdout)
    [found], [wanted] = map(evtools.load_labels, ["piped.json", "file.h5"])
    assert len(found.boxes) and found.times.tolist() == wanted.times.tolist()
    np.testing.assert_array_equal(found.boxes.t, wanted.boxes.t)
    np.testing.assert_allclose(found.boxes.descriptor, wanted.boxes.descriptor, atol=0.01)


def test_boxes_come_while_the_pipe_is_open(raw):
    with evtools.open(raw) as recording:
        events = recording.read(end_us=250_000)
    table = pa.table({name: getattr(events, name) for name in "txyp"})
    command = "-m evtools detect run", RUN, "- --size 80x64 --time-unit us --conf 0.3 -o -"
    line = [sys.executable, *command[0].split(), RUN, *command[2].split()]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        (guard := threading.Timer(30, process.kill)).start()
        with pa.ipc.new_stream(process.stdin, table.schema) as writer:
            writer.write_table(table, max_chunksize=100)
            process.stdin.flush()
            lines = []
            while b'"t_us":1' not in b"".join(lines[-1:]) and (text := process.stdout.readline()):
                lines.append(text)
            box = json.loads(lines[-1].lstrip(b","))
        process.stdin.close()
        whole = json.loads(b"".join(lines) + process.stdout.read())
        guard.cancel()
    assert process.returncode == 0 and box in whole["annotations"]
    assert whole["images"][box["image_id"] - 1]["t_us"] == box["t_us"]
    assert whole["categories"][box["category_id"] - 1]["name"] == box["class"]


@pytest.mark.filterwarnings("ignore:.*have no events near")
def test_python_is_given_each_time_once_and_need_keep_none(raw):
    pieces = []
    assert evtools.detect(RUN, raw, stride_us=5_000, on_found=pieces.append, keep=False) == []
    times = np.concatenate([each.times for each in pieces])
    assert len(pieces) > 2 and len(times) == 140 and set(np.diff(times[:-1])) == {5_000}
    assert all(np.isin(each.boxes.t, each.times).all() for each in pieces)


def test_mot_counts_the_recordings_frames(run):
    write_squares("a.h5", 4)
    run("detect", "run", RUN, "a.h5", "--conf", 0.3, "--start", "@100ms", "-o", "found.csv")
    assert [line[0] for line in Path("found.csv").read_text().split()] == ["2", "3", "4"]
