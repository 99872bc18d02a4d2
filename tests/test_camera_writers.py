import datetime
import io
from pathlib import Path

import aedat
import dv_processing as dv
import evt3
import faery
import lz4.frame
import numpy as np
import pytest

import evtools
from evtools import Events, Frame, Imu, InputError, Note, Triggers
from evtools.core.track import Track
from evtools.formats.aedat4 import lz4_encoder
from evtools.formats.targets import TARGETS
from tests import reference
from tests.builders.common import SIZE, random_events

RAW = ["evt2", "evt3"]
GREY = np.arange(48 * 64, dtype=np.uint8).reshape(48, 64, 1)


def track(*packets, size=SIZE, **fields):
    return Track(lambda: ((None, each) for each in packets), lambda: size, Path("in.h5"), **fields)


def write(folder, name, *tracks):
    path = folder / f"out{TARGETS[name].suffixes[0]}"
    with path.open("wb") as file:
        TARGETS[name].load()(file, tracks)
    return path


def triggers(*rows):
    t, kind, channel = np.array(rows).T
    return Triggers(t, kind.astype(np.uint8), channel.astype(np.uint8))


def from_records(parts, names=("t", "x", "y", "on")):
    return Events(*(np.concatenate(parts)[name] for name in names))


def by_faery(path):
    return from_records(list(faery.events_stream_from_file(path)))


def words_of(path, dtype):
    return np.frombuffer(path.read_bytes().partition(b"% end\n")[2], dtype)


def rows_of_events(seed, width=SIZE[0]):
    """Runs along rows, as a sensor reads them out, with repeats and steps back among them."""
    random = np.random.default_rng(seed)
    parts, t = [], 0
    for _ in range(300):
        x = np.flatnonzero(random.random(width) < random.choice([0.05, 0.3, 1]))
        x = np.r_[x, random.integers(width, size=random.integers(3))]
        t += random.choice([0, 0, 1, 70, 5_000])
        same = np.ones(len(x), int)
        parts.append(Events(t * same, x, random.integers(2) * same, random.integers(2) * same))
    return Events.concatenate(parts)


@pytest.fixture
def small_batches(monkeypatch):
    for module in "raw_writer", "dat_writer":
        monkeypatch.setattr(f"evtools.formats.prophesee.{module}.BATCH_EVENTS", 50)


@pytest.mark.parametrize("name", [*RAW, "dat", "aedat4"])
def test_others_read_the_same_bytes_whatever_the_chunks_and_threads(tmp_path, small_batches, name):
    events = rows_of_events(0)
    chunks = [events[first : first + 77] for first in range(0, len(events), 77)]
    from_chunks = write(tmp_path, name, track(*chunks, threads=3)).read_bytes()
    path = write(tmp_path, name, track(events))
    assert path.read_bytes() == from_chunks
    assert by_faery(path) == events
    assert faery.events_stream_from_file(path).dimensions() == SIZE
    recording = evtools.open(path)
    assert (recording.format, recording.stated_size, recording.read()) == (name, SIZE, events)


@pytest.mark.parametrize("name", RAW)
@pytest.mark.parametrize(
    "starts",
    [
        [0x25 << 12 | 0x25 << 6],
        [2**24 - 1_000],
        [946_000_000],
        [0, 9_000_000, 9_000_000 + 2**24, 2**28],
        [2**34 - 1_000],
        [5, 2**36 + 5],
    ],
)
def test_times_are_kept_across_pauses_and_rollovers(tmp_path, small_batches, name, starts):
    events = Events.concatenate([random_events(n=200, start=t, span=40_000) for t in starts])
    events.t[0] = starts[0]
    path = write(tmp_path, name, track(events))
    assert evtools.open(path).read() == events
    assert by_faery(path) == events
    words = words_of(path, "<u2" if name == "evt3" else "<u4").tolist()
    assert getattr(reference, f"decode_{name}")(words)[0] == reference.rows(events)
    assert words[0] & 0xFF != ord("%")
    if name == "evt3":
        found = evt3.decode_file(str(path))
        assert Events(found.t, found.x, found.y, found.p) == events
        # OpenEB reports any other fall as a fault.
        steps = np.diff([word for word in words if word >> 12 == 8])
        assert set(steps[steps < 0]) <= {-4095}


