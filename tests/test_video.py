import gzip
import json

import av
import numpy as np
import pytest

import evtools
from evtools import InputError, Note, SettingsError
from tests.builders.frames import noise, numbered, numbers_of, read_frames, same, write_video

N = 30
STEADY = list(range(0, N * 40_000, 40_000))
KINDS = {
    "h264.mp4": {"bf": "3", "g": "10"},
    "h264.mkv": {"bf": "3", "g": "10"},
    "h264.avi": {"bf": "3", "g": "10"},
    "h264.ts": {"bf": "3", "g": "10"},
    "h264.m2ts": {"bf": "3", "g": "10"},
    "interlaced.ts": {"flags": "+ildct+ilme", "crf": "15"},
    "h264.flv": {"bf": "0", "g": "10"},
    "hevc.mov": {"codec": "libx265", "crf": "10"},
    "vp8.webm": {"codec": "libvpx", "auto-alt-ref": "1"},
    "vp9.webm": {"codec": "libvpx-vp9", "cpu-used": "8"},
    "mpeg4.avi": {"codec": "mpeg4", "bf": "2", "qmax": "2"},
    "mpeg2.mpg": {"codec": "mpeg2video", "bf": "2", "qmax": "2"},
    "mpeg2.ts": {"codec": "mpeg2video", "bf": "2", "qmax": "2"},
    "mjpeg.avi": {"codec": "mjpeg", "stored": "yuvj420p"},
    "ffv1.nut": {"codec": "ffv1"},
    "wmv2.wmv": {"codec": "wmv2"},
    "raw.y4m": {"codec": "rawvideo"},
    "png.apng": {"codec": "apng", "stored": "rgb24"},
}


def build(folder, name, **options):
    return write_video(folder / name, numbered(N), **KINDS[name] | options)


def remux(source, target, stamp=lambda pts: pts, skipped=0):
    with av.open(str(source)) as given, av.open(str(target), "w") as output:
        stream = output.add_stream_from_template(given.streams.video[0])
        for packet in [each for each in given.demux(video=0) if each.size][skipped:]:
            packet.pts, packet.dts, packet.stream = stamp(packet.pts), stamp(packet.dts), stream
            output.mux(packet)
    return target


@pytest.mark.parametrize("name", KINDS)
def test_every_frame_in_order_at_its_time(tmp_path, name):
    path = build(tmp_path, name)
    times, frames = read_frames(path, threads=1)
    assert numbers_of(frames) == list(range(N))
    # Broadcast streams start their clock a little before the first frame.
    assert [t - times[0] * name.endswith(("ts", "mpg")) for t in times] == STEADY
    assert same(read_frames(path, threads=3)[1], frames)
    assert same(read_frames(path, start="130ms", end="400ms")[1], frames[4:10])


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h264.ts", "vp9.webm"])
def test_a_variable_rate_and_a_late_start(tmp_path, name, monkeypatch):
    ms = (5_000 + np.random.default_rng(1).integers(5, 90, N).cumsum()).tolist()
    path = build(tmp_path, name, ms=ms)
    assert read_frames(path)[0] == [1000 * t for t in ms]
    with evtools.open(path) as recording:
        monkeypatch.setattr("evtools.formats.frames.video.whole_frames", None)
        assert len(recording.frame_times()) == N


def test_frames_that_an_avi_dropped_leave_a_gap(tmp_path):
    ms = [0, 40, 80, 200, 240]
    path = write_video(tmp_path / "a.avi", numbered(5), "mjpeg", "yuvj420p", ms=ms)
    assert read_frames(path)[0] == [1000 * t for t in ms]


def test_gif_delays(tmp_path):
    from PIL import Image

    first, *rest = (Image.fromarray(frame[..., 0]) for frame in numbered(4))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=[50, 200, 30, 70])
    times, frames = read_frames(tmp_path / "a.gif")
    assert times == [0, 50_000, 250_000, 280_000]
    assert same(frames[..., 1], numbered(4)[..., 0])


def test_a_clip_that_was_trimmed_by_an_edit_list(tmp_path):
    whole = build(tmp_path, "h264.mp4")
    times, frames = read_frames(remux(whole, tmp_path / "b.mp4", lambda pts: pts - 4 * 512))
    assert numbers_of(frames) == list(range(4, N))
    assert times == STEADY[:-4]


@pytest.mark.parametrize("name", ["h264.ts", "mpeg2.ts"])
def test_a_stream_that_begins_between_key_frames(tmp_path, name):
    whole = build(tmp_path, name, g="10", sc_threshold="0" if "h264" in name else "1000000000")
    data = whole.read_bytes()
    with av.open(str(whole)) as container:
        start = next(p.pos for p in list(container.demux(video=0))[2:] if p.pos)
    (tmp_path / "late").write_bytes(data[: 188 * 3] + data[start:])
    with pytest.warns(Note, match="is damaged"):
        times, frames = read_frames(tmp_path / "late")
    all_times, all_frames = read_frames(whole)
    assert 10 <= len(times) < N and times == all_times[-len(times) :]
    assert same(frames, all_frames[-len(times) :])


