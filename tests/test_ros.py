"""ROS 1 and 2 bags."""

import gzip
import math
import re
import shutil
import sqlite3
import struct
import tracemalloc
import warnings
from contextlib import closing

import numpy as np
import pytest

import evtools
from evtools import Events, InputError, Note
from evtools.core.reader import Hints, Request
from evtools.core.source import Source
from evtools.formats.ros.reader import RosReader
from tests.builders.common import SIZE, random_events
from tests.builders.ros import (
    Messages,
    event_arrays,
    pieces,
    write_bag,
    write_folder,
    write_mcap,
)

EPOCH_US = 1_700_000_000_000_000
ROS1, CDR = Messages(cdr=False), Messages(cdr=True)
GRAY = np.arange(SIZE[0] * SIZE[1]).astype(np.uint8).reshape(SIZE[::-1])
each_serialization = pytest.mark.parametrize("cdr", [False, True], ids=["ros1", "cdr"])


def only_file(folder):
    return next(path for path in folder.iterdir() if path.name != "metadata.yaml")


CONTAINERS = {
    "bag": write_bag,
    "bag bz2": lambda *arguments: write_bag(*arguments, "bz2"),
    "bag lz4": lambda *arguments: write_bag(*arguments, "lz4"),
    "db3": lambda *arguments: only_file(write_folder(*arguments)),
    "db3 by message": lambda *arguments: only_file(write_folder(*arguments, "sqlite3", "message")),
    "mcap": lambda *arguments: only_file(write_folder(*arguments, "mcap")),
    "mcap zstd": lambda *arguments: only_file(write_folder(*arguments, "mcap", "storage")),
    "mcap without summary": write_mcap,
    "mcap lz4": lambda *arguments: write_mcap(*arguments, compression="lz4"),
    "mcap without chunks": lambda *arguments: write_mcap(*arguments, per_chunk=0),
}
each_container = pytest.mark.parametrize("container", CONTAINERS)


def write_events(path, container, events):
    return CONTAINERS[container](path, event_arrays(events, cdr="bag" not in container))


def write(path, messages, cdr=False):
    return (write_mcap if cdr else write_bag)(path / "in", messages)


def read(path, **selection):
    with evtools.open(path, **selection) as recording:
        return recording.read()


def read_damaged(path):
    with warnings.catch_warnings(record=True, action="always", category=Note) as notes:
        return read(path), str(notes[0].message)


@each_container
@pytest.mark.parametrize(("n_bytes", "threads"), [(64, 3), (2**19, 1)])
def test_every_container(tmp_path, block_bytes, container, n_bytes, threads):
    block_bytes(n_bytes)
    events = random_events(start=EPOCH_US)
    path = write_events(tmp_path / "in", container, events).rename(tmp_path / "a #1? 100%")
    before = sorted(tmp_path.rglob("*"))
    with evtools.open(path, threads=threads) as recording:
        assert (recording.format, recording.size) == (
            "ros1" if "bag" in container else "ros2",
            SIZE,
        )
        assert recording.metadata == {"topic": "/dvs/events", "type": "dvs_msgs/EventArray"}
        done = []
        one, other = recording.events(advance=done.append), recording.events()
        pairs = list(zip(one, other, strict=True))
        assert sorted(tmp_path.rglob("*")) == before
    assert Events.concatenate([a for a, _ in pairs]) == events
    assert all(a == b for a, b in pairs)
    assert done == sorted(done) and done[-1] == 1


@each_serialization
@pytest.mark.parametrize("n_letters", range(9))
def test_every_padding(tmp_path, events, cdr, n_letters):
    make = Messages(cdr, "f" * n_letters)
    parts = events[:0], events[:1], events[1:3], events[:0], events[3:50]
    messages = [("/a/events", make.event_array(part)) for part in parts]
    messages += [("/a/image_raw", make.image(5, GRAY)), ("/a/imu", make.imu(6, (math.pi, 0, 0)))]
    messages += [("/b/events", make.encoded("mono", events[:9]))]
    path = write(tmp_path, messages, cdr)
    recording = evtools.open(path)
    assert recording.read() == events[:50]
    assert np.array_equal(next(recording.frames()).pixels[..., 0], GRAY)
    assert recording.imu().gyroscope.tolist() == [[180, 0, 0]]
    assert read(path, device=1) == events[:9]


