import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

from evtools.cli.main import COMMANDS
from tests.builders.prophesee import write_dat, write_evt3

EVTOOLS = [sys.executable, "-m", "evtools"]
WRITING = [("pack", "out.h5"), ("voxelize", "out.h5"), ("render", "out.gif"), ("render", "out/")]


def files():
    return sorted(map(str, Path().rglob("*")))


def test_info(run, davis, events):
    summary = json.loads(run("info", davis, "--json").stdout)
    assert (
        summary.items()
        >= {
            "format": "aedat4",
            "width": 64,
            "height": 48,
            "n_events": 2_000,
            "n_on": (events.p > 0).sum(),
            "t_first_us": events.t[0],
            "t_last_us": events.t[-1],
            "sum_t_rel_us": (events.t - events.t[0]).sum(),
            "n_frames": 3,
            "n_imu": 2,
            "n_triggers": 3,
        }.items()
    )
    text = run("info", davis).stdout
    assert all(fact in text for fact in ["64x48", "2,000", "3 (2 rising, 1 falling)"])


def test_a_guessed_size_is_said_unless_quiet(run, tmp_path, events):
    path = write_dat(tmp_path / "a.dat", events, size=None)
    result = run("voxelize", path, "-o", "a.h5")
    assert re.fullmatch(r"Note: .*extent, 64x48.*--size.*\n", result.stderr) and not result.stdout
    assert run("voxelize", path, "-o", "b.h5", "--quiet").output == ""


@pytest.mark.parametrize(("command", "output"), WRITING)
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.raw", "no such file"),
        ("empty.raw", "is empty"),
        ("text.raw", "no rows of a time"),
        ("binary.raw", "not a recording"),
        ("folder", "is a folder"),
        ("other.h5", "HDF5 that holds no events"),
        ("header.raw", "holds no events"),
        ("outside.raw", "outside the 64x48 sensor"),
        ("huge.raw", "limit is 16,384"),
    ],
)
def test_bad_input_is_one_message_and_no_file(run, events, command, output, name, message):
    Path("empty.raw").touch()
    Path("text.raw").write_text("% a comment\nhello")
    Path("binary.raw").write_bytes(bytes(range(99)))
    Path("folder").mkdir()
    h5py.File("other.h5", "w").close()
    write_evt3(Path("header.raw"), events[:0])
    write_evt3(Path("huge.raw"), events[:5], (10**6, 10**6))
    events.x[-1] = 64
    write_evt3(Path("outside.raw"), events)
    before = files()
    result = run(command, name, "-o", output, status=1)
    assert re.fullmatch(f"Error: {name}: .*{message}.*\n", result.stderr)
    assert files() == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("voxelize -o v.h5 --duration 50", 2, "with a unit"),
        ("voxelize -o v.h5 --duration 0ms", 2, "above 0"),
        ("voxelize -o v.h5 --bins 0", 2, "above 0"),
        ("voxelize -o v.h5 --size 64", 2, "640x480"),
        ("voxelize -o v.h5 --count 5 --duration 5ms", 2, "not both"),
        ("voxelize -o v.h5 --histogram --standardize", 2, "does not go with"),
        ("voxelize -o v.h5 --start 2s --end 1s", 2, "must come after"),
        ("voxelize -o v.gif", 2, "ends in .h5, .npy"),
        ("render -o v.avi", 2, "ends in"),
        ("render -o v.gif --fps 100", 2, "to 50 for GIF"),
        ("render -o v.h5 --fps 10", 2, "goes with"),
        ("pack -o v.npy", 2, "ends in .h5"),
        ("voxelize -o v.h5 --size 99999x99999", 1, "limit is 16,384"),
        ("voxelize -o v.h5 --size 16000x16000", 1, "cells, and the limit"),
        ("voxelize -o v.h5 --duration 1us --max-windows 1000", 1, "windows, and the limit"),
        ("voxelize -o v.h5 --count 9999 --drop-last", 1, "too short"),
        ("voxelize -o v.h5 --start 1h", 1, "no events between"),
        ("voxelize -o v.h5 --at frames", 1, "holds no frames"),
        ("voxelize -o v.h5 --at farmes", 1, "no such file"),
        ("voxelize -o v.h5 --bands 1", 1, "no bands"),
        ("render -o v.mp4 --style overlay", 1, "holds no frames"),
        ("render -o in.raw/v.mp4", 1, "cannot be written"),
    ],
)
def test_bad_options(run, raw, arguments, status, message):
    assert message in run(*arguments.split(), raw, status=status).stderr
    assert files() == ["in.raw"]