@pytest.mark.parametrize("width", [31, 32, 45, 2048])
def test_evt3_vectors_keep_the_order_and_the_form_that_openeb_needs(tmp_path, width):
    events = rows_of_events(width, width)
    path = write(tmp_path, "evt3", track(events, size=(width, 2)))
    found = evt3.decode_file(str(path))
    assert Events(found.t, found.x, found.y, found.p) == events
    assert (found.sensor_width, found.sensor_height) == (width, 2)
    words = words_of(path, "<u2")
    bases = np.flatnonzero(words >> 12 == 3)
    assert (words[bases[:, None] + [1, 2, 3]] >> 12 == [4, 4, 5]).all()
    assert ((words[bases] & 0x7FF) + 32 <= width).all()
    assert (len(words) < len(events) / 2) == (width >= 32)


@pytest.mark.parametrize("name", RAW)
@pytest.mark.parametrize("n_events", [0, 2_000])
def test_triggers_go_in_at_their_times(tmp_path, small_batches, name, n_events):
    events = rows_of_events(1).shifted(2**24)[:n_events]
    random = np.random.default_rng(0)
    t = np.sort(np.r_[0, 2**24, 2**24, events.t[::25], random.integers(2**26, size=50)])
    edges = triggers(*zip(t, random.integers(1, 3, len(t)), t % 16, strict=True))
    path = write(tmp_path, name, track(edges[40:], edges[:40], *[events] * bool(n_events)))
    recording = evtools.open(path)
    assert recording.read() == events
    found = recording.triggers()
    assert found.t.tolist() == t.tolist()
    assert sorted(zip(*found.columns().values(), strict=True)) == sorted(
        zip(*edges.columns().values(), strict=True)
    )
    if name == "evt3":
        theirs = evt3.decode_file_with_triggers(str(path))[1]
        assert Triggers.from_edges(theirs.timestamp, theirs.value, theirs.id) == found


@pytest.mark.parametrize(("name", "top"), [("evt2", 31), ("evt3", 15)])
def test_triggers_that_raw_cannot_hold_are_counted(tmp_path, events, name, top):
    given = track(
        triggers((-1, 1, 0), (5, 8, 99), (5, 9, 0), (6, 3, 0), (7, 1, top + 1), (8, 2, top)), events
    )
    assert evtools.open(write(tmp_path, name, given)).triggers() == triggers((8, 2, top))
    assert given.lost == {
        "frame markers": 2,
        "triggers that are not external edges": 1,
        f"triggers on channels above {top}": 1,
        "triggers before time 0": 1,
    }


@pytest.mark.parametrize(
    ("name", "t", "message"),
    [
        *((name, -3, r"at -3 us.*--zero-time") for name in [*RAW, "dat", "aedat4"]),
        *((name, 1_600_000_000_000_000, r"at 1600000000s.*--zero-time") for name in [*RAW, "dat"]),
        *((name, 2**39, r"at 549755.813888s") for name in RAW),
        ("dat", 2**32, r"at 4294.967296s.*--end"),
    ],
)
def test_a_time_that_would_wrap_is_refused(tmp_path, name, t, message):
    with pytest.raises(InputError, match=rf"^in\.h5: has an event {message}"):
        write(tmp_path, name, track(Events(sorted([t, 7]), [1, 1], [2, 2], [1, 1])))


@pytest.mark.parametrize(
    ("name", "t", "side"),
    [("evt2", 2**39 - 1, 2048), ("evt3", 2**39 - 1, 2048), ("dat", 2**32 - 1, 16_384)],
)
def test_the_largest_values(tmp_path, name, t, side):
    events = Events([t, t], [side - 1, 0], [0, side - 1], [1, 0])
    assert evtools.open(write(tmp_path, name, track(events, size=(side, side)))).read() == events