def test_ros1_messages_in_mcap_and_the_dvs_layout_under_any_name(tmp_path, events):
    path = write_mcap(tmp_path / "in", event_arrays(events), serialization="ros1")
    assert (evtools.open(path).format, read(path)) == ("ros1", events)
    assert read(write(tmp_path, [("/e", ROS1.event_array(events, package="my_msgs"))])) == events


@each_serialization
@pytest.mark.parametrize("encoding", ["evt3", "mono", "libcaer", "libcaer_cmp"])
@pytest.mark.parametrize("n_bytes", [64, 2**19])
def test_every_encoding_across_its_rollover(tmp_path, block_bytes, cdr, encoding, n_bytes):
    block_bytes(n_bytes)
    wrap_us = 2**24 if encoding == "evt3" else EPOCH_US // 2**31 * 2**31
    events = random_events(start=wrap_us - 210_000, size=(2040, 2040))
    make = Messages(cdr)
    messages = [make.encoded(encoding, part, size=(2040, 2040)) for part in pieces(events)]
    messages.insert(0, make.packet(encoding, [], size=(2040, 2040)))
    assert read(write(tmp_path, [("/e", message) for message in messages], cdr)) == events


@pytest.mark.parametrize("t", [[-9, 1, -1, 2], [1, -1, 2, 3], [-3, -4, -2, -1]])
def test_a_swapped_libcaer_pair_adds_no_wrap(tmp_path, t):
    events = Events(t=np.add(t, 2**31), x=[1, 2, 3, 4], y=[0] * 4, p=[1] * 4)
    path = write(tmp_path, [("/e", ROS1.encoded("libcaer", events))])
    assert read(path) == events[np.argsort(t)]


def test_libcaer_cmp_vectors_run_along_y_and_time_restarts(tmp_path):
    first = [0x0001, 0x1005, 0x2007, 0x4808, 0x5081, 0x5002, 0x3003]
    messages = [
        ("/e", ROS1.packet("libcaer_cmp", w, 10**9 * n)) for n, w in enumerate([first, [0x3801]])
    ]
    expected = Events([4101] * 4 + [10**6], [7] * 5, [8, 15, 17, 3, 1], [1, 1, 1, 0, 1])
    assert read(write(tmp_path, messages)) == expected


def test_evt3_keeps_its_state_between_messages_and_has_triggers(tmp_path):
    words = [0x8001, 0x6002, 0x0003, 0x2804, 0xA601, 0x2005]
    messages = [("/cam/events", ROS1.packet("evt3", [w], 123, EPOCH_US)) for w in words]
    messages += [("/cam/image_raw", ROS1.image(EPOCH_US, GRAY)), ("/cam/imu", ROS1.imu(4_000))]
    recording = evtools.open(write(tmp_path, messages))
    assert recording.read() == Events([4098, 4098], [4, 5], [3, 3], [1, 0])
    assert [c.tolist() for c in recording.triggers().columns().values()] == [[4098], [1], [6]]
    assert (recording.metadata["clock"], list(recording.frames())) == ("sensor", [])
    assert recording.reader.unread() == [
        f"/cam/{name} (on another clock than /cam/events)" for name in ("image_raw", "imu")
    ]


@each_serialization
def test_trigger_topics(tmp_path, events, cdr):
    make = Messages(cdr)
    messages = [
        ("/a/events", make.encoded("mono", events, stamp_us=EPOCH_US)),
        ("/a/trigger", make.packet("trigger", [1 << 63 | 500, 2 << 48 | 2_600], 7_500, EPOCH_US)),
        ("/a/imu", make.imu(EPOCH_US)),
        ("/b/events", make.event_array(events)),
        ("/b/triggers", make.trigger(1_234, 8)),
    ]
    path = write(tmp_path, messages, cdr)
    a, b = (evtools.open(path, device=number) for number in (0, 1))
    assert [c.tolist() for c in a.triggers().columns().values()] == [[8, 10], [1, 2], [0, 2]]
    assert (b.triggers().t.tolist(), b.triggers().count_by_kind()) == (
        [1_234],
        {"exposure-start": 1},
    )
    assert a.reader.unread() == ["/a/imu (on another clock than /a/events)"]


