import numpy as np
import pytest

import evtools
from evtools import Events, InputError, LimitError, Note
from tests.builders.aedat2 import (
    CHIPS,
    V2E,
    chip_line,
    davis_records,
    dvs128_records,
    dvs640_records,
    frame_records,
    imu_records,
    write_aedat2,
    write_records,
)
from tests.builders.common import random_events
from tests.builders.damage import check_damage

DAVIS240, SMALL = (240, 180), (128, 128)
NOISE = "# noise events are labeled as addressed external input events"
each_block = pytest.mark.parametrize("n_bytes", [8, 200, 2**19])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.aedat"


def test_addresses_worked_out_by_hand(path):
    write_records(path, [chip_line("DAVIS240C")], [(0x00C0_2800, 7), (0x2CCE_F000, 9)])
    assert evtools.open(path).read() == Events([7, 9], [237, 0], [176, 0], [1, -1])
    write_records(path, [chip_line("DVS128")], [(0x0304, 7), (0x7FFF, 9)])
    assert evtools.open(path).read() == Events([7, 9], [125, 0], [124, 0], [1, -1])


@each_block
@pytest.mark.parametrize("size", CHIPS)
def test_davis_chips(path, block_bytes, n_bytes, size):
    block_bytes(n_bytes)
    events = random_events(n=300, size=size)
    recording = evtools.open(write_aedat2(path, events, size))
    assert (recording.format, recording.size) == ("aedat2", size)
    assert recording.metadata == {"chip": CHIPS[size]}
    assert recording.read() == events


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("lines", [[], [chip_line("Tmpdiff128")]])
def test_dvs128_and_its_sync_input(path, version, lines):
    events = random_events(size=SMALL)
    records = dvs128_records(events)
    records[5:5] = [(0x8000, 1_500), (0x8001, 1_600)]
    recording = evtools.open(write_records(path, lines, records, version))
    assert (recording.size, recording.n_devices) == (SMALL, 1)
    assert recording.read() == events
    assert recording.triggers().t.tolist() == [1_500, 1_600]
    assert recording.triggers().count_by_kind() == {"pulse": 2}


@pytest.mark.parametrize("lines", [[], [chip_line("DVS128StereoPair")]])
def test_a_stereo_pair_is_two_devices(path, lines):
    left, right = random_events(1, size=SMALL), random_events(2, size=SMALL)
    records = dvs128_records(left) + [(a | 0x8000, t) for a, t in dvs128_records(right)]
    write_records(path, lines, sorted(records, key=lambda record: record[1]))
    assert [evtools.open(path, device=n).read() for n in (0, 1)] == [left, right]
    assert len(evtools.open(path).triggers()) == 0


@pytest.mark.parametrize("chip", ["CochleaAMS1c", "DAVIS240CStereoPair", "DVS128andCochleaAMS1b"])
def test_an_unknown_chip_is_named(path, chip):
    with pytest.raises(InputError, match=f"chip '{chip}', whose addresses"):
        evtools.open(write_records(path, [chip_line(chip)], [(1, 1)]))


@pytest.mark.parametrize("lines", [[], [V2E]])
def test_davis_addresses_with_no_chip_need_the_size(path, events, lines):
    write_records(path, lines, davis_records(events, (346, 260)))
    with pytest.raises(InputError, match="--size 346x260"):
        evtools.open(path)
    assert evtools.open(path, size=(346, 260)).read() == events
    with pytest.raises(InputError, match="outside the 240x180 sensor"):
        evtools.open(path, size=DAVIS240).read()


def test_dvs640_addresses(path):
    events = random_events(size=(640, 480))
    for lines in [V2E], [chip_line("DVS640")]:
        recording = evtools.open(write_records(path, lines, dvs640_records(events)))
        assert (recording.size, recording.read()) == ((640, 480), events)
    with pytest.raises(InputError, match="If it is from a DVS640, give --size"):
        evtools.open(write_records(path, [], dvs640_records(events)))
    assert evtools.open(path, size=(640, 480)).read() == events
    with pytest.raises(InputError, match="overwrite a bit of x"):
        evtools.open(write_records(path, [V2E, NOISE], dvs640_records(events)))


def test_v2es_noise_stays_events(path, events):
    records = [(a | (t % 3 == 0) << 10, t) for a, t in davis_records(events, DAVIS240)]
    recording = evtools.open(write_records(path, [V2E, NOISE], records), size=DAVIS240)
    assert recording.read() == events
    assert len(recording.triggers()) == 0
    assert "noise" in recording.reader.unread()[0]


def test_external_input(path):
    records = [(0x400 + code, 10 + code) for code in (0, 2, 3, 4)] + imu_records(20, range(7))
    recording = evtools.open(write_records(path, [chip_line("DAVIS240C")], records))
    assert len(recording.read()) == 0
    triggers = recording.triggers()
    assert (triggers.t.tolist(), triggers.kind.tolist()) == ([10, 12, 13, 14], [3, 2, 1, 3])


