"""Reading AEDAT 2, AEDAT 3, Event Stream and N-MNIST files, as published and made long."""

import struct
from functools import partial

import event_stream
import eventcv
import evio
import faery
import numpy as np
import tonic.io
from evutils.io import EventReader
from evutils.io.stream import EventStreamer
from streams import chunks, drain
from timing import print_ratio, print_row, race

import evtools

TARGET = 2
_ES_HEADER_BYTES = 20
_TONIC_EVENT = np.dtype([(name, int) for name in "xytp"])


def older_formats(data):
    _aedat2(data)
    _aedat3(data)
    _event_stream(data)
    _nmnist(data)


def _txyp(chunk):
    """Any library's chunk as columns, with booleans for polarity."""
    if isinstance(chunk, eventcv.EventStream):
        x, y, t, p = chunk.numpy().T
    elif not isinstance(chunk, np.ndarray):
        t, x, y, p = chunk.t, chunk.x, chunk.y, chunk.p
    else:
        if "exposure" in chunk.dtype.fields:
            chunk = chunk[~chunk["exposure"]]
        polarity = next(name for name in ("p", "on", "polarity") if name in chunk.dtype.fields)
        t, x, y, p = (chunk[name] for name in ("t", "x", "y", polarity))
    return t, x, y, p > 0


def _compare(work, path, peers):
    """Each peer is its chunks, and the columns that it leaves mirrored."""
    ours = [np.concatenate(parts) for parts in zip(*map(_txyp, chunks(path)), strict=True)]
    with evtools.open(path) as recording:
        width, height = recording.stated_size or (0, 0)
    for name, (make_chunks, mirrored) in peers.items():
        columns = zip(*map(_txyp, make_chunks(path)), strict=True)
        for column, mine, parts, top in zip(
            "txyp", ours, columns, (0, width - 1, height - 1, 1), strict=True
        ):
            theirs = np.concatenate(parts)
            same = np.array_equal(mine, top - theirs if column in mirrored else theirs)
            assert same, f"{path.name}: {column} differs from {name}'s"
    contenders = {"evtools": partial(drain, chunks, path)}
    for name, (make_chunks, mirrored) in peers.items():
        flaw = f" ({', '.join(mirrored)} reversed)" if mirrored else ""
        contenders[name + flaw] = partial(drain, make_chunks, path)
    n_events = len(ours[0])
    best = race(contenders, 3 if n_events > 10**6 else 25)
    print_ratio(f"read {work}, {n_events:,} events", best, TARGET, n_events)


def _evutils(mirrored):
    return {
        "evutils streamer": (partial(EventStreamer, chunk_size=2**16), mirrored),
        "evutils reader": (partial(EventReader, n_events=2**16), mirrored),
    }


def _tonic(x_field, y_field, polarity_shift, path):
    """tonic's readers for these cameras fail on any header, so this calls their parts."""
    version, start, _ = tonic.io.read_aedat_header_from_file(path)
    records = tonic.io.get_aer_events_from_file(path, version, start)
    address = records["address"]
    x, y = (address >> shift & mask for shift, mask in (x_field, y_field))
    polarity = address >> polarity_shift & 1
    return [tonic.io.make_structured_array(x, y, records["timeStamp"], polarity)]


def _aedat2(data):
    with_eventcv = _evutils("xy") | {"eventcv": (lambda path: [eventcv.load(str(path))], "x")}
    # evutils drops half of a DVS128's events, and eventcv refuses that camera.
    tonic_dvs128 = partial(_tonic, (1, 0x7F), (8, 0x7F), 0)
    for camera, name, peers in (
        ("DAVIS240 with IMU", "davis240c_boxes_imu", with_eventcv),
        ("DVS128", "dvs128_moving_dark_box", {"tonic": (tonic_dvs128, "xyp")}),
    ):
        source = data.recordings / f"aedat2/{name}.aedat"
        stored, start = source.read_bytes(), 0
        while stored.startswith(b"#", start):
            start = stored.index(b"\n", start) + 1
        records = np.frombuffer(stored, ">u4", offset=start).reshape(-1, 2).copy()
        with (long := data.work / f"long-{source.name}").open("wb") as file:
            file.write(stored[:start])
            for _ in range(max(data.n_events // 10 // len(records), 1)):
                file.write(records.data)
                records[:, 1] += records[-1, 1] - records[0, 1] + 1
        for path in source, long:
            _compare(f"AEDAT 2, {camera}", path, peers)


def _aedat3(data):
    peers = _evutils("") | {"tonic": (partial(_tonic, (17, 0x1FFF), (2, 0x1FFF), 1), "")}
    for n_events, length in (400_000, 256), (data.n_events // 10, 256), (data.n_events // 10, 8192):
        events = data.davis.events(0, n_events)
        x, y, p, t = (events[name].astype("<u4") for name in "xypt")
        records = np.stack([x << 17 | y << 2 | p << 1 | 1, t], axis=1)
        with (path := data.work / "long.aedat").open("wb") as file:
            file.write(b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DAVIS346B\r\n#!END-HEADER\r\n")
            for part in np.split(records, range(length, n_events, length)):
                file.write(struct.pack("<2h6i", 1, 1, 8, 4, 0, *[len(part)] * 3) + part.tobytes())
        _compare(f"AEDAT 3.1, packets of {length:,}", path, peers)


def _event_stream(data):
    peers = {
        "faery": (faery.events_stream_from_file, ""),
        "event_stream": (event_stream.Decoder, "y"),
    }
    for camera, name in ("DVS", "dvs.es"), ("ATIS", "atis_head.es"):
        source, long = data.recordings / "es" / name, data.work / f"long-{name}"
        stored = source.read_bytes()
        # Times are steps, so the same bytes go on from where they end.
        long.write_bytes(stored + stored[_ES_HEADER_BYTES:] * (data.n_events // 4 // len(stored)))
        for path in source, long:
            _compare(f"Event Stream, {camera}", path, peers)
    path = data.work / "sparse.es"
    faery.events_stream_from_file(data.street.source).to_file(path)
    _compare("Event Stream, a sparse DAVIS346", path, peers)


def _nmnist(data):
    peers = {
        "tonic": lambda path: [tonic.io.read_mnist_file(path, _TONIC_EVENT)],
        "evio": lambda path: [evio.read(path)],
    }
    face = data.recordings / "nmnist/ncaltech101_faces_easy_0001.bin"
    _compare("N-Caltech101", face, {name: (read, "") for name, read in peers.items()})
    paths = sorted(data.recordings.glob("nmnist/Train/*/*.bin"))
    readers = peers | {"evtools": chunks}
    for path in paths:
        first, *others = (np.hstack(list(map(_txyp, read(path)))) for read in readers.values())
        assert all(np.array_equal(first, other) for other in others), f"{path.name} differs"
    best = race({name: partial(_each, read, paths) for name, read in readers.items()}, 7)
    shown = {name: f"{seconds / len(paths) * 1e6:.0f} us" for name, seconds in best.items()}
    for name in peers:
        ratio = best[name] / best["evtools"]
        work = f"open and read an N-MNIST file, mean of {len(paths)}"
        peer = f"{name} {shown[name]}"
        print_row(work, shown["evtools"], peer, f"{ratio:.1f}x", f"{TARGET}x", ratio >= TARGET)


def _each(read, paths):
    for path in paths:
        drain(read, path)