@each_serialization
@pytest.mark.parametrize(
    ("encoding", "dtype", "order"),
    [
        ("mono8", "u1", [0]),
        ("mono16", "<u2", [0]),
        ("mono16", ">u2", [0]),
        ("8UC1", "u1", [0]),
        ("bayer_rggb8", "u1", [0]),
        ("rgb8", "u1", [0, 1, 2]),
        ("bgr8", "u1", [2, 1, 0]),
        ("bgr16", ">u2", [2, 1, 0]),
        ("rgba8", "u1", [0, 1, 2, 3]),
        ("bgra8", "u1", [2, 1, 0, 3]),
    ],
)
def test_frames(tmp_path, events, cdr, encoding, dtype, order):
    shape = *SIZE[::-1], len(order)
    pixels = np.random.default_rng(0).integers(2**16, size=shape).astype(dtype)
    make = Messages(cdr)
    messages = [("/dvs/image_raw", make.image(9 + n, pixels, encoding, padding=n)) for n in (0, 3)]
    recording = evtools.open(write(tmp_path, event_arrays(events[:5], cdr=cdr) + messages, cdr))
    assert recording.frame_times().tolist() == [9, 12]
    for frame in recording.frames():
        assert np.array_equal(frame.pixels, pixels[..., order])
        assert frame.pixels.dtype.isnative and frame.pixels.flags.carray


def test_imu_is_in_g_and_degrees(tmp_path, events):
    sample = ROS1.imu(77, (math.pi, -math.pi / 2, 0), (0, 9.80665, -19.6133))
    imu = evtools.open(write(tmp_path, [*event_arrays(events), ("/dvs/imu", sample)])).imu()
    assert (imu.t.tolist(), imu.gyroscope.tolist()) == ([77], [[180, -90, 0]])
    assert imu.accelerometer.tolist() == [[0, 1, -2]]
    assert np.isnan(imu.temperature).all() and np.isnan(imu.magnetometer).all()


@pytest.mark.parametrize(
    ("cameras", "left_over"),
    [
        (["/dvs/events /dvs/image_raw /dvs/imu"], "/dvs_rendering /dvs/image_color /imu"),
        (["/events /image /imu"], "/camera/image_raw"),
        (["/cam0/events /imu"], "/image_raw /cam1/image_raw /cam0/event_image /cam0/depthmap"),
        (["/cam/events /cam/aps/image_raw"], "/cam/renderer/image_raw"),
        (
            ["/d/left/events /d/left/image_raw /d/imu", "/d/right/events /d/right/imu"],
            "/v/left/image",
        ),
        (["/d/right/events"], "/d/left/image_raw /d/left/imu /d/image_raw"),
        (["/s/events_left /s/image_left", "/s/events_right /s/image_right"], "/s/image_raw"),
        (["/s/events_right"], "/s/image_left"),
        (["/dvs/events /dvs/image_raw", "/dvs/events_filtered"], ""),
    ],
)
def test_topics_join_their_camera(tmp_path, events, cameras, left_over):
    def message(name):
        if "/events" in name:
            return ROS1.event_array(events[:1])
        return ROS1.imu(5) if "imu" in name else ROS1.image(5, GRAY)

    names = " ".join([*cameras, left_over]).split()[::-1]
    reader = evtools.open(write(tmp_path, [(name, message(name)) for name in names])).reader
    joined = [[v for k, v in device.metadata.items() if "topic" in k] for device in reader.devices]
    assert joined == [camera.split() for camera in cameras]
    assert [entry.split()[0] for entry in reader.unread()] == sorted(left_over.split())


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        ((5, GRAY[:10]), "another size"),
        ((5, GRAY, "yuv422"), "images in yuv422"),
        ((5, np.dstack([GRAY] * 3), "bgr8"), "drawn"),
        ((EPOCH_US, GRAY), "another clock"),
    ],
)
def test_images_that_are_not_the_sensors_frames(tmp_path, events, image, reason):
    messages = [
        ("/c/events", ROS1.encoded("libcaer", events)),
        ("/c/image_raw", ROS1.image(*image)),
    ]
    recording = evtools.open(write(tmp_path, messages))
    assert not list(recording.frames())
    assert reason in recording.reader.unread()[0]


@pytest.mark.parametrize("container", ["bag", "db3", "mcap", "mcap without chunks"])
def test_stereo_packs_as_two_devices(tmp_path, container):
    cdr = container != "bag"
    left, right = random_events(1), random_events(2)
    messages = event_arrays(right, cdr=cdr, topic="/right/events")
    messages += [("/log", Messages(cdr).text("hello"))]
    messages += event_arrays(left, cdr=cdr, topic="/left/events")
    with pytest.warns(Note, match=r"/log \(std_msgs/String\)"):
        evtools.pack(CONTAINERS[container](tmp_path / "in", messages), tmp_path / "out.h5")
    assert [read(tmp_path / "out.h5", device=number) for number in (0, 1)] == [left, right]


