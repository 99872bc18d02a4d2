"""Standard input and output."""

import io
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import evtools
from evtools import InputError
from evtools.core.source import Stream
from tests.builders.common import random_events
from tests.builders.packed import write_multispectral
from tests.builders.prophesee import write_dat
from tests.builders.tables import write_npz, write_text

EVTOOLS = f"{sys.executable} -m evtools"
needs_posix = pytest.mark.skipif(os.name != "posix", reason="uses a shell and terminals")


def shell(line):
    command = ["bash", "-o", "pipefail", "-c", line.replace("evtools", EVTOOLS)]
    return subprocess.run(command, capture_output=True, text=True)


def content(path):
    with h5py.File(path) as file:
        names = []
        file.visit(names.append)
        return {n: file[n][()].tobytes() for n in names if isinstance(file[n], h5py.Dataset)}


@needs_posix
def test_three_commands_give_what_files_give(run, events):
    events.x[::10], events.y[::10] = 7, 9
    write_dat(Path("a.dat"), events)
    run("filter", "a.dat", "--hot-pixels", "-o", "b.h5")
    run("voxelize", "b.h5", "-o", "files.h5")
    job = shell(
        "evtools convert a.dat -o - | evtools filter - --hot-pixels -o - "
        "| evtools voxelize - -o pipe.h5"
    )
    assert job.returncode == 0 and content("pipe.h5") == content("files.h5")
    assert len(evtools.open("b.h5").read()) < 1_801


@pytest.mark.parametrize(
    "job",
    [
        "pack",
        "pack --start 100ms --end 250ms",
        "voxelize --count 300",
        "voxelize --at frames --count 300",
        "render --style overlay",
    ],
)
@pytest.mark.parametrize("source", ["davis.aedat4", "bands.h5"])
def test_the_pipe_carries_everything(run, davis, block_bytes, job, source):
    block_bytes(512)
    write_multispectral(Path("bands.h5"))
    options = [
        *job.split(),
        "--device",
        0,
        *(["--bands", 2] * (source == "bands.h5" and "over" in job)),
    ]
    run(*options, source, "-o", "file.h5")
    run(*options, "-", "-o", "pipe.h5", input=run("convert", source, "-o", "-").stdout_bytes)
    assert content("pipe.h5") == content("file.h5")


@pytest.mark.parametrize("name", ["csv", "evt2", "evt3", "dat"])
def test_other_formats_through_the_pipe(run, raw, events, name):
    data = run("convert", raw, "-o", "-", "--to", name).stdout_bytes
    run("pack", "-", "-o", "a.h5", input=data)
    assert evtools.open("a.h5").read() == events


@pytest.mark.parametrize("job", ["voxelize", "pack", "pack --end 90ms", "convert --to dsec"])
def test_text_with_no_size_is_measured_as_a_file_is(run, events, job):
    data = write_text(Path("a.csv"), events, size=None).read_bytes()
    run(*job.split(), "a.csv", "-o", "file.h5")
    assert "extent, 64x48" in run(*job.split(), "-", "-o", "pipe.h5", input=data).stderr
    assert content("pipe.h5") == content("file.h5")


def test_a_stream_cut_anywhere_fails_and_publishes_nothing(run, davis):
    data = run("convert", davis, "-o", "-").stdout_bytes
    between_batches = [n for n in range(0, len(data) - 8, 8) if data[n : n + 4] == b"\xff" * 4]
    assert len(between_batches) > 6
    for length in *between_batches, *range(5, len(data) - 8, 2_111):
        result = run("voxelize", "-", "-o", "v.h5", input=data[:length], status=1)
        assert result.stderr.startswith("Error: <stdin>: ") and not Path("v.h5").exists()


@needs_posix
def test_a_producer_that_fails_takes_the_pipeline_with_it(run):
    events = random_events(n=1_500_000)
    events.x[-1] = 99
    write_npz(Path("a.npz"), events)
    job = shell(
        "evtools convert a.npz -o - | evtools filter - --polarity on -o - | evtools pack - -o b.h5"
    )
    assert job.stderr.count("the command that wrote it failed") == 2
    assert (job.returncode, os.listdir()) == (1, ["a.npz"])  # noqa: PTH208