@pytest.mark.parametrize("name", RAW)
def test_a_sensor_or_a_trigger_beyond_raw_is_refused(tmp_path, events, name):
    with pytest.raises(InputError, match=r"in\.h5: the sensor is 64x2049.*--crop or --scale"):
        write(tmp_path, name, track(events, size=(64, 2049)))
    with pytest.raises(InputError, match="has a trigger at 1600000000s"):
        write(tmp_path, name, track(triggers((16 * 10**14, 1, 0)), events))


@pytest.mark.parametrize(
    ("name", "n"), [("evt2", 999), ("evt3", 999), ("dat", 63), ("aedat4", 999)]
)
def test_events_of_zeros_do_not_read_as_damage(tmp_path, small_batches, name, n):
    events = Events(*np.zeros((4, n), int))
    assert evtools.open(write(tmp_path, name, track(events))).read() == events


def test_dat_refuses_zeros_that_would(tmp_path, small_batches):
    with pytest.raises(InputError, match="64 OFF events in a row"):
        write(tmp_path, "dat", track(Events(*np.zeros((4, 64), int))))


@pytest.mark.parametrize("name", [*RAW, "dat"])
def test_a_pipe_gets_the_same_bytes(tmp_path, events, name):
    class Pipe(io.BytesIO):
        seek = tell = None

    TARGETS[name].load()(pipe := Pipe(), [track(events)])
    assert pipe.getvalue() == write(tmp_path, name, track(events)).read_bytes()


def test_convert_merges_a_cameras_triggers(davis, tmp_path, events):
    with pytest.warns(Note, match="cannot carry 3 frames, 2 IMU samples"):
        evtools.convert(davis, tmp_path / "a.raw")
    evtools.convert(tmp_path / "a.raw", tmp_path / "b.raw", to="evt2")
    recording = evtools.open(tmp_path / "b.raw")
    assert recording.read() == events
    assert recording.triggers() == triggers((70_000, 1, 0), (90_000, 2, 0), (170_000, 1, 0))


@pytest.mark.parametrize("before_kernel", [0, 2**19])
def test_aedat4_with_every_kind_one_after_another(tmp_path, monkeypatch, before_kernel):
    monkeypatch.setattr("evtools.formats.aedat4.writer._EVENTS_BEFORE_KERNEL", before_kernel)
    # The second packet of three crosses a multiple of 2**32 us.
    origin = 372_529 * 2**32 - 200_000
    events = random_events(n=40_000, start=origin)
    frames = [Frame(origin + 1_000 * n, GREY + n, exposure_us=250 * n) for n in range(3)]
    imu = Imu.from_readings(origin + np.arange(600), np.arange(6_000) / 8)
    marks = triggers(*((origin + n, n, 0) for n in range(10)))
    given = track(events, *frames, imu, marks, metadata={"source": "DAVIS<é>&"}, threads=2)
    path = write(tmp_path, "aedat4", given)
    assert not given.lost
    expected_frames = [(f.t, f.exposure_us, f.pixels.tobytes()) for f in frames]

    ours = evtools.open(path)
    assert (ours.read(), ours.imu(), ours.triggers()) == (events, imu, marks)
    assert [(f.t, f.exposure_us, f.pixels.tobytes()) for f in ours.frames()] == expected_frames
    assert ours.metadata == given.metadata
    assert by_faery(path) == events

    packets = list(aedat.Decoder(path))
    assert from_records([each["events"] for each in packets if "events" in each]) == events
    assert [
        (f["t"], f["exposure_end_t"] - f["exposure_begin_t"], f["pixels"].tobytes())
        for f in (each["frame"] for each in packets if "frame" in each)
    ] == expected_frames

    theirs = dv.io.MonoCameraRecording(str(path))
    assert (theirs.getCameraName(), theirs.getEventResolution()) == ("DAVIS<é>&", SIZE)
    start, end = origin + 150_000, origin + 350_000
    found = theirs.getEventsTimeRange(start, end).numpy()
    assert (
        from_records([found], found.dtype.names)
        == events[ours.between(start, end).covers(events.t)]
    )
    (frame,) = theirs.getFramesTimeRange(origin + 500, origin + 1_500)
    exposure_us = frame.exposure // datetime.timedelta(microseconds=1)
    assert (frame.timestamp, exposure_us, frame.image.tobytes()) == expected_frames[1]
    (sample,) = theirs.getImuTimeRange(origin + 300, origin + 301)
    assert [sample.temperature, sample.accelerometerY, sample.gyroscopeX, sample.magnetometerZ] == [
        (3_000 + field) / 8 for field in (0, 2, 4, 9)
    ]
    assert [each.type.value for each in theirs.getNextTriggerBatch()] == list(range(10))


