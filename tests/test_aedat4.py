import aedat
import numpy as np
import pytest

import evtools
from evtools import InputError, Note
from tests.builders.aedat4 import events_packet, frame_packet, write_aedat4_packets, write_davis
from tests.builders.common import random_events

GREY = np.arange(48 * 64, dtype=np.uint8).reshape(48, 64)


def only_frame(path, packet, camera="a"):
    (frame,) = evtools.open(
        write_aedat4_packets(path, {0: ("FRME", camera)}, [(0, packet)])
    ).frames()
    return frame


@pytest.mark.parametrize("compression", [0, 1, 3])
def test_every_stream(tmp_path, compression):
    events = write_davis(tmp_path / "a", compression)
    recording = evtools.open(tmp_path / "a")
    assert recording.read() == events
    frames = [(f.t, f.exposure_us, f.pixels.shape, f.pixels.max()) for f in recording.frames()]
    assert frames == [(100_000 * n, 500, (48, 64, 1), 40 * n) for n in (1, 2, 3)]
    imu = recording.imu()
    assert imu.t.tolist() == [5_000, 6_000]
    readings = np.column_stack(
        [imu.temperature, imu.accelerometer, imu.gyroscope, imu.magnetometer]
    )
    assert readings.tolist() == [list(range(10)), list(range(1, 11))]
    assert recording.triggers().t.tolist() == [70_000, 90_000, 170_000]
    assert recording.triggers().count_by_kind() == {"rising": 2, "falling": 1}


def test_colour_is_rgb_as_in_the_aedat_library(tmp_path):
    bgr = np.dstack([GREY, GREY // 2, GREY // 3])
    path = tmp_path / "a.aedat4"
    frame = only_frame(path, frame_packet(1, bgr, code=16))
    assert np.array_equal(frame.pixels, bgr[..., ::-1])
    assert np.array_equal(frame.pixels, next(aedat.Decoder(path))["frame"]["pixels"])


def test_16_bit_frames(tmp_path):
    deep = GREY.astype(np.uint16) * 257
    assert np.array_equal(only_frame(tmp_path / "a", frame_packet(1, deep, 2)).pixels[..., 0], deep)


def test_a_region_of_interest_goes_to_its_place(tmp_path):
    expected = np.zeros_like(GREY)
    expected[3:13, 7:27] = GREY[:10, :20]
    frame = only_frame(tmp_path / "a", frame_packet(1, GREY[:10, :20], offset=(7, 3)))
    assert np.array_equal(frame.pixels[..., 0], expected)


@pytest.mark.parametrize(
    ("camera", "fields", "t"),
    [
        ("DAVIS", {"exposure": (950, 1050)}, 950),
        ("DAVIS", {"exposure": (950, 1050), "exposure_field": 100}, 1000),
        ("DAVIS", {}, 1000),
        ("", {"exposure": (950, 1050)}, 1000),
    ],
)
def test_frame_time(tmp_path, camera, fields, t):
    assert only_frame(tmp_path / "a", frame_packet(1000, GREY, **fields), camera).t == t


def test_stereo_is_two_devices_with_their_own_frames(tmp_path):
    left, right = random_events(1), random_events(2)
    streams = {0: ("FRME", "right"), 1: ("EVTS", "left"), 3: ("EVTS", "right"), 4: ("POSE", "left")}
    packets = [(3, events_packet(right)), (4, b"?"), (0, frame_packet(9, GREY))]
    path = write_aedat4_packets(tmp_path / "a", streams, [*packets, (1, events_packet(left))])
    with pytest.warns(Note, match=r"not copied.*stream 4 \(POSE\)"):
        evtools.pack(path, tmp_path / "a.h5")
    for file in path, tmp_path / "a.h5":
        for device, events, frame_times in (0, left, []), (1, right, [9]):
            recording = evtools.open(file, device=device)
            assert recording.read() == events
            assert recording.frame_times().tolist() == frame_times
    with pytest.raises(InputError, match=r"no device 2\. Choose from 0, 1"):
        evtools.open(path, device=2)


@pytest.mark.parametrize("compression", [1, 3])
def test_a_packet_that_claims_gigabytes_is_refused(tmp_path, compression):
    packets = [(0, b"\xff\xff\xff\xff" + bytes(99))]
    path = write_aedat4_packets(tmp_path / "a", {0: ("EVTS", "")}, packets, compression)
    with pytest.raises(InputError, match=r"damaged \(it claims 4,294,967,295 bytes"):
        evtools.open(path).read()
