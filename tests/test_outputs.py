"""What `voxelize` and `render` write, read back by other libraries."""

import csv
from pathlib import Path

import av
import h5py
import numpy as np
import pytest
from PIL import Image, ImageSequence

import evtools
from tests import reference
from tests.builders.common import SIZE, random_events
from tests.builders.packed import write_multispectral
from tests.builders.prophesee import write_dat, write_evt2


def load(path):
    if path.endswith(".npy"):
        return np.load(path)
    with h5py.File(path) as file:
        return file["voxels" if "voxels" in file else "frames"][:]


def in_50_ms(events):
    return [events[rows] for rows in reference.windows(events.t, 50_000)]


@pytest.mark.parametrize("output", ["v.h5", "v.npy"])
@pytest.mark.parametrize("size", [SIZE, (346, 260)], ids=["whole", "by channel"])
def test_voxels_with_empty_windows_inside(run, tmp_path, output, size):
    events = random_events(size=size)
    events.t[1000:] += 200_000
    result = run("voxelize", write_evt2(tmp_path / "a", events, size), "-o", output)
    assert result.output == ""
    expected = [reference.equation_8(part, size, 10) for part in in_50_ms(events)]
    assert not np.any(expected[5])
    assert load(output).dtype == np.float32
    np.testing.assert_allclose(load(output), expected, atol=1e-5)


def test_the_table_of_windows_and_the_settings(run, davis, events):
    options = "--at frames --count 100 --anchor center --bins 3"
    run("voxelize", davis, "-o", "v.h5", *options.split())
    at = [100_000, 200_000, 300_000]
    cuts = reference.windows(events.t, count=100, at=at, anchor="center")
    with h5py.File("v.h5") as file:
        table = {name: column[:].tolist() for name, column in file.items() if name != "voxels"}
        assert {file[name].dtype.name for name in table} == {"int64"}
        settings = dict(file.attrs)
    assert table == {
        "t_start": [events.t[rows[0]] for rows in cuts],
        "t_end": [events.t[rows[-1]] for rows in cuts],
        "n_events": [100] * 3,
        "t_anchor": at,
    }
    expected = {"bins": 3, "count": 100, "at": "frames", "anchor": "center", "width": 64}
    assert settings.items() >= (expected | {"source": "davis.aedat4"}).items()


@pytest.mark.parametrize(
    ("options", "function", "keywords"),
    [
        ("--standardize", "voxel_grid", {"standardize": True}),
        ("--split-polarity --bins 3", "voxel_grid", {"split_polarity": True, "bins": 3}),
        ("--dtype float16", "voxel_grid", {"dtype": "float16"}),
        ("--scaling tonic", "voxel_grid", {"scaling": "tonic"}),
        ("--scaling window", "voxel_grid", {"scaling": "window", "bounds_us": (50_000, 100_000)}),
        ("--histogram --cutoff 1", "stacked_histogram", {"cutoff": 1}),
        ("--style binary", "binary_frame", {}),
        ("--style count", "count_frame", {}),
        ("--style polarity", "polarity_frame", {}),
        ("--style time-surface", "time_surface", {"bounds_us": (50_000, 100_000)}),
        ("--style overlay", "overlay_frame", {"pixels": np.full((48, 64), 40, np.uint8)}),
    ],
)
def test_each_option_gives_what_its_function_gives(run, davis, options, function, keywords):
    command = "render" if "style" in options else "voxelize"
    run(command, davis, "-o", "a.h5", "--at", "frames", *options.split())
    events = evtools.open(davis).read(50_000, 100_001)
    expected = getattr(evtools, function)(events, SIZE, **keywords)
    np.testing.assert_array_equal(load("a.h5")[0], expected, strict=True)


@pytest.mark.parametrize("output", ["v.h5", "v.npy", "r.gif", "r.mp4"])
def test_results_do_not_depend_on_chunks_or_threads(run, raw, block_bytes, output):
    command = "voxelize" if output[0] == "v" else "render"
    written = set()
    for n_bytes, threads in (2**19, 1), (64, 2), (1000, 5):
        block_bytes(n_bytes)
        run(command, raw, "-o", output, "-f", "--stride", "1ms", "--threads", threads)
        # isal may code the same values in different bytes from one run to the next.
        written.add(load(output).tobytes() if output == "v.h5" else Path(output).read_bytes())
    assert len(written) == 1


