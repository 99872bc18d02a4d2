import gzip
import io
import struct
import subprocess
import sys
import tracemalloc
import warnings

import aedat
import lz4.frame
import numpy as np
import pytest

import evtools
from evtools import Events, InputError, Note
from evtools.formats.aedat4 import writer
from evtools.formats.aedat4.container import SLACK_BYTES, Run
from evtools.formats.aedat4.kernels import inflate_lz4, whole_events
from tests.builders.aedat4 import (
    events_packet,
    frame_packet,
    samples_packet,
    write_aedat4,
    write_aedat4_packets,
    write_davis,
)
from tests.builders.common import random_events

GREY = np.arange(48 * 64, dtype=np.uint8).reshape(48, 64)


each_compression = pytest.mark.parametrize("compression", [0, 1, 3])


@pytest.fixture(params=["library", "kernel"])
def decoder(request, monkeypatch):
    threshold = 0 if request.param == "kernel" else 2**60
    monkeypatch.setattr("evtools.formats.aedat4.reader._KERNEL_BYTES_BESIDE_NUMBA", threshold)


@pytest.fixture(params=["file", "pipe", "gzip"])
def read(request, tmp_path, monkeypatch):
    """Gives the events of some bytes, and the note on them."""
    monkeypatch.setattr("evtools.formats.aedat4.container._STEP_BYTES", 50)
    monkeypatch.setattr("evtools.formats.aedat4.container._SEARCH_BYTES", 300)

    def read(data):
        path = tmp_path / "read"
        path.write_bytes(gzip.compress(data, 1) if request.param == "gzip" else data)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        with warnings.catch_warnings(record=True, action="always") as notes:
            recording = evtools.open("-" if request.param == "pipe" else path)
            events = recording.read()
        recording.close()
        return events, " ".join(str(note.message) for note in notes if note.category is Note)

    return read


def packet_positions(data):
    position = 18 + int.from_bytes(data[14:18], "little")
    while 0 < position < len(data):
        yield position
        position += 8 + struct.unpack_from("<i", data, position + 4)[0]


def run_of(*payloads):
    edges = np.cumsum([0, *map(len, payloads)])
    data = np.frombuffer(bytearray(b"".join(payloads) + bytes(SLACK_BYTES)), np.uint8)
    return Run(0, data, edges[:-1], edges[:-1], edges[1:])


def only_frame(path, packet, camera="a"):
    (frame,) = evtools.open(
        write_aedat4_packets(path, {0: ("FRME", camera)}, [(0, packet)])
    ).frames()
    return frame


@each_compression
def test_every_stream(tmp_path, decoder, compression):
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


@each_compression
def test_a_whole_file_has_no_note(tmp_path, read, decoder, block_bytes, compression):
    block_bytes(5_000)
    events = write_davis(tmp_path / "a", compression)
    assert read((tmp_path / "a").read_bytes()) == (events, "")


@pytest.mark.parametrize("compression", [1, 3])
def test_a_packet_that_claims_gigabytes_is_left_out(tmp_path, events, decoder, compression):
    packets = [(0, b"\xff\xff\xff\xff" + bytes(99)), (0, events_packet(events))]
    path = write_aedat4_packets(tmp_path / "a", {0: ("EVTS", "")}, packets, compression)
    with pytest.warns(Note, match="damaged packet at byte 27"):
        assert evtools.open(path).read() == events


@each_compression
@pytest.mark.parametrize(
    ("offset", "junk"),
    [(0, b"\x63"), (4, b"\xff" * 4), (4, bytes(4)), (8, b"?"), (0, bytes(100)), (12, b"\xff" * 40)],
)
def test_a_damaged_packet_is_left_out_and_the_rest_is_read(
    tmp_path, events, read, compression, offset, junk
):
    data = bytearray(write_aedat4(tmp_path / "a", events, compression=compression).read_bytes())
    position = list(packet_positions(data))[2]
    data[position + offset : position + offset + len(junk)] = junk
    found, note = read(data)
    assert found == Events.concatenate([events[:600], events[900:]])
    assert f"at byte {position:,}" in note


