import struct

import numpy as np
import pytest

import evtools
from evtools import Events, InputError, Note
from tests.builders.aedat3 import (
    event_packets,
    frame,
    imu,
    packet,
    polarity,
    sized_source,
    special,
    write_aedat3,
    write_packets,
)
from tests.builders.common import SIZE, random_events
from tests.builders.damage import check_damage

each_block = pytest.mark.parametrize("n_bytes", [7, 100, 2**19])
PIXELS = np.arange(45).reshape(3, 5, 3) * 1_000


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.aedat"


def test_a_packet_worked_out_by_hand(path):
    stored = bytes.fromhex("0100 0100 08000000 04000000 01000000" + " 01000000" * 3)
    recording = evtools.open(write_packets(path, [stored, bytes.fromhex("1f000a00 09000000")]))
    assert (recording.format, recording.size) == ("aedat3", (128, 128))
    assert recording.read() == Events([2**31 + 9], [5], [7], [1])


@each_block
@pytest.mark.parametrize(("length", "spare"), [(1, 0), (40, 3), (1_000, 50)])
def test_events_whatever_the_packets_and_blocks(path, block_bytes, n_bytes, length, spare):
    block_bytes(n_bytes)
    events = random_events(n=200, start=2**31 - 200_000)
    write_packets(path, event_packets(events, length=length, spare=spare))
    assert evtools.open(path).read() == events


@pytest.mark.parametrize(
    ("name", "size"),
    [("DAVIS346B", (346, 260)), ("DAVIS240C", (240, 180)), (sized_source(SIZE), SIZE), ("X", None)],
)
def test_the_source_gives_the_size(path, name, size):
    recording = evtools.open(write_packets(path, [], [name]))
    assert (recording.stated_size, len(recording.read())) == (size, 0)


def test_invalid_events_are_dropped_and_zeros_are_said(path):
    records = [polarity(t, t, t, 1, valid=t != 2) for t in (1, 2, 3)]
    expected = Events([1, 3], [1, 3], [1, 3], [1, 1])
    assert evtools.open(write_packets(path, [packet(1, records)])).read() == expected
    with pytest.warns(Note, match="zero bytes in place of 2 events"):
        write_packets(path, [packet(1, [*records, bytes(8), bytes(8)])])
        assert evtools.open(path).read() == expected


def test_sources_are_devices(path):
    first, second = random_events(1), random_events(2)
    pairs = zip(event_packets(first, 1), event_packets(second, 2), strict=True)
    packets = [each for pair in pairs for each in pair]
    write_packets(path, packets, ["DVS128", "DAVIS240C"])
    recordings = [evtools.open(path, device=n) for n in (0, 1)]
    assert [(r.size, r.read()) for r in recordings] == [((128, 128), first), ((240, 180), second)]
    with pytest.warns(Note, match="2,000 records from sources that its header does not name"):
        assert evtools.open(write_packets(path, packets)).read() == first
    assert evtools.open(write_packets(path, event_packets(second, 5))).read() == second