@pytest.mark.parametrize("n", [5, 1_500_000])
@pytest.mark.parametrize("name", ["csv", "evt2", "evt3", "dat"])
def test_a_failure_is_marked_in_formats_that_have_no_end(run, name, n):
    events = random_events(n=n)
    events.x[-1] = 99
    data = run(
        "convert", write_npz(Path("a"), events), "-o", "-", "--to", name, status=1
    ).stdout_bytes
    assert "that wrote it failed" in run("pack", "-", "-o", "b.h5", input=data, status=1).stderr


def test_two_streams_in_one_pipe_are_refused(run, raw):
    data = run("convert", raw, "-o", "-").stdout_bytes
    assert "after its end" in run("info", "-", input=2 * data, status=1).stderr


@needs_posix
def test_a_short_write_is_a_failure_also_without_buffering(run, raw):
    run("convert", raw, "-o", "whole.csv")
    job = shell("ulimit -f 8; PYTHONUNBUFFERED=1 evtools convert in.raw -o - --to csv > a.csv")
    assert job.returncode == 1 and "cannot be written" in job.stderr


@needs_posix
def test_a_closed_pipe_hides_neither_notes_nor_damage(run):
    write_npz(Path("a.npz"), random_events(n=500_000), size=None)
    assert "extent" in shell("evtools convert a.npz -o - | head -c 9 > /dev/null").stderr
    Path("b").write_bytes(write_dat(Path("b"), random_events()).read_bytes()[:-1])
    assert shell("evtools info b --check | true").returncode == 1


@needs_posix
@pytest.mark.parametrize("name", ["csv", "arrow"])
def test_head_ends_quietly(run, name):
    write_npz(Path("a.npz"), random_events(n=500_000))
    job = shell(f"evtools convert a.npz -o - --to {name} | head -c 9 | wc -c")
    assert (job.returncode, job.stdout.strip(), job.stderr) == (0, "9", "")


@needs_posix
def test_a_terminal_gets_no_binary_data_and_gives_no_recording(run, raw):
    ours, theirs = os.openpty()
    for arguments, end in ([raw, "-o", "-"], "stdout"), (["-", "-o", "a.csv"], "stdin"):
        command = [*EVTOOLS.split(), "convert", *arguments]
        job = subprocess.run(command, stderr=subprocess.PIPE, **{end: theirs})
        assert job.returncode == 2 and b"terminal" in job.stderr
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    "job", ["voxelize - -o a.h5", "filter - --hot-pixels --background 1ms -o a.h5", "info -"]
)
def test_one_pass_keeps_no_copy_of_the_pipe(run, monkeypatch, job):
    data = run("convert", write_npz(Path("a"), random_events(n=400_000)), "-o", "-").stdout_bytes
    copied, close = [], Stream.close
    monkeypatch.setattr(Stream, "close", lambda self: (copied.append(self._n_copied), close(self)))
    run(*job.split(), input=data)
    assert copied[0] < len(data) / 10


def test_python_reads_a_pipe_once_unless_it_asks_for_more(monkeypatch, tmp_path):
    events = random_events(n=90_000)
    data = write_dat(tmp_path / "a", events).read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    with evtools.open("-") as recording:
        assert recording.read() == events
        with pytest.raises(InputError, match="rereadable"):
            recording.read()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    with evtools.open("-").rereadable() as recording:
        assert recording.read() == recording.read() == events


def test_too_many_windows_from_a_pipe(run, raw):
    options = "voxelize - -o v.npy --duration 1ms --max-windows".split()
    assert "at least" in run(*options, 399, input=raw.read_bytes(), status=1).stderr
    run(*options, 400, input=raw.read_bytes())
    assert len(np.load("v.npy")) == 400
