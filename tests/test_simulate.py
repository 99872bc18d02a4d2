import json
import os
from pathlib import Path

import av
import h5py
import numpy as np
import pytest
from PIL import Image

import evtools
from tests.test_simulator import assert_near, plain_model, texture, view

RECORDINGS = Path(
    os.environ.get("EVTOOLS_RECORDINGS", Path(__file__).parents[2] / "shared/recordings")
)
MEDIA = RECORDINGS.with_name("media")
needs_samples = pytest.mark.skipif(not MEDIA.exists(), reason="the samples are absent")


def clip(n_channels=1, n_frames=4, seed=0):
    pictures = [texture(seed + channel) for channel in range(n_channels)]
    return np.array([np.dstack([view(p, 3 * k) for p in pictures]) for k in range(n_frames)])


def save_picture(path, pixels=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(view(texture(0), 0) if pixels is None else pixels).save(path)


def read(path, **selection):
    with evtools.open(path, **selection) as recording:
        return recording.read()


def frames_of(path):
    with evtools.open(path) as recording:
        return list(recording.frames())


def test_a_video_ramp_keeps_its_real_times(run):
    values, t_ms = [20, 31, 77, 78, 200, 140], [0, 40, 50, 300, 1_300, 1_333]
    with av.open("ramp.mkv", "w") as container:
        stream = container.add_stream("ffv1", 1_000, width=32, height=16, pix_fmt="gray")
        for value, t in zip(values, t_ms, strict=True):
            frame = av.VideoFrame.from_ndarray(np.full((16, 32), value, np.uint8), "gray")
            frame.pts = t
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert not run("simulate", "ramp.mkv", "-o", "seq.h5", "--ideal").stderr
    levels = np.log(values)[:, None, None] * np.ones((16, 32))
    assert_near(read("seq.h5"), plain_model(levels, np.multiply(t_ms, 1_000)))
    with h5py.File("seq.h5") as file:
        assert file["device0/images/frames"][:, 0, 0, 0].tolist() == values
        assert (file["device0/images/ts"][:] * 1_000).round().tolist() == t_ms
        assert file["device0/events"].attrs["resolution"].tolist() == [16, 32]
        settings = file["device0/metadata"].attrs
        assert (settings["threshold_on"], settings["leak_hz"]) == ("0.2", "0.0")


def test_options_reach_the_sensor(run):
    np.save("in.npy", frames := clip())
    options = "--ideal --threshold 0.1 --threshold-off 0.3 --bandwidth 50 --refractory 2ms "
    options += "--gamma 2 --dark 90 --upsample 3 --fps 25 --start 40ms --no-frames"
    run("simulate", "in.npy", "-o", "seq.h5", *options.split())
    sensor = evtools.Sensor(0.1, None, 0.3, 0, 2_000, 0, 0, 50, 90, 2)
    assert read("seq.h5") == evtools.Simulator(sensor, upsample=3)(frames[1:], [4e4, 8e4, 12e4])
    assert not frames_of("seq.h5")


def test_each_band_gets_a_track_and_keeps_its_name(run):
    np.save("in.npy", frames := clip(4).astype(np.uint16) * 16)
    names = "blue:450,green:550,pan,ir:850"
    shared = "--ideal", "--fps", "10"
    run("simulate", "in.npy", "-o", "a.h5", "--bands", "each", "--band-names", names, *shared)
    run("simulate", "a.h5", "-o", "b.h5", "--bands", "IR,1", "--ideal")
    with h5py.File("b.h5") as file:
        assert [name for name in file["device0"] if "events" in name] == [
            "events_ch1",
            "events_ch3",
        ]
        attributes = file["device0/events_ch3"].attrs
        assert (attributes["name"], attributes["wavelength_nm"]) == ("ir", 850)
        assert np.array_equal(file["device0/images/frames"], frames)
    alone = evtools.Simulator(evtools.Sensor.ideal())(frames[..., 3], np.arange(4) * 100_000)
    assert read("a.h5", bands=["ir"]) == read("b.h5", bands=["ir"]) == alone


@pytest.mark.parametrize(
    ("names", "channels"),
    [(None, [0, 1, 2]), ("blue,green,red", [2, 1, 0]), ("ir,grey,uv", [1]), ("nir", [0, 1, 2])],
)
def test_grey_follows_the_channels_names(run, names, channels):
    np.save("in.npy", frames := clip(3))
    evtools.simulate("in.npy", "a.h5", evtools.Sensor.ideal(), fps=10, band_names=names)
    camera = evtools.Simulator(evtools.Sensor.ideal())
    assert read("a.h5") == camera(frames[..., channels], np.arange(4) * 100_000)


def test_colour_channels_are_named(run):
    np.save("in.npy", clip(3))
    evtools.simulate("in.npy", "a.h5", fps=10, bands="each")
    assert [band["name"] for band in evtools.info("a.h5")["bands"]] == ["red", "green", "blue"]


def test_a_davis_keeps_all_but_its_events(run, davis):
    run("simulate", davis, "-o", "a.h5", "--ideal")
    with evtools.open(davis) as real, evtools.open("a.h5") as made:
        assert (made.imu(), made.triggers()) == (real.imu(), real.triggers())
        pixels = [frame.pixels for frame in real.frames()]
        assert made.read() == evtools.Simulator(evtools.Sensor.ideal())(pixels, real.frame_times())


def test_cuts_and_still_clips_are_reported(run):
    np.save("cut.npy", np.concatenate([clip(), clip(seed=1)]))
    np.save("still.npy", clip()[[0] * 5])
    said = run("simulate", "cut.npy", "still.npy", "-o", "out/", "--fps", "10").stderr
    assert "cut.npy: made no events of the scene cut at 0.4s" in said
    assert "still.npy: is so still" in said and len(read("out/still.h5"))
    assert evtools.info("out/cut.h5")["metadata"]["scene_cuts_us"] == "400000"
    said = run("simulate", ".", "-o", "out", "--fps", "10", "--drop-still", "-f").stderr
    assert "It was dropped" in said
    run("simulate", "still.npy", "-o", "new/still.h5", "--fps", "10", "--drop-still")
    assert not Path("new").exists()


def spot(size=(120, 90)):
    pixels = np.full(size[::-1], 200, np.uint8)
    pixels[40:50, 30:50] = 40
    return pixels


def centre(pixels):
    y, x = np.indices(pixels.shape[:2]) + 0.5
    weights = 200.0 - pixels[..., 0]
    return np.average(x, weights=weights), np.average(y, weights=weights)


@pytest.mark.parametrize("motion", ["saccade", "pan"])
def test_labels_and_events_follow_a_photograph(run, motion):
    save_picture("spot.png", spot())
    box = {"image_id": 1, "category_id": 1, "bbox": [30, 40, 20, 10], "keypoints": [35, 45, 2] * 5}
    images = [{"id": 1, "file_name": "spot.png", "width": 120, "height": 90}]
    coco = {"images": images, "annotations": [box], "categories": [{"id": 1, "name": "spot"}]}
    Path("coco.json").write_text(json.dumps(coco))
    options = "--ideal --labels coco.json --amplitude 15 --n-frames 5 --duration 1s".split()
    run("simulate", "spot.png", "-o", "a.h5", "--motion", motion, *options)
    with evtools.open("a.h5") as recording:
        boxes, frames, events = recording.boxes(), list(recording.frames()), recording.read()
    assert boxes.t.tolist() == [f.t for f in frames] == list(range(100_000, 10**6, 200_000))
    assert list(boxes.class_name) == ["spot"] * 5
    for row, frame in zip(boxes.descriptor, frames, strict=True):
        assert (row[:2] + row[2:4]) / 2 == pytest.approx(centre(frame.pixels), abs=0.02)
        assert row[4:6] - row[:2] == pytest.approx([5, 5], abs=1e-4)
        near = events[abs(events.t - frame.t) < 10_000]
        assert len(near) and (abs(near.x + 0.5 - (row[0] + 10)) < 12).all()
        assert (abs(near.y + 0.5 - (row[1] + 5)) < 7).all()
    run("simulate", "a.h5", "-o", "b.h5")
    with evtools.open("b.h5") as again:
        assert np.array_equal(again.boxes().descriptor, boxes.descriptor)


def test_a_saccade_is_a_closed_triangle(run):
    save_picture("spot.png", spot())
    evtools.simulate("spot.png", "a.h5", evtools.Sensor.ideal(), motion="saccade", amplitude_px=8)
    frames, events = frames_of("a.h5"), read("a.h5")
    assert [frame.t for frame in frames] == [50_000, 150_000, 250_000]
    assert [centre(frame.pixels) for frame in frames] == [(38, 45), (42, 45), (40, 41)]
    assert events.p.sum() == 0
    counts = np.bincount(events.t // 20_000)[:15].reshape(3, 5)
    assert (counts.argmax(axis=1) == 2).all()


def test_a_flat_picture_has_no_edges_at_its_borders(run):
    save_picture("flat.png", np.full((30, 40, 3), 130, np.uint8))
    assert "so still" in run(*"simulate flat.png -o a.h5 --motion pan --ideal".split()).stderr
    assert not len(read("a.h5"))


def test_many_pictures_are_mirrored_and_a_bad_one_is_named(run):
    for name in "in/a.png", "in/cats/b.v2.png", "in/cats/c.png":
        save_picture(name)
    Path("in/cats/bad.jpg").write_bytes(b"\xff\xd8\xff\0")
    said = run("simulate", "in", "-o", "out/", "--motion", "pan", status=1).stderr
    assert "bad.jpg" in said and "1 of 4 inputs failed" in said
    written = sorted(path.as_posix() for path in Path("out").rglob("*.h5"))
    assert written == ["out/a.h5", "out/cats/b.v2.h5", "out/cats/c.h5"]
    run("simulate", "in/cats/c.png", "-o", "c.h5", "--motion", "pan", "--threads", "1")
    assert read("c.h5") == read("out/cats/c.h5") != read("out/a.h5")


def test_packed_frames_keep_their_band_names(run):
    np.save("in.npy", clip(3))
    run(*"pack in.npy --fps 9 --band-names uv:365,nir:850,swir -o frames.h5".split())
    run(*"simulate frames.h5 --bands swir,uv -o seq.h5".split())
    with evtools.open("seq.h5") as recording:
        found = [(band.channel, band.name, band.wavelength_nm) for band in recording.bands]
    assert found == [(0, "uv", 365), (2, "swir", None)]


def test_no_photograph_is_passed_over_for_its_format(run):
    save_picture("in/a.gif")
    Path("in/b.heic").write_bytes(b"\0\0\0\x18ftypheic")
    Path("labels").mkdir()
    Path("labels/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    said = run(*"simulate in -o out/ --motion pan --labels labels".split(), status=1).stderr
    assert "b.heic: is a HEIC" in said and "1 of 2 inputs failed" in said
    with evtools.open("out/a.h5") as recording:
        assert len(recording.boxes()) == 3


def test_a_folder_of_cubes_is_an_image_set(run):
    Path("in").mkdir()
    np.save("in/cube.npy", clip(5)[0])
    run(*"simulate in -o out/ --motion saccade --bands each".split())
    assert set(read("out/cube.h5").band) == set(range(5))


def test_a_folder_stands_for_its_clips(run):
    for number, frame in enumerate(clip()):
        save_picture(f"in/take.1/{number}.png", frame[..., 0])
    np.save("in/stack.npy", clip())
    Path("in/notes.doc").touch()
    with pytest.warns(evtools.Note, match="passed over notes.doc"):
        evtools.simulate("in", "out/", evtools.Sensor.ideal(), fps=10)
    assert read("out/take.1.h5") == read("out/stack.h5")
    run("simulate", "in/take.1", "-o", "one/", "--fps", "10")
    assert os.listdir("one") == ["take.1.h5"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("a.png -o o.h5", 1, "a.png: has one picture, and events need motion. Give --motion"),
        ("in.npy -o o.h5 --fps 9 --motion pan", 1, "in.npy: has several frames"),
        ("in.npy -o o.h5", 1, "--fps"),
        ("photos -o o/", 1, "If they are separate photographs, give --motion"),
        ("in.raw -o o.h5", 1, "holds no frames"),
        ("in.npy -o o.h5 --fps 9 --bands ir", 1, "from: 0 (red), 1 (green), 2 (blue)"),
        ("in.npy -o o.h5 --fps 9 --band-names a,b", 1, "2 names, and its frames have 3"),
        ("in.npy -o o.h5 --fps 1e-8", 1, "in.npy: the 100000000s after the frame at 0s"),
        ("in.npy -o o.raw", 2, "ends in .h5"),
        ("in.npy a.png -o o.h5", 2, "-o out/"),
        (". -o o.h5 --motion pan", 2, "-o out/"),
        ("a.png -o o.h5 --amplitude 3", 2, "need --motion"),
        ("a.png in.npy -o o/ --upsample 0", 2, "--upsample"),
        ("in.npy in.raw -o o/", 1, "would both be written to"),
    ],
)
def test_mistakes_are_named(run, raw, line, status, words):
    for name in "a.png", "photos/a.png", "photos/b.png":
        save_picture(name)
    np.save("in.npy", clip(3))
    assert words in " ".join(run("simulate", *line.split(), status=status).stderr.split())
    assert not list(Path().glob("o*"))


@needs_samples
@pytest.mark.parametrize(
    ("name", "least"), [("aedat4/davis346_street.aedat4", 0.88), ("text/slider_depth", 0.78)]
)
@pytest.mark.filterwarnings("ignore::evtools.core.errors.Note")
def test_counts_correlate_with_a_real_davis(tmp_path, name, least):
    evtools.simulate(RECORDINGS / name, tmp_path / "a.h5")
    made, real = read(tmp_path / "a.h5"), read(RECORDINGS / name)
    real = real[(made.t[0] <= real.t) & (real.t <= made.t[-1])]
    sides = [np.arange(side + 1) for side in made.extent()]
    counts = [np.histogram2d(each.x, each.y, sides)[0].ravel() for each in (made, real)]
    assert np.corrcoef(counts)[0, 1] > least


@needs_samples
@pytest.mark.parametrize(
    ("name", "cuts"), [("bikes.mp4", [30, 76, 137, 187, 242]), ("carphone_pristine.mp4", [])]
)
def test_real_cuts(name, cuts):
    camera = evtools.Simulator(evtools.Sensor.ideal(threshold=9), upsample="off")
    with evtools.open(MEDIA / name) as video:
        list(camera.stream(video.frames()))
    assert camera.cuts_us == [40_000 * number for number in cuts]