@each_block
def test_triggers(path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    kinds = [0, 2, 3, 4, 5, 6, 11, 12, 13, 14, 15, 16, 17, 100]
    packets = [
        packet(0, [special(kind, kind) for kind in kinds] + [special(99, 2, valid=False)]),
        packet(1, [polarity(200, 1, 1, 1), polarity(300, 1, 1, 1)]),
        packet(0, [special(2**31 - 1, 1)]),
        packet(1, [polarity(400, 1, 1, 1)]),
    ]
    triggers = evtools.open(write_packets(path, packets)).triggers()
    assert triggers.t.tolist() == [2, 3, 4, 6, 11, 12, 13, 14, 15, 16, 17, 300]
    assert triggers.kind.tolist() == [1, 2, 3, 1, 3, 4, 5, 6, 7, 8, 9, 0]
    assert triggers.channel.tolist() == [0, 0, 0, 1, 2] + [0] * 7


@each_block
def test_imu(path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    six = packet(3, [imu(5, range(1, 8)), imu(6, range(7), valid=False)])
    found = evtools.open(write_packets(path, [six, packet(4, [imu(7, range(10))], 1, 1)])).imu()
    assert found.t.tolist() == [5, 2**31 + 7]
    assert found.accelerometer.tolist() == [[1, 2, 3], [0, 1, 2]]
    assert found.gyroscope.tolist() == [[4, 5, 6], [3, 4, 5]]
    assert found.temperature.tolist() == [7, 6]
    assert found.magnetometer.tolist() == [[0, 0, 0], [7, 8, 9]]


@each_block
def test_frames(path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    gray, wrap = PIXELS[:1, :3, :1], 2**31
    packets = [
        packet(2, [frame(PIXELS, [1, 90, 10, 50], valid=v) for v in (True, False)], time_at=8),
        packet(2, [frame(gray, [wrap - 9, wrap + 9, wrap - 5, wrap + 2], (1, 2))], 1, 1, time_at=8),
        packet(1, [polarity(3, 1, 2, 1)]),
    ]
    recording = evtools.open(write_packets(path, packets, [sized_source((5, 3))]))
    whole, region = recording.frames()
    assert [(f.t, f.exposure_us) for f in (whole, region)] == [(10, 40), (wrap - 5, 7)]
    assert np.array_equal(whole.pixels, PIXELS)
    assert region.pixels[..., 0].tolist() == [[0] * 5, [0] * 5, [0, 0, 3_000, 6_000, 0]]
    assert recording.read() == Events([3], [1], [2], [1])


def test_version_3_0_counts_from_the_bottom(path):
    packets = [packet(1, [polarity(3, 1, 0, 1)]), packet(2, [frame(PIXELS, [1] * 4)])]
    write_packets(path, packets, ["Unknown"], version="3.0")
    with pytest.raises(InputError, match="--size"):
        evtools.open(path).read()
    recording = evtools.open(path, size=(5, 3))
    assert recording.read() == Events([3], [1], [2], [1])
    assert np.array_equal(next(recording.frames()).pixels, PIXELS[::-1])


def test_other_packets_are_passed_and_listed(path, events):
    packets = event_packets(events)
    packets.insert(3, packet(12, [struct.pack("<IIH", 1, 5, 7)] * 3, source=8))
    recording = evtools.open(write_packets(path, packets))
    assert (recording.read(), recording.reader.unread()) == (events, ["packets of type 12"])


def test_compression_is_refused(path):
    with pytest.raises(InputError, match="compressed as 'SerializedTS,PNGFrames'"):
        evtools.open(write_packets(path, [], encoding="SerializedTS,PNGFrames"))


@pytest.mark.parametrize(("place", "value"), [(1, 0x80), (4, 9), (7, 1), (8, 7), (23, 1), (27, 1)])
def test_a_damaged_packet_header_names_the_sound_part(path, events, place, value):
    packets = list(map(bytearray, event_packets(events)))
    packets[2][place] = value
    write_packets(path, packets)
    with pytest.raises(InputError, match="is damaged") as failure:
        evtools.open(path).read()
    n_bytes = int(str(failure.value).split("first ")[-1].split()[0].replace(",", ""))
    path.write_bytes(path.read_bytes()[:n_bytes])
    assert evtools.open(path).read() == events[:300]


@each_block
def test_cut_files_give_their_whole_events(path, block_bytes, n_bytes):
    block_bytes(n_bytes)
    events = random_events(n=160)
    whole = write_aedat3(path, events).read_bytes()
    for n_cut, n_events in (1, 159), (8, 159), (80, 150), (90, 150), (109, 149):
        path.write_bytes(whole[:-n_cut])
        with pytest.warns(Note, match="cut short"):
            assert evtools.open(path).read() == events[:n_events]
    path.write_bytes(whole + bytes(600))
    with pytest.warns(Note, match="ends in zero bytes"):
        assert evtools.open(path).read() == events
    path.write_bytes(whole[:40])
    with pytest.raises(InputError, match="header is damaged or cut short"):
        evtools.open(path)


def test_damage(path):
    others = [packet(0, [special(1, 2)]), packet(2, [frame(PIXELS, [1] * 4)])]
    others.append(packet(3, [imu(5, range(7))]))
    check_damage(write_packets(path, others + event_packets(random_events(n=60), length=9)), 300)