@each_block
@pytest.mark.parametrize(
    ("entries", "per_g", "per_degree"),
    [
        ({}, 4096, 32.8),
        ({"ImuAccelScale": "ImuAccelScaleG2", "ImuGyroScale": "DegPerSec500"}, 16384, 65.5),
        ({"ImuAccelScale": "ImuAccelScaleG2", "IMU.AccelScale": "ImuAccelScaleG16"}, 2048, 32.8),
    ],
)
def test_imu_samples_follow_the_headers_scales(
    path, block_bytes, n_bytes, entries, per_g, per_degree
):
    block_bytes(n_bytes)
    lines = [f'#  <entry key="{key}" value="{value}"/>' for key, value in entries.items()]
    counts = [4096, -2048, 1, -1700, 328, -32768, 32767]
    records = imu_records(1, counts)[3:] + imu_records(2, counts) + imu_records(3, counts)[:4]
    records += imu_records(4, counts) + imu_records(5, counts)[:6]
    imu = evtools.open(write_records(path, [chip_line("DAVIS240C"), *lines], records)).imu()
    assert imu.t.tolist() == [2, 4]
    assert imu.temperature.tolist() == [30, 30]
    assert np.allclose(imu.accelerometer, np.divide(counts[:3], per_g))
    assert np.allclose(imu.gyroscope, np.divide(counts[4:], per_degree))


def pictures(n, size):
    return np.random.default_rng(0).integers(-20, 900, (n, size[1], size[0]))


@each_block
@pytest.mark.parametrize("corner", [(0, 0), (1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("rolling", [False, True])
def test_frames(path, block_bytes, n_bytes, corner, rolling):
    block_bytes(n_bytes)
    size, levels = (8, 6), pictures(4, (8, 6))
    events = random_events(n=50, size=size, start=0, span=400)
    reads = [frame_records(levels[n], 100 * n, 5, rolling, corner) for n in range(4)]
    # A recording starts and ends inside a frame.
    records = reads[0][20:] + reads[1] + reads[2] + reads[3][:-1] + davis_records(events, size)
    write_records(path, [], sorted(records, key=lambda record: record[1]))
    recording = evtools.open(path, size=size)
    frames = list(recording.frames())
    assert [(f.t, f.exposure_us) for f in frames] == [
        (t + 14 * (not rolling), 5) for t in (100, 200)
    ]
    assert np.array_equal([f.pixels[..., 0] for f in frames], 64 * levels[1:3].clip(0))
    assert frames[0].pixels.dtype == np.uint16
    assert recording.read() == events


@pytest.mark.parametrize("lost", [slice(60, 66), slice(0, 6), slice(10, 96)])
def test_a_frame_that_lacks_pixels_is_left_out_and_said(path, lost):
    size, levels = (8, 6), pictures(5, (8, 6)).clip(0)
    reads = [frame_records(levels[n], 100 * n, 5) for n in range(5)]
    del reads[1][lost]
    write_records(path, [], [record for frame in reads for record in frame])
    with pytest.warns(Note, match="frames that lack pixels"):
        frames = list(evtools.open(path, size=size).frames())
    assert len(frames) >= 3
    assert all(np.array_equal(f.pixels[..., 0], 64 * levels[f.t // 100]) for f in frames)
    assert 1 not in [f.t // 100 for f in frames]


@each_block
def test_the_clock_unwraps_and_a_swapped_pair_adds_no_wrap(path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    t = [2**31 - 1, 2**31 + 1, 2**32 - 9, 2**32 + 1, 2**32 - 2, 2**32 + 5, 2**33 - 10**5, 2**33 + 4]
    events = Events(t, range(8), range(8), [1] * 8)
    records = davis_records(events, DAVIS240)
    records.insert(6, (0x403, 2**32 + 7))
    recording = evtools.open(write_records(path, [chip_line("DAVIS240C")], records))
    assert recording.read() == events[np.argsort(t)]
    assert recording.triggers().t.tolist() == [2**32 + 7]


@pytest.mark.parametrize("lines", [[], ["#End Of ASCII Header"]])
@pytest.mark.parametrize("x", [3, 70])
def test_a_first_record_that_looks_like_a_header_line(path, lines, x):
    events = Events([0x0A0A0A0A] * 2, [x, 5], [39, 5], [1, 1])
    records = davis_records(events, DAVIS240)
    assert records[0][0] >> 24 == ord("#")
    assert (
        evtools.open(write_records(path, [chip_line("DAVIS240C"), *lines], records)).read()
        == events
    )


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_long_header_with_and_without_events(path, events, line_end):
    lines = [chip_line("Davis346red"), "#Start of Preferences", *["#\t<entry ü/>"] * 30_000]
    recording = evtools.open(write_records(path, lines, [], line_end=line_end))
    assert (recording.size, len(recording.read())) == ((346, 260), 0)
    records = davis_records(events, (346, 260))
    with pytest.raises(InputError, match="header is damaged"):
        evtools.open(write_records(path, lines, records, line_end=line_end))
    write_records(path, [*lines, "#End of Preferences"], records, line_end=line_end)
    assert evtools.open(path).read() == events


def test_an_endless_header(path, monkeypatch):
    monkeypatch.setattr("evtools.formats.aedat_header.MAX_HEADER_BYTES", 2**16)
    with pytest.raises(LimitError, match="header is longer"):
        evtools.open(write_records(path, ["# line"] * 20_000, []))


def test_cut_files(path, events):
    whole = write_aedat2(path, events).read_bytes()
    path.write_bytes(whole[:-3])
    with pytest.warns(Note, match="cut short inside a record"):
        assert evtools.open(path).read() == events[:-1]
    path.write_bytes(whole[:45])
    with pytest.warns(Note, match="cut short inside its header"):
        recording = evtools.open(path)
        assert (len(recording.read()), recording.stated_size) == (0, None)


def test_damage(path):
    size = (8, 6)
    records = davis_records(random_events(n=100, size=size, start=0, span=400), size)
    for n, levels in enumerate(pictures(3, size)):
        records += [*frame_records(levels, 100 * n, 5), *imu_records(n, range(7)), (0x403, n)]
    check_damage(write_records(path, [], sorted(records, key=lambda r: r[1])), size=size)
    check_damage(write_aedat2(path, random_events(n=100)))
