"""Reading AEDAT 4, DAT and EVT2.1, and writing every camera format."""

import struct
import sys
from functools import partial
from pathlib import Path

import aedat
import dv_processing as dv
import eventcv
import faery
import lz4.frame
import numba  # noqa: F401 (loading it is no part of a rate, for evtools as for evutils)
import numpy as np
from evutils.io import EventReader, EventWriter
from evutils.io.stream import EventStreamer
from expelliarmus import Wizard
from streams import Stream, check_events, check_file, chunks, drain
from timing import Process, print_ratio, race

import evtools
from evtools.core.parallel import thread_count
from evtools.core.track import Track
from evtools.formats.aedat4.flatbuffer_writer import with_tables
from evtools.formats.targets import TARGETS

_CHUNK_EVENTS = 2**16
_EVUTILS_CONVERT = """
import sys
from evutils.io import EventReader, EventWriter
source, output, width, height, name = sys.argv[1:]
options = {"format": name} if name.startswith("evt") else {}
with EventWriter(output, width=int(width), height=int(height), **options) as writer:
    for events in EventReader(source, n_events=2**18):
        writer.write(events)
"""


def camera_formats(data):
    _reading(data)
    for name in "evt2", "evt3", "dat", "aedat4":
        _writing(data, name)
        _converting(data, name)


def _sums(path):
    sums = ([c.sum(dtype=np.int64) for c in events.columns().values()] for events in chunks(path))
    return np.sum(list(sums), axis=0).tolist()


def _check_by_faery(stream, path, n_events):
    read = faery.events_stream_from_file(path)
    check_events(stream, ((e["t"].astype(int), e["x"], e["y"], e["on"]) for e in read), n_events)