@pytest.mark.parametrize("compression", [1, 3])
@pytest.mark.parametrize("surplus", [5, 3_000, 2**29])
def test_a_length_that_is_too_long_swallows_nothing(tmp_path, events, read, compression, surplus):
    data = bytearray(write_aedat4(tmp_path / "a", events, compression=compression).read_bytes())
    position, following = list(packet_positions(data))[2:4]
    struct.pack_into("<i", data, position + 4, following - position - 8 + surplus)
    found, note = read(data)
    assert found == events
    assert f"at byte {position:,} that is shorter than it states" in note


@each_compression
@pytest.mark.parametrize("n_zeros", [0, 5_000])
def test_a_cut_packet_gives_its_whole_events(tmp_path, events, read, compression, n_zeros):
    data = write_aedat4(tmp_path / "a", events, compression=compression).read_bytes()
    start, stop = list(packet_positions(data))[2:4]
    counts = []
    for cut in start + 3, start + 20, (start + stop) // 2, stop - 40:
        found, note = read(data[:cut] + bytes(n_zeros))
        assert found == events[: len(found)]
        assert ("as after a crash" if n_zeros else f"is cut short after byte {cut:,}") in note
        counts.append(len(found))
    assert counts[:2] == [600, 600]
    # Zstandard gives nothing of a block before it has all of it.
    assert compression == 3 or 730 < counts[2] < 770 < 890 < counts[3] < 900


@each_compression
def test_zeros_after_the_last_packet(tmp_path, events, read, compression):
    data = write_aedat4(tmp_path / "a", events, compression=compression).read_bytes()
    found, note = read(data + bytes(5_000))
    assert found == events
    assert f"ends in 5,000 zero bytes, as after a crash, from byte {len(data):,} on" in note


def test_a_closed_file_that_is_cut_between_packets_or_in_its_table(tmp_path, raw, events, read):
    evtools.convert(raw, tmp_path / "a.aedat4")
    data = (tmp_path / "a.aedat4").read_bytes()
    table = list(packet_positions(data))[1]
    assert read(data) == read(data[: table + 1]) == (events, "")
    assert "is cut short" in read(data[: next(packet_positions(data))])[1]
    found, note = read(data[: table - 50])
    assert found == events[: len(found)] and len(found) > 1_990 and "is cut short" in note


@pytest.mark.parametrize("identifier", ["IMUS", "TRIG"])
def test_a_sample_never_comes_from_a_neighbouring_packet(tmp_path, identifier):
    packets = [bytearray(samples_packet(identifier, [(t, 1)])) for t in (10, 20, 30)]
    root = 4 + struct.unpack_from("<I", packets[0], 4)[0]
    pointer = root + 4 + struct.unpack_from("<I", packets[0], root + 4)[0] + 4
    distance = struct.unpack_from("<I", packets[0], pointer)[0]
    struct.pack_into("<I", packets[0], pointer, distance + len(packets[0]))
    path = write_aedat4_packets(tmp_path / "a", {0: (identifier, "")}, [(0, p) for p in packets])
    recording = evtools.open(path)
    with pytest.warns(Note, match="damaged packet"):
        samples = recording.imu() if identifier == "IMUS" else recording.triggers()
    assert samples.t.tolist() == [20, 30]


@pytest.mark.parametrize("compression", [1, 3])
def test_packets_that_inflate_far_take_little_memory(tmp_path, compression):
    black = np.zeros((1_000, 1_000), np.uint8)
    packets = [(0, frame_packet(1, black))] * 150 + [(0, frame_packet(2, np.tile(black, (3, 3))))]
    path = write_aedat4_packets(tmp_path / "a", {0: ("FRME", "")}, packets, compression, size=None)
    recording = evtools.open(path, threads=2)
    tracemalloc.start()
    shapes = [frame.pixels.shape for frame in recording.frames()]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shapes == [(1_000, 1_000, 1)] * 150 + [(3_000, 3_000, 1)]
    assert peak < 60e6