@pytest.mark.parametrize(("command", "output"), WRITING)
def test_an_old_output_is_kept_until_a_forced_run_succeeds(run, raw, command, output):
    def written():
        return {name: Path(name).read_bytes() for name in files() if Path(name).is_file()}

    run(command, raw, "-o", output)
    old = written()
    assert "--force" in run(command, raw, "-o", output, "--end", "99ms", status=1).stderr
    run(command, raw, "-o", output, "--force", "--size", "9x9", status=1)
    assert written() == old
    run(command, raw, "-o", output, "--force", "--end", "99ms")
    assert sum(map(len, written().values())) < sum(map(len, old.values()))


def test_force_never_replaces_an_input_or_a_folder_of_other_files(run, raw):
    run("pack", raw, "-o", "a.h5")
    Path("link.h5").symlink_to("a.h5")
    assert "also an input" in run("voxelize", "a.h5", "-o", "link.h5", "-f", status=1).stderr
    Path("photos").mkdir()
    Path("photos/cat.png").touch()
    assert "cat.png" in run("render", raw, "-o", "photos", "-f", status=1).stderr
    assert files() == ["a.h5", "in.raw", "link.h5", "photos", "photos/cat.png"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run, command):
    assert re.search(rf"Examples?:\s+evtools {command} ", run(command, "--help").stdout)


def test_help_loads_no_heavy_library():
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "evtools", "--help"], capture_output=True
    )
    assert b"voxelize" in trace.stdout
    assert not re.search(rb"\| +(numpy|numba|h5py|rich)\b", trace.stderr)


def test_demo(run):
    paths = run("demo", "-o", "demo").stdout.split()
    with h5py.File(paths[1]) as file:
        assert file["voxels"].shape == (40, 10, 260, 346) and np.min(file["n_events"]) > 1_000
    assert Image.open(paths[2]).n_frames == 40


needs_posix = pytest.mark.skipif(os.name != "posix", reason="uses signals and terminals")


@needs_posix
def test_a_terminal_shows_rate_and_time_left(run, raw):
    import pty

    ours, theirs = pty.openpty()
    command = [*EVTOOLS, "voxelize", raw, "-o", "v.h5", "--duration", "1ms"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        while b"Wrote v.h5 (400 windows" not in shown:
            shown += (chunk := os.read(ours, 4096))
            assert chunk
    assert re.search(rb"\d+%.*events/s.*left", shown)


def bytes_written(job):
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{job.pid}/io").read_text())[1])


@pytest.mark.skipif(sys.platform != "linux", reason="watches the job through /proc")
@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGKILL, -9)],
)
def test_an_interrupted_job_leaves_nothing(run, raw, number, status):
    Path("v.h5").write_text("old")
    command = [*EVTOOLS, "voxelize", raw, "-o", "v.h5", "--stride", "1us", "--force"]
    # A shell starts its background jobs with SIGINT ignored, and children inherit that.
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: [
            signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGHUP)
        ],
    ) as job:
        while job.poll() is None and bytes_written(job) < 10**7:
            time.sleep(0.02)
        job.send_signal(number)
        assert b"Traceback" not in job.stderr.read()
    assert (job.returncode, files()) == (status, ["in.raw", "v.h5"])
    assert Path("v.h5").read_text() == "old"


@needs_posix
@pytest.mark.parametrize(
    ("command", "output"), [*WRITING[:3], ("render", "o.mp4"), ("render", "o.npy")]
)
def test_a_failed_write_is_one_message_and_no_file(run, raw, command, output):
    import resource

    # Once without a limit, so that numba has no cache file to write under it.
    run(command, raw, "-o", output)
    Path(output).unlink()
    job = subprocess.run(
        [*EVTOOLS, command, raw, "-o", output],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, 2_000)),
    )
    assert re.fullmatch(f"Error: {output}: cannot be written: .*\n", job.stderr)
    assert (job.returncode, files()) == (1, ["in.raw"])