def test_what_holds_no_events_says_what_it_holds(tmp_path):
    messages = [("/imu", CDR.imu(1)), ("/events", ("dvs_msgs/msg/EventArray", None))]
    with pytest.raises(InputError, match=r"/events \(no messages\), /imu \(sensor_msgs/Imu\)"):
        read(write_folder(tmp_path / "bag", messages))
    with pytest.raises(InputError, match="not readable as dvs_msgs/EventArray"):
        read(write(tmp_path, [("/e", ("dvs_msgs/msg/EventArray", ROS1.imu(1)[1]))]))
    with pytest.raises(InputError, match="encoded as 'evt9'"):
        read(write(tmp_path, [("/e", ROS1.packet("evt9", [1]))]))
    with closing(sqlite3.connect(tmp_path / "other")) as database:
        database.executescript("CREATE TABLE topics(id); CREATE VIEW messages AS SELECT 1")
    with pytest.raises(InputError, match="not a ROS 2 bag"):
        read(tmp_path / "other")


def test_lost_and_unreadable_messages_are_counted(tmp_path, events):
    parts = pieces(events)
    messages = [CDR.encoded("mono", part, sequence=n) for n, part in enumerate(parts)]
    messages[1] = messages[1][0], messages[1][1][:-1]
    del messages[5:8], parts[5:8], parts[1]
    found, note = read_damaged(write(tmp_path, [("/e", message) for message in messages], cdr=True))
    assert found == Events.concatenate(parts)
    assert re.search("has 1 unreadable messages on /e .* lacks 3 messages on /e", note)


@pytest.mark.parametrize("storage", ["sqlite3", "mcap"])
@pytest.mark.parametrize("compression", [None, "message", "file"])
def test_folders(tmp_path, events, storage, compression, monkeypatch):
    folder = write_folder(tmp_path / "my bag", event_arrays(events, cdr=True), storage, compression)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert read(folder) == read(folder / "metadata.yaml") == read(only_file(folder)) == events
    assert list(tmp_path.iterdir()) == [folder]


@pytest.fixture
def split(tmp_path, events):
    """Eleven files, so that their names do not sort as text. EVT3 state runs through them."""
    folder = tmp_path / "split"
    folder.mkdir()
    for number, part in enumerate(pieces(events, 190)):
        write_mcap(folder / f"é_{number}.mcap", [("/e", CDR.encoded("evt3", part))])
    listing = "".join(f'    - "split/\\xe9_{number}.mcap"\n' for number in range(11))
    (folder / "metadata.yaml").write_text(
        f'rosbag2_bagfile_information:\n  storage_identifier: ""\n  relative_file_paths:\n{listing}'
        "  version: 3"
    )
    return folder


def test_a_split_bag(split, events):
    assert read(split) == events
    (split / "é_3.mcap").rename(split / "other.mcap")
    found, note = read_damaged(split)
    assert found == Events.concatenate([events[:570], events[760:]])
    assert "é_3.mcap, that is missing" in note
    assert evtools.open(split).reader.unread() == ["other.mcap (not in metadata.yaml)"]


def test_a_folder_without_its_list(split, events):
    (split / "metadata.yaml").write_text("rosbag2_bagfile_information:\n  relative_file_paths: [")
    assert read_damaged(split)[0] == events
    (split / "metadata.yaml").unlink()
    packets = RosReader(Source(split), Hints()).packets(Request(0, (Events,)))
    assert Events.concatenate(list(packets)) == events


def test_a_compressed_bag(tmp_path, events):
    (tmp_path / "in.gz").write_bytes(
        gzip.compress(write_events(tmp_path / "in", "bag", events).read_bytes())
    )
    assert read(tmp_path / "in.gz") == events