@pytest.mark.parametrize("seed", range(40))
def test_the_kernel_inflates_as_the_library_does(seed):
    random = np.random.default_rng(seed)
    pieces = [random.bytes(random.choice([1, 3, 7, 12, 40, 700])) for _ in range(12)]
    picks = random.integers(12, size=random.choice([1, 30, 1_500]))
    content = b"".join(pieces[n] * random.choice([1, 1, 9]) + random.bytes(n % 4) for n in picks)
    content += random.bytes(70_000 * (seed % 4 == 0))
    has_extras = seed % 5 == 0
    frame = lz4.frame.compress(
        content,
        compression_level=seed % 3 * 4,
        block_linked=seed % 2,
        store_size=has_extras,
        block_checksum=has_extras,
    )
    damaged = bytearray(frame)
    damaged[random.integers(len(frame))] ^= 1 << random.integers(8)
    assert inflate_lz4(run_of(frame), len(content)) == (content, not has_extras)
    assert not inflate_lz4(run_of(frame), len(content) - 1)[1]
    found, is_sound = inflate_lz4(run_of(frame[: random.integers(len(frame))]), len(content))
    assert content.startswith(found) and not is_sound
    found, is_sound = inflate_lz4(run_of(damaged), 2 * len(content))
    assert not is_sound or found == lz4.frame.decompress(damaged)


def test_the_kernel_takes_ordinary_packets_and_no_others(events):
    events.t[1000] -= 5_000
    contents = [events_packet(events[first : first + 500]) for first in range(0, 2_000, 500)]
    payloads = [lz4.frame.compress(content, store_size=False) for content in contents]
    assert whole_events(run_of(*payloads), 40_000) == (events, False, events.extent())
    assert whole_events(run_of(*payloads[:2]), 40_000) == (
        events[:1000],
        True,
        events[:1000].extent(),
    )
    assert whole_events(run_of(*payloads), 31_999) is None
    for position in range(32):
        changed = bytearray(contents[0])
        changed[position] ^= 16
        assert whole_events(run_of(lz4.frame.compress(changed, store_size=False)), 40_000) is None


@each_compression
def test_damage_gives_one_outcome_by_either_decoder(tmp_path, monkeypatch, compression):
    write_davis(tmp_path / "a", compression)
    sound = np.fromfile(tmp_path / "a", np.uint8)
    positions = list(packet_positions(sound.tobytes()))
    random = np.random.default_rng(compression)
    for trial in range(60):
        data = sound.copy()
        data[random.choice(positions, 2) + random.integers(60, size=2)] = random.integers(256)
        data[: len(data) if trial % 4 else random.integers(len(data))].tofile(tmp_path / "b")
        outcomes = []
        for threshold in 0, 2**60:
            monkeypatch.setattr(
                "evtools.formats.aedat4.reader._KERNEL_BYTES_BESIDE_NUMBA", threshold
            )
            with warnings.catch_warnings(record=True, action="always") as notes:
                try:
                    packets = [packet for _, packet in evtools.open(tmp_path / "b").packets()]
                except evtools.EvtoolsError as error:
                    packets = [str(error)]
            found = [each.t if isinstance(each, evtools.Frame) else each for each in packets]
            outcomes.append((found, [str(note.message) for note in notes if note.category is Note]))
        assert outcomes[0] == outcomes[1]


def test_a_small_file_loads_no_numba(davis, tmp_path):
    script = (
        "import sys, evtools; evtools.convert(*sys.argv[1:]); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, davis, tmp_path / "b.aedat4"], check=True)


@pytest.mark.parametrize("error", [-500, 10**6])
def test_a_wrong_position_of_the_table_loses_nothing(
    tmp_path, monkeypatch, raw, events, read, error
):
    monkeypatch.setitem(writer._PACKET_ROWS, Events, 10)
    evtools.convert(raw, tmp_path / "a.aedat4")
    data = (tmp_path / "a.aedat4").read_bytes()
    table = list(packet_positions(data))[200]
    wrong = struct.pack("<q", table + error)
    found, note = read(data.replace(struct.pack("<q", table), wrong, 1))
    assert found == events and "damaged bytes" in note
