"""ROS bags beside eventcv, and beside rosbags with the fastest decoding that a user can add."""

import shutil
import struct
from functools import partial

import eventcv
import evt3
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from streams import check_events, check_file, chunks, drain
from timing import print_ratio, race

import evtools
from evtools.core.source import Source
from evtools.formats.blocks import BLOCK_BYTES
from evtools.formats.ros.files import BagFiles
from evtools.formats.ros.storage import Scan

_TOPIC = "/dvs/events"
_ARRAY, _PACKET = "dvs_msgs/msg/EventArray", "event_camera_msgs/msg/EventPacket"
_SIZED = "std_msgs/Header header\nuint32 height\nuint32 width\n"
_DEFINITIONS = {
    "dvs_msgs/msg/Event": "uint16 x\nuint16 y\ntime ts\nbool polarity",
    _ARRAY: _SIZED + "Event[] events",
    _PACKET: _SIZED + "uint64 seq\nuint64 time_base\nstring encoding\nbool big\nuint8[] events",
}
_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("p", "u1")])
_ROS1, _ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
for _name, _definition in _DEFINITIONS.items():
    for _store in _ROS1, _ROS2:
        _store.register(get_types_from_msg(_definition, _name))


def bags(data):
    _event_arrays(data)
    _event_packets(data)
    _frames(data)