def _reading(data):
    person = data.recordings / "aedat4/person_320x240.aedat4"
    for stream, what, n_events in (
        (data.street, "340 events a packet, among frames", data.n_events // 30),
        (
            Stream("person 320x240", person, (320, 240), data.work),
            "1,900 events a packet",
            data.n_events // 15,
        ),
        (data.davis, "9,000 events a packet", data.n_events // 10),
    ):
        path, n_events = _repeat_packets(stream, n_events)
        check_file(stream, path, n_events)
        x, y, t, p = eventcv.load(str(path)).numpy().astype(np.int64).T
        check_events(stream, [(t, x, y, p)], n_events)
        contenders = {
            "evtools": partial(drain, chunks, path),
            "eventcv": partial(eventcv.load, str(path)),
            "faery": partial(drain, faery.events_stream_from_file, path),
            "aedat": partial(drain, aedat.Decoder, path),
            "dv-processing": partial(drain, _dv_batches, path),
        }
        assert contenders["faery"]() == contenders["dv-processing"]() == n_events
        best = race(contenders, 1)
        best = race({name: contenders[name] for name in _finalists(best)}, 5)
        print_ratio(f"read AEDAT 4, {stream.name}, {what}", best, 2, n_events)

    for name, title in ("dat", "DAT"), ("evt21", "EVT2.1"):
        for stream in data.dense, data.sparse:
            n_events = data.n_events // 10
            path = (
                data.work / f"{stream.source.stem}-{n_events}.{'dat' if name == 'dat' else 'raw'}"
            )
            write = _evutils_write if name == "dat" else _evt21_write
            write(path, name, stream.size, stream.events(0, n_events))
            check_file(stream, path, n_events)
            check_events(stream, ((e.t, e.x, e.y, e.p) for e in EventStreamer(path)), n_events)
            contenders = {
                "evtools": partial(drain, chunks, path),
                "evutils streamer": partial(drain, EventStreamer, path),
                "evutils reader": partial(drain, EventReader, path, n_events=2**20),
            }
            print_ratio(f"read {title}, {stream.name}", race(contenders, 7), 2, n_events)


def _finalists(best):
    return ["evtools", *sorted(best.keys() - {"evtools"}, key=best.get)[:2]]


def _dv_batches(path):
    return iter(dv.io.MonoCameraRecording(str(path)).getNextEventBatch, None)


def _repeat_packets(stream, at_least):
    """A camera's own packets over and over, with the events shifted and a new data table."""
    data = stream.source.read_bytes()
    position = start = 18 + struct.unpack_from("<I", data, 14)[0]
    packets = []
    while data[position : position + 4] != b"\x04\x22\x4d\x18":
        number, length = struct.unpack_from("<ii", data, position)
        packets.append((number, data[position + 8 : position + 8 + length]))
        position += 8 + length
    repeats, rows = -(-at_least // len(stream.period)), []
    path = stream.work / f"{stream.source.stem}-{repeats}.aedat4"
    with path.open("wb") as file:
        file.seek(start)
        for repeat in range(repeats):
            for number, payload in packets:
                t = [repeat]
                if number == 0:
                    content = bytearray(lz4.frame.decompress(payload))
                    t = np.frombuffer(content, "<i8", offset=32)[::2]
                    t += repeat * stream.period_us
                    payload = lz4.frame.compress(content, store_size=False)
                rows.append((file.tell() + 8, len(payload) << 32 | number, len(t), t[0], t[-1]))
                file.write(struct.pack("<ii", number, len(payload)) + payload)
        header = data[:start].replace(struct.pack("<q", position), struct.pack("<q", file.tell()))
        file.write(lz4.frame.compress(with_tables("FTAB", ["<i8"] * 5, np.array(rows).T)))
        file.seek(0)
        file.write(header)
    return path, repeats * len(stream.period)


def _evt21_write(path, name, size, events):
    """As a camera does: neighbours in a group of 32 pixels share a word."""
    t, x, y, p = (events[column].astype(np.int64) for column in "txyp")
    words = p << 28 | (t & 63) << 22 | (x & ~31) << 11 | y
    joins = (words[1:] == words[:-1]) & (t[1:] == t[:-1]) & (x[1:] > x[:-1])
    firsts = np.flatnonzero(np.r_[True, ~joins])
    words = words[firsts] << 32 | np.bitwise_or.reduceat(1 << (x & 31), firsts)
    highs = t[firsts] >> 6
    changes = np.flatnonzero(np.diff(highs, prepend=-1))
    words = np.insert(words, changes, (0x8 << 28 | highs[changes]) << 32)
    header = f"% endianness legacy\n% format EVT21;height={size[1]};width={size[0]}\n% end\n"
    path.write_bytes(header.encode() + words.view("<u4").reshape(-1, 2)[:, ::-1].tobytes())


def _evutils_write(path, name, size, events):
    options = {"format": name} if name.startswith("evt") else {}
    with EventWriter(path, width=size[0], height=size[1], **options) as writer:
        for first in range(0, len(events), _CHUNK_EVENTS):
            writer.write(events[first : first + _CHUNK_EVENTS])


def _evtools_write(path, name, size, events):
    track = Track(lambda: iter([(None, events)]), lambda: size, Path(), threads=thread_count(None))
    with path.open("wb") as file:
        TARGETS[name].load()(file, [track])


def _dv_write(path, size, store):
    config = dv.io.MonoCameraWriter.EventOnlyConfig("camera", size)
    dv.io.MonoCameraWriter(str(path), config).writeEvents(store)


def _writing(data, name):
    stream, n_events = data.davis, data.n_events // (25 if name == "aedat4" else 10)
    events, size = stream.events(0, n_events), stream.size
    t, x, y, p = (events[column] for column in "txyp")
    version = name if name.startswith("evt") else None
    for_faery = np.rec.fromarrays([t, x, y, p], faery.EVENTS_DTYPE)
    for_eventcv = eventcv.from_numpy(np.stack([x, y, t, p], 1), sensor_size=size, time_unit="us")
    writers = {
        "evtools": partial(_evtools_write, name=name, size=size, events=evtools.Events(t, x, y, p)),
        "eventcv": lambda path: eventcv.save(for_eventcv, str(path), format=version),
        "faery": lambda path: faery.events_stream_from_array(for_faery, size).to_file(
            path, version=version, zero_t0=False
        ),
    }
    # evutils is no peer for AEDAT 4, since dv-processing and faery refuse its files.
    if name == "aedat4":
        store = dv.EventStore()
        writers["evtools"](data.work / "events.aedat4")
        for batch in _dv_batches(data.work / "events.aedat4"):
            store.add(batch)
        writers["dv-processing"] = partial(_dv_write, size=size, store=store)
    else:
        writers["evutils"] = partial(_evutils_write, name=name, size=size, events=events)
    if name == "dat":
        records = np.rec.fromarrays([t, x, y, p], np.dtype("i8,i2,i2,u1", align=True))
        records.dtype.names = tuple("txyp")
        writers["expelliarmus"] = partial(Wizard("dat").save, arr=records)
    paths = {peer: data.work / f"{peer}{TARGETS[name].suffixes[0]}" for peer in writers}

    def race_anew(peers):
        # A file that is written over must first be emptied, which is no part of the work.
        for peer in peers:
            paths[peer].unlink(missing_ok=True)
        return race({peer: partial(writers[peer], paths[peer]) for peer in peers}, 1)

    # These two compile on first use.
    race_anew(writers.keys() & {"evtools", "evutils"})
    finalists = _finalists(race_anew(writers))
    rounds = [race_anew(finalists) for _ in range(5)]
    best = {peer: min(each[peer] for each in rounds) for peer in finalists}
    _check_by_faery(stream, paths["evtools"], n_events)
    assert _sums(paths[_finalists(best)[1]]) == _sums(paths["evtools"])
    print_ratio(f"write {TARGETS[name].title} from memory, {stream.name}", best, 2, n_events)


def _converting(data, name):
    stream = data.dense
    source, n_events = stream.file("evt2" if name == "evt3" else "evt3", data.n_events // 2)
    ours, theirs = (data.work / f"{who}{TARGETS[name].suffixes[0]}" for who in ("ours", "theirs"))
    ours_command = "evtools", "convert", source, "-o", ours, "--to", name
    contenders = {"evtools": partial(Process, *ours_command, output=ours)}
    if name != "aedat4":
        script = sys.executable, "-c", _EVUTILS_CONVERT, source, theirs, *stream.size, name
        contenders["evutils"] = partial(Process, *script, output=theirs)
    # eventcv's command writes RAW only as EVT2, and DAT slower than evutils.
    if name in ("evt2", "aedat4"):
        contenders["eventcv"] = partial(
            Process, "eventcv", "convert", source, theirs, output=theirs
        )
    best = race(contenders, 1 if name == "aedat4" else 2)
    assert _sums(ours) == _sums(theirs) == _sums(source)
    print_ratio(f"`convert` {n_events // 10**6} million events to {TARGETS[name].title}", best, 2)