@each_container
def test_a_cut_bag_gives_its_whole_messages(tmp_path, events, container):
    sound = write_events(tmp_path / "sound", container, events).read_bytes()
    n_found = 0
    for length in [*range(len(sound) // 2, len(sound), 997), len(sound) - 1]:
        (tmp_path / "in").write_bytes(sound[:length])
        try:
            found, note = read_damaged(tmp_path / "in")
        except InputError as error:
            assert not n_found and re.search("cut short|damaged database", str(error))
            continue
        assert "cut short" in note
        assert found == events[: len(found)] and len(found) % 100 == 0 and len(found) >= n_found
        n_found = len(found)
        if container in ("bag", "mcap", "mcap without chunks"):
            whole = [
                data in sound[:length]
                for _, (_, data) in event_arrays(events, cdr="m" in container)
            ]
            assert n_found == 100 * sum(whole)
    # SQLite fills a page from its end.
    assert n_found == len(events) or ("db3" in container and n_found > len(events) // 2)


@pytest.mark.parametrize("container", ["bag", "bag bz2", "bag lz4"])
def test_a_killed_ros1_recorder_leaves_an_open_chunk(tmp_path, events, container):
    data = bytearray(write_events(tmp_path / "in", container, events).read_bytes())
    size_at = data.rindex(b"\x09\0\0\0size=") + 9
    (n_stored,) = struct.unpack_from("<I", data, size_at + 4)
    data[size_at:] = bytes(8) + data[size_at + 8 :][:n_stored]
    struct.pack_into("<Q", data, data.index(b"index_pos=") + 10, 0)
    (tmp_path / "in.bag.active").write_bytes(data)
    found, note = read_damaged(tmp_path / "in.bag.active")
    assert found == events and "cut short" in note


def test_a_killed_ros2_recorder_leaves_messages_in_the_log(tmp_path, events):
    messages = event_arrays(events, cdr=True)
    path = CONTAINERS["db3"](tmp_path / "live", messages[:5])
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        insert = "INSERT INTO messages(topic_id, timestamp, data) VALUES (1, 9, ?)"
        database.executemany(insert, [(data,) for _, (_, data) in messages[5:]])
        folder = shutil.copytree(path.parent, tmp_path / "killed")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert read_damaged(folder)[0] == events
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("container", ["bag", "bag bz2", "mcap without summary"])
def test_a_damaged_chunk_costs_only_itself(tmp_path, events, container):
    path = write_events(tmp_path / "in", container, events)
    data = bytearray(path.read_bytes())
    middle = data.index(b"compression=", len(data) // 2) if container == "bag" else len(data) // 2
    data[middle] ^= 1
    path.write_bytes(data)
    found, note = read_damaged(path)
    kept = np.isin(events.t, found.t)
    assert "damage" in note and 1_600 <= len(found) < 2_000 and kept[0] and kept[-1]


@pytest.mark.parametrize("container", ["bag", "mcap"])
def test_a_damaged_index_is_done_without(tmp_path, events, container):
    path = write_events(tmp_path / "in", container, events)
    data = bytearray(path.read_bytes())
    data[data.rindex(b"/dvs/events") - 1 if container == "mcap" else data.rindex(b"chunk_pos")] ^= (
        64
    )
    path.write_bytes(data)
    found, note = read_damaged(path)
    assert found == events and "damaged index" in note


def test_a_sparse_topic_does_not_hold_its_chunks_in_memory(tmp_path, events):
    pair = [("/dvs/events", ROS1.event_array(events[:1])), ("/log", ROS1.text("x" * 100_000))]
    path = write_bag(tmp_path / "in", pair * 200)
    recording = evtools.open(path)
    tracemalloc.start()
    n_events = len(recording.read())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_events == 200 and peak < 4_000_000


def everything(make, events):
    messages = [("/a/image_raw", make.image(5, GRAY[:4, :4])), ("/a/imu", make.imu(5))]
    messages += [("/a/triggers", make.trigger(5, 1))]
    for part in pieces(events):
        messages += [("/a/events", make.event_array(part, size=None))]
        for encoding in "evt3", "mono", "libcaer", "libcaer_cmp":
            messages += [(f"/{encoding}/events", make.encoded(encoding, part))]
    return messages


@each_container
def test_damage_gives_a_result_or_an_evtools_error(tmp_path, container):
    messages = everything(Messages("bag" not in container), random_events(n=200))
    sound = CONTAINERS[container](tmp_path / "sound", messages).read_bytes()
    random, outcomes = np.random.default_rng(5), set()
    for trial in range(60):
        data = np.frombuffer(sound, np.uint8).copy()
        data[random.integers(len(data), size=8)] = random.choice([0, 255, *random.bytes(4)], 8)
        (tmp_path / "in").write_bytes(
            data[: random.integers(len(data))] if trial % 5 == 0 else data
        )
        try:
            with (
                warnings.catch_warnings(action="ignore", category=Note),
                evtools.open(tmp_path / "in", device=trial % 5) as recording,
            ):
                list(recording.packets())
            outcomes.add("result")
        except evtools.EvtoolsError:
            outcomes.add("error")
    assert "result" in outcomes