@pytest.mark.parametrize(
    "pixels",
    [
        GREY.astype(np.uint16) * 201,
        np.dstack([GREY, GREY // 2, GREY // 3]),
        np.dstack([GREY, GREY // 2, GREY // 3, GREY // 4])[:31, :17],
    ],
)
def test_aedat4_frames_of_each_type(tmp_path, events, pixels):
    path = write(tmp_path, "aedat4", track(Frame(5, pixels), events))
    (frame,) = evtools.open(path).frames()
    assert frame.pixels.dtype == pixels.dtype and np.array_equal(frame.pixels, pixels)
    assert np.array_equal(next(aedat.Decoder(path))["frame"]["pixels"], pixels.squeeze())
    stored = dv.io.MonoCameraRecording(str(path)).getNextFrame().image
    order = [2, 1, 0, 3][: pixels.shape[2]] if pixels.shape[2] > 1 else 0
    assert np.array_equal(stored, pixels[..., order])
    assert by_faery(path) == events


def test_aedat4_counts_what_it_cannot_hold(tmp_path):
    odd = [np.dstack([GREY] * 9), GREY.astype(np.float32), GREY, GREY[:5]]
    given = track(*(Frame(n, pixels) for n, pixels in enumerate(odd)), triggers((1, 1, 6)))
    recording = evtools.open(write(tmp_path, "aedat4", given))
    assert (recording.frame_times().tolist(), recording.triggers().t.tolist()) == ([2], [1])
    assert given.lost == {
        "frames of 9 x uint8 a pixel": 1,
        "frames of 1 x float32 a pixel": 1,
        "frames of another size than the first": 1,
        "channel numbers of triggers": 1,
    }


@pytest.mark.parametrize("names", [("left", "right"), ("same", "same"), ("", "a\0")])
def test_aedat4_with_two_devices(tmp_path, names):
    left, right = random_events(1), random_events(2, size=(9, 7))
    path = write(
        tmp_path,
        "aedat4",
        track(left, metadata={"source": names[0]}),
        track(right, Frame(3, GREY), size=(9, 7), metadata={"source": names[1]}),
    )
    for device, events, size, times in (0, left, SIZE, []), (1, right, (9, 7), [3]):
        ours = evtools.open(path, device=device)
        assert (ours.read(), ours.size, ours.frame_times().tolist()) == (events, size, times)
        found = dv.io.MonoCameraRecording(str(path), ours.metadata["source"]).getNextEventBatch()
        assert from_records([found.numpy()], found.numpy().dtype.names) == events


@pytest.mark.parametrize("seed", range(30))
def test_the_lz4_encoder_gives_the_library_the_same_records(seed):
    random = np.random.default_rng(seed)
    n, side = random.choice([3, 4, 500, 2**14]), random.choice([1, 3, 346, 2**14])
    span = random.choice([1, 300, 2**20, 2**32])
    events = random_events(seed, n, (side, side), start=5 * 2**32, span=span)
    records = np.zeros(n, "<i8,<u2,<u2,<u4")
    for name, column in zip(records.dtype.names, np.array(reference.rows(events)).T, strict=True):
        records[name] = column.clip(0)
    assert (
        lz4.frame.decompress(lz4_encoder.compress(b"head", events)) == b"head" + records.tobytes()
    )