def test_trailing_empty_windows_are_kept(run, raw):
    Path("times.txt").write_text("0.1\n5.0\n")
    for output in "v.npy", "v.h5":
        run("voxelize", raw, "-o", output, "--at", "times.txt")
        assert load(output).any(axis=(1, 2, 3)).tolist() == [True, False]


def test_bands_stack_in_the_order_asked_for(run):
    bands = write_multispectral(Path("a.h5"))
    parts = [bands[n][(bands[n].t >= 50_000) & (bands[n].t <= 100_000)] for n in (10, 2)]
    for command, output in ("voxelize", "v.h5"), ("render", "r.h5"):
        run(command, "a.h5", "-o", output, "--at", "frames", "--bands", "blue,2")
    grids = np.concatenate([reference.equation_8(part, SIZE, 10) for part in parts])
    np.testing.assert_allclose(load("v.h5")[0], grids, atol=1e-5)
    assert np.array_equal(load("r.h5")[0], [reference.marked(part, SIZE) for part in parts])


def test_pictures_of_bands_are_in_false_colour(run):
    write_multispectral(Path("a.h5"))
    run("render", "a.h5", "-o", "r.npy")
    run("render", "a.h5", "-o", "frames/")
    red_650, infrared_850, blue_450 = np.load("r.npy")[0]
    picture = np.array(Image.open("frames/frame_00000000.png"))
    assert np.array_equal(picture, np.dstack([infrared_850, red_650, blue_450]))


def test_binary_frames_in_each_lossless_format(run, raw, events):
    expected = np.array([reference.marked(part, SIZE) for part in in_50_ms(events)])
    for output in "r.h5", "r.npy", "r.gif", "frames":
        run("render", raw, "-o", output)
    gif = Image.open("r.gif")
    assert (gif.info["duration"], gif.info["loop"]) == (50, 0)
    for found in (
        load("r.h5"),
        load("r.npy"),
        np.array([np.array(frame.convert("L")) for frame in ImageSequence.Iterator(gif)]),
        np.array([Image.open(path) for path in sorted(Path("frames").glob("*.png"))]),
    ):
        np.testing.assert_array_equal(found, expected, strict=True)
    table = list(csv.DictReader(Path("frames/windows.csv").read_text().splitlines()))
    assert [int(row["n_events"]) for row in table] == list(map(len, in_50_ms(events)))


def test_a_colour_gif_keeps_event_colours_and_greys(run, davis):
    for output in "r.gif", "r.npy":
        run("render", davis, "-o", output, "--style", "overlay")
    frames = [np.array(f.convert("RGB"), int) for f in ImageSequence.Iterator(Image.open("r.gif"))]
    expected = np.load("r.npy").transpose(0, 2, 3, 1)
    assert np.abs(frames - expected).max() <= 1
    # Each window lies on the frame nearest to its middle.
    assert expected[..., 2].max(axis=(1, 2)).tolist() == [40, 40, 40, 80, 80, 120, 120, 120]


@pytest.mark.parametrize("style", ["binary", "polarity"])
def test_an_mp4_is_what_browsers_play(run, tmp_path, style):
    # An odd size, with a solid block of ON events in each of 8 windows.
    t, y, x = np.mgrid[0:160_000:20_000, 8:24, 16:32].reshape(3, -1)
    path = write_dat(tmp_path / "a", evtools.Events(t, x, y, 0 * t + 1), (63, 47))
    run("render", path, "-o", "r.mp4", "--style", style, "--duration", "20ms")
    data = Path("r.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open("r.mp4") as video:
        stream = video.streams.video[0]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 50)
        frames = np.array([f.to_ndarray(format="rgb24") for f in video.decode(stream)], int)
    assert frames.shape == (8, 48, 64, 3)
    colour = [255, 255, 255] if style == "binary" else [0, 255, 0]
    assert np.abs(frames[:, 16, 24] - colour).max() < 8 and frames[:, 40, 50].max() < 8