def test_repeated_stamps_are_spread(tmp_path):
    steady = write_video(tmp_path / "a.mkv", numbered(8), "ffv1")
    coarse = remux(steady, tmp_path / "b.mkv", lambda pts: pts // 80 * 80)
    with pytest.warns(Note, match="4 of its frames have no time"):
        assert read_frames(coarse)[0] == STEADY[:8]


def test_a_clock_that_starts_again_needs_a_rate(tmp_path):
    data = build(
        tmp_path, "h264.ts", container={"mpegts_flags": "initial_discontinuity"}
    ).read_bytes()
    (tmp_path / "twice.ts").write_bytes(2 * data)
    with pytest.raises(InputError, match=r"must rise.*--fps"):
        read_frames(tmp_path / "twice.ts")
    assert numbers_of(read_frames(tmp_path / "twice.ts", fps=25)[1]) == 2 * list(range(N))


def test_a_bare_stream_has_no_clock(tmp_path):
    path = write_video(tmp_path / "a.h264", numbered(N))
    with pytest.raises(InputError, match="tells no times for its 30 frames"):
        read_frames(path)
    times, frames = read_frames(path, fps=25)
    assert times == STEADY and numbers_of(frames) == list(range(N))


def test_given_times_replace_the_containers(tmp_path, run):
    path = build(tmp_path, "h264.mp4")
    assert read_frames(path, fps=240)[0] == [round(n * 1e6 / 240) for n in range(N)]
    np.savetxt(listing := tmp_path / "t.txt", np.arange(N) ** 2 / 1000)
    assert read_frames(path, timestamps=listing)[0] == [1000 * n**2 for n in range(N)]
    assert json.loads(run("info", path, "--json", "--fps", "30000/1001").stdout)["n_frames"] == N
    listing.write_text("1.\n2\n")
    with pytest.raises(InputError, match=r"has 30 frames, but .* lists 2 times"):
        read_frames(path, timestamps=listing)
    for wrong in {"fps": 0}, {"fps": float("nan")}, {"fps": 1, "timestamps": listing}:
        with pytest.raises(SettingsError):
            evtools.open(path, **wrong)


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"),
    [(1, 0.2126, 0.0722), (2, 0.299, 0.114), (6, 0.299, 0.114), (9, 0.2627, 0.0593)],
)
def test_colour_follows_the_stated_range_and_matrix(tmp_path, bits, is_full, matrix, red, blue):
    colours = np.random.default_rng(0).uniform(0.05, 0.95, (6, 3))
    y = colours @ [red, 1 - red - blue, blue]
    u, v = (colours[:, 2] - y) / (2 - 2 * blue), (colours[:, 0] - y) / (2 - 2 * red)
    top, step = 2**bits - 1, 2 ** (bits - 8)
    luma = y * top if is_full else (16 + 219 * y) * step
    chroma = 128 * step + np.stack([u, v]) * (top if is_full else 224 * step)
    stored = "yuv420p" if bits == 8 else "yuv420p10le"
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=32, height=32, pix_fmt=stored)
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, 1 + is_full
        for values in np.rint([luma, *chroma]).T:
            frame = av.VideoFrame(32, 32, stored)
            for plane, value in zip(frame.planes, values, strict=True):
                np.frombuffer(plane, np.uint8 if bits == 8 else np.uint16)[:] = value
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    frames = read_frames(tmp_path / "a.mkv")[1]
    assert frames.dtype == (np.uint8 if bits == 8 else np.uint16)
    error = frames[:, 16, 16] / np.iinfo(frames.dtype).max - colours
    assert abs(error).max() < (3.1 if bits == 8 else 1.1) / 255


@pytest.mark.parametrize(
    ("stored", "bits"), [("gray", 8), ("gray10le", 10), ("gray12le", 12), ("gray16le", 16)]
)
def test_grey_keeps_every_level(tmp_path, stored, bits):
    given = noise(3, 47, 61, dtype=np.uint8 if bits == 8 else np.uint16) >> (-bits % 8)
    frames = read_frames(write_video(tmp_path / "a.mkv", given, "ffv1", stored, stored))[1]
    assert same(frames >> (-bits % 8), given[..., None])