def _event_arrays(data):
    n_events = data.n_events // 10
    cases = [
        (n_events, 10_000, None),
        (n_events, 250, None),
        (n_events, 10_000, "LZ4"),
        (n_events // 20, 10_000, "BZ2"),
        (data.n_events // 1_000, 10_000, None),
    ]
    for n_events, per_message, compression in cases:
        path = data.work / "arrays.bag"
        messages = _array_messages(data.davis, n_events, per_message)
        _write_bag(path, {_TOPIC: _ARRAY}, ((_TOPIC, each) for each in messages), compression)
        check_file(data.davis, path, n_events)
        x, y, t, p = eventcv.load(str(path), topic=_TOPIC).numpy().astype(np.int64).T
        check_events(data.davis, [(t, x, y, p)], n_events)
        contenders = {
            "evtools": partial(drain, chunks, path),
            "eventcv": partial(eventcv.load, str(path), topic=_TOPIC),
        }
        work = f"dvs_msgs, {n_events:,} events in {per_message:,}s, {compression or 'plain'}"
        print_ratio(work, race(contenders, 5), 2, n_events)
        if n_events == data.n_events // 10 or compression:
            _race_containers(work, path, n_events)


def _array_messages(stream, n_events, per_message):
    events = stream.events(0, n_events)
    records = np.zeros(n_events, _EVENT)
    records["x"], records["y"], records["p"] = events["x"], events["y"], events["p"]
    records["s"], records["ns"] = 1_700_000_000 + events["t"] // 10**6, events["t"] % 10**6 * 1_000
    for start in range(0, n_events, per_message):
        part = records[start : start + per_message]
        yield struct.pack("<16xIII", *stream.size[::-1], len(part)) + part.tobytes()


def _write_bag(path, types, messages, compression=None):
    path.unlink(missing_ok=True)
    writer = rosbag1.Writer(path)
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    with writer:
        _fill(writer, types, messages, _ROS1)


def _fill(writer, types, messages, store):
    topics = {name: writer.add_connection(name, types[name], typestore=store) for name in types}
    for number, (name, message) in enumerate(messages):
        writer.write(topics[name], number, message)


def _event_packets(data):
    raw, n_events = data.sparse.file("evt3", data.n_events // 10)
    words = raw.read_bytes()[len(data.sparse._parts[0]) :]
    for storage in "MCAP", "SQLITE3":
        folder = data.work / "packets"
        shutil.rmtree(folder, ignore_errors=True)
        plugin = rosbag2.StoragePlugin[storage]
        with rosbag2.Writer(folder, version=9, storage_plugin=plugin) as writer:
            _fill(writer, {_TOPIC: _PACKET}, _packet_messages(words, data.sparse.size), _ROS2)
        check_file(data.sparse, folder, n_events)
        _race_evt3(f"EVT3 in {storage}, {n_events:,} events", folder)
    _race_evt3("`gen3_evt3_triggers.bag`", data.recordings / "ros1/gen3_evt3_triggers.bag")
    for name in (
        "davis346_libcaer_cmp/test_events_2_0.mcap",
        "libcaer_rollover/libcaer_rollover_0.db3",
    ):
        path = data.recordings / "ros2" / name
        # No peer decodes these, so the peer's time is for the undecoded payloads.
        contenders = {
            "evtools": partial(drain, chunks, path),
            "rosbags, undecoded": lambda path=path: sum(map(len, _payloads(path))),
        }
        print_ratio(f"`{path.name}`", race(contenders, 15), None, drain(chunks, path))
        _race_containers(f"`{path.name}`", path, drain(chunks, path))


def _packet_messages(words, size, n_bytes=8_192):
    for number, start in enumerate(range(0, len(words), n_bytes)):
        part = words[start : start + n_bytes]
        fields = b"\0\1", 1, *size[::-1], number, 5, b"evt3", len(part)
        yield _TOPIC, struct.pack("<2s10xI4xIIQ8xI8sI", *fields) + part


def _race_evt3(work, path):
    ours = evtools.open(path).read()
    t = np.concatenate([events.t for events in _with_evt3(path)])
    assert np.array_equal(np.sort(t), ours.t)
    contenders = {
        "evtools": partial(drain, chunks, path),
        "rosbags + evt3": lambda: sum(map(len, _with_evt3(path))),
    }
    print_ratio(work, race(contenders, 7), 2, len(ours))
    _race_containers(work, path, len(ours))


def _with_evt3(path):
    decoder = evt3.Decoder()
    return (decoder.feed(payload.tobytes()) for payload in _payloads(path))


def _payloads(path):
    deserialize = _ROS1.deserialize_ros1 if path.suffix == ".bag" else _ROS2.deserialize_cdr
    return (deserialize(message, _PACKET).events for _, _, message in _with_rosbags(path))


def _frames(data):
    path, image = data.work / "frames.bag", "sensor_msgs/msg/Image"
    (width, height), n_frames = data.davis.size, 1_000
    pixels = np.random.default_rng(0).bytes(width * height)
    fields = 1_700_000_000, height, width, 5, b"mono8", width, len(pixels)
    frame = "/dvs/image_raw", struct.pack("<4xI8xIII5sxII", *fields) + pixels
    arrays = _array_messages(data.davis, 1_000 * n_frames, 1_000)
    messages = (each for array in arrays for each in ((_TOPIC, array), frame))
    _write_bag(path, {_TOPIC: _ARRAY, frame[0]: image}, messages)

    def ours():
        with evtools.open(path) as recording:
            yield from (each.pixels for each in recording.frames())

    def theirs():
        for _, _, message in _with_rosbags(path, image):
            yield _ROS1.deserialize_ros1(message, image).data

    for frames in ours, theirs:
        assert [each.tobytes() == pixels for each in frames()] == [True] * n_frames
    contenders = {
        "evtools": lambda: sum(map(len, ours())),
        "rosbags": lambda: sum(map(len, theirs())),
    }
    print_ratio(f"{n_frames:,} frames from a ROS 1 bag", race(contenders, 9), 0.9)


def _race_containers(work, path, n_events):
    def ours():
        files = BagFiles(Source(path / "metadata.yaml" if path.is_dir() else path))
        batches = files.batches(Scan(lambda topic: True, BLOCK_BYTES))
        return sum(
            len(each) for batch in batches for messages in batch.values() for each in messages
        )

    def theirs():
        return sum(len(message) for _, _, message in _with_rosbags(path))

    assert ours() == theirs()
    best = race({"evtools": ours, "rosbags": theirs}, 5)
    print_ratio(f"{work}, messages only", best, 0.9, n_events)


def _with_rosbags(path, kind=None):
    with (rosbag1 if path.suffix == ".bag" else rosbag2).Reader(path) as reader:
        yield from reader.messages([c for c in reader.connections if kind in (None, c.msgtype)])