def test_deep_colour_is_exact(tmp_path):
    given = noise(2, 20, 30, 3, dtype=np.uint16)
    path = write_video(tmp_path / "a.mkv", given, "ffv1", "gbrp16le", "rgb48le")
    assert same(read_frames(path)[1], given)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_phones_rotation(tmp_path, degrees, mirrored):
    given = noise(2, 16, 32, 3)
    path = write_video(
        tmp_path / "a.mov",
        given,
        "png",
        "rgb24",
        prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )
    turned = np.rot90(given, degrees // 90, (1, 2))
    assert same(read_frames(path)[1], turned[:, :, ::-1] if mirrored else turned)


@pytest.mark.parametrize(
    "name", ["h264.mp4", "h264.mkv", "h264.ts", "h264.avi", "mpeg4.avi", "mjpeg.avi", "raw.y4m"]
)
def test_a_cut_file_gives_its_whole_frames(tmp_path, name):
    path = build(tmp_path, name, container={"movflags": "faststart"} if "mp4" in name else {})
    whole = dict(zip(*read_frames(path), strict=True))
    data = path.read_bytes()
    for fraction in 0.71, 0.8, 0.89:
        path.write_bytes(data[: int(len(data) * fraction) | 1])
        with pytest.warns(Note, match="is cut short after"):
            times, frames = read_frames(path)
        assert 3 < len(times) < N
        assert all(same(frame, whole[t]) for t, frame in zip(times, frames, strict=True))
        with pytest.warns(Note, match="is cut short after"):
            times, frames = read_frames(path, fps=1)
        assert times == [number * 10**6 for number in numbers_of(frames)]


def test_a_cut_that_only_the_decoder_sees(tmp_path):
    path = build(tmp_path, "mpeg2.ts")
    path.write_bytes(path.read_bytes()[:-376])
    with pytest.warns(Note, match="cut short after 29 whole frames"):
        read_frames(path)


@pytest.mark.parametrize("name", ["h264.mp4", "mjpeg.avi"])
def test_frames_that_build_on_a_damaged_one_are_left_out(tmp_path, name):
    path = build(tmp_path, name)
    whole = dict(zip(*read_frames(path), strict=True))
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[11]
    data = bytearray(path.read_bytes())
    data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(data)
    results = []
    for threads in 1, 3:
        with pytest.warns(Note, match="damaged from its packet 11"):
            frames = list(evtools.open(path, threads=threads).frames())
        assert all(same(frame.pixels, whole[frame.t]) for frame in frames)
        results.append(numbers_of(frame.pixels for frame in frames))
    assert results == 2 * [[*range(11), *range(20 if "h264" in name else 12, N)]]


def test_files_with_nothing_to_show(tmp_path):
    path = build(tmp_path, "h264.mp4")
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="cut short before its index"):
        evtools.open(path)
    with av.open(str(tmp_path / "sound.mkv"), "w") as container:
        stream = container.add_stream("pcm_s16le", 8000, layout="mono")
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), layout="mono")
        sound.sample_rate = 8000
        container.mux(stream.encode(sound))
    with pytest.raises(InputError, match="has no video stream"):
        evtools.open(tmp_path / "sound.mkv")
    path.write_bytes(b"\0\0\0\x18ftypheic" + bytes(64))
    with pytest.raises(InputError, match="HEIC"):
        evtools.open(path)


def test_a_size_that_changes(tmp_path):
    parts = [numbered(5), numbered(5)[:, :32]]
    data = b"".join(write_video(tmp_path / "a.h264", part).read_bytes() for part in parts)
    (tmp_path / "b.h264").write_bytes(data)
    with pytest.raises(InputError, match=r"change from 64x48 .* to 64x32 .* at frame 5"):
        read_frames(tmp_path / "b.h264", fps=10)


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile h264.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.2,\nh264.ts\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.m3u8", "list.mp4"])
def test_a_playlist_is_not_followed(tmp_path, text, name):
    build(tmp_path, "h264.ts")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError):
        list(evtools.open(tmp_path / name).frames())


def test_through_a_pipe_and_gzip(tmp_path, run):
    data = build(tmp_path, "h264.mp4").read_bytes()
    expected = read_frames(tmp_path / "h264.mp4")
    (tmp_path / "a.mp4.gz").write_bytes(gzip.compress(data))
    run("pack", "-", "-o", "a.h5", input=data)
    for name in "a.mp4.gz", "a.h5":
        times, frames = read_frames(tmp_path / name)
        assert times == expected[0] and same(frames, expected[1])


def test_frames_are_yours_to_change(tmp_path):
    given = np.repeat(noise(1, 32, 64), 6, 0)
    path = write_video(tmp_path / "a.mkv", given, "libx265", "gray", "gray")
    expected = read_frames(path)[1]
    for frame, pixels in zip(evtools.open(path, threads=1).frames(), expected, strict=True):
        assert same(frame.pixels, pixels)
        frame.pixels[:] = 0


def test_a_title_that_is_not_utf8_is_no_obstacle(tmp_path):
    path = tmp_path / "clip.avi"
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "Zurich street"
        stream = container.add_stream("mpeg4", 10, width=32, height=32)
        container.mux(stream.encode(av.VideoFrame(32, 32, "yuv420p")) + stream.encode())
    path.write_bytes(path.read_bytes().replace(b"Zurich", "Zürich".encode("latin-1")))
    with evtools.open(path) as recording:
        assert len(list(recording.frames())) == 1
