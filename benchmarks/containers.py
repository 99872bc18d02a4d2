"""Text, NumPy, Parquet and HDF5: reading and writing beside the peers and the bare libraries."""

import gzip
import shutil
import tempfile
from functools import partial

import eventcv
import faery
import h5py
import hdf5plugin
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import zstandard
from evutils.io import EventReader, EventWriter
from streams import check_file, chunks, drain
from timing import print_ratio, race

import evtools

WITHIN_A_TENTH = 0.9
BLOCK_ROWS = 2**20


def containers(data):
    read_text(data)
    read_arrays(data)
    read_hdf5(data)
    write(data)


def compare(work, stream, path, n_events, *groups):
    """Each group is some contenders and a target, and makes a row."""
    check_file(stream, path, n_events)
    everyone = {name: call for contenders, _ in groups for name, call in contenders.items()}
    best = race({"evtools": partial(drain, chunks, path)} | everyone, 3)
    for contenders, target in groups:
        print_ratio(work, {name: best[name] for name in ("evtools", *contenders)}, target, n_events)


def columns_of(stream, n_events):
    events = stream.events(0, n_events)
    return {name: np.ascontiguousarray(events[name]) for name in "txyp"}


def write_table(table, path, separator, header):
    with path.open("wb") as file:
        file.write(header)
        options = pa.csv.WriteOptions(
            include_header=False, delimiter=separator, quoting_style="none"
        )
        pa.csv.write_csv(pa.table(table), file, options)


def read_with_pyarrow(path, separator):
    options = pa.csv.ReadOptions(autogenerate_column_names=separator == " ")
    return pa.csv.read_csv(path, options, pa.csv.ParseOptions(delimiter=separator))


def read_with_faery(path):
    return drain(faery.events_stream_from_file, path)


def read_text(data):
    n_events = data.n_events // 25
    columns, path = columns_of(data.dense, n_events), data.work / "events.csv"
    write_table(columns, path, ",", b"t,x,y,p\n")
    peers = {
        "pyarrow": partial(read_with_pyarrow, path, ","),
        "faery": partial(read_with_faery, path),
        "evutils": partial(drain, EventReader, path, n_events=BLOCK_ROWS),
    }
    groups = ({"eventcv": partial(eventcv.load, str(path))}, 3), (peers, None)
    compare(f"read CSV in microseconds, {data.dense.name}", data.dense, path, n_events, *groups)

    columns, path = columns_of(data.street, n_events), data.work / "seconds.txt"
    nanoseconds = pa.array(columns["t"] * 1000 + 10**9).cast(pa.decimal128(19, 0))
    write_table(columns | {"t": nanoseconds.view(pa.decimal128(19, 9))}, path, " ", b"")
    peers = {"pyarrow": partial(read_with_pyarrow, path, " ")}
    groups = ({"eventcv": partial(eventcv.load, str(path))}, 3), (peers, None)
    compare(f"read RPG text in seconds, {data.street.name}", data.street, path, n_events, *groups)

    zipped = path.with_suffix(".txt.gz")
    zipped.write_bytes(gzip.compress(path.read_bytes(), 1))
    peers = {"pyarrow": partial(read_with_pyarrow, zipped, " ")}
    compare("read the same, gzipped", data.street, zipped, n_events, (peers, None))


def load_npz(path):
    with np.load(path) as archive:
        return [archive[name] for name in "txyp"]


def parquet_batches(path):
    return pq.ParquetFile(path).iter_batches(2**17)


def arrow_batches(path):
    return pa.ipc.open_stream(pa.OSFile(str(path)))


def read_arrays(data):
    stream, n_events = data.sparse, data.n_events // 5
    columns = columns_of(stream, n_events)
    npy, npz, deflated, parquet, arrow = (
        data.work / name for name in ("a.npy", "a.npz", "b.npz", "a.parquet", "a.arrows")
    )
    np.save(npy, np.rec.fromarrays(list(columns.values()), names=list(columns)))
    np.savez(npz, **columns)
    np.savez_compressed(deflated, **{name: c[: n_events // 10] for name, c in columns.items()})
    pq.write_table(pa.table(columns), parquet)
    evtools.convert(npz, arrow, size=stream.size, force=True)
    for title, path, length, library in [
        ("NPY", npy, n_events, {"np.load": partial(np.load, npy)}),
        ("NPZ", npz, n_events, {"np.load": partial(load_npz, npz)}),
        ("compressed NPZ", deflated, n_events // 10, {"np.load": partial(load_npz, deflated)}),
        (
            "Parquet",
            parquet,
            n_events,
            {
                "pyarrow, whole": partial(pq.read_table, parquet),
                "pyarrow, batches": partial(drain, parquet_batches, parquet),
            },
        ),
        ("an Arrow stream", arrow, n_events, {"pyarrow": partial(drain, arrow_batches, arrow)}),
    ]:
        groups = [(library, WITHIN_A_TENTH)]
        if path == npy:
            groups.append(({"np.load + columns": partial(load_columns, npy)}, None))
        compare(f"read {title}, {stream.name}", stream, path, length, *groups)


def as_events(blocks):
    """The least that makes events of stored seconds: no check, and no sorting."""
    t, x, y, p = blocks if len(blocks) > 1 else (blocks[0][:, n] for n in (2, 0, 1, 3))
    x, y = (column.astype(np.uint16, copy=False) for column in (x, y))
    return np.rint(t * 1e6).astype(np.int64), x, y, p > 0


def load_columns(path):
    table = np.load(path)
    return [table[name].copy() for name in "txyp"]


def read_with_h5py(path, names, convert=list):
    with h5py.File(path) as file:
        datasets = [file[name] for name in names]
        for start in range(0, len(datasets[0]), BLOCK_ROWS):
            convert([dataset[start : start + BLOCK_ROWS] for dataset in datasets])


def unpack_and_read(*arguments):
    path, *others = arguments
    with path.open("rb") as packed, tempfile.NamedTemporaryFile() as plain:
        shutil.copyfileobj(zstandard.open(packed), plain, 2**20)
        plain.flush()
        read_with_h5py(plain.name, *others)


def read_hdf5(data):
    stream, n_events = data.davis, data.n_events // 10
    t, x, y, p = columns_of(stream, n_events).values()
    blosc = {"chunks": (40_000,), **hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.SHUFFLE)}

    def leaves(group, names, *columns):
        return {f"{group}/{name}": column for name, column in zip(names, columns, strict=True)}

    seconds = "ts", "xs", "ys", "ps"
    layouts = {
        "DSEC (Blosc)": (leaves("events", "txyp", t.astype("u4"), x, y, p), blosc),
        "RVT (Blosc)": (leaves("events", "txyp", t, x, y, p.astype("i2")), blosc),
        "M3ED (LZF)": (
            leaves("prophesee/left", "txyp", t, x, y, p.astype("i1")),
            {"chunks": (40_000,), "compression": "lzf"},
        ),
        "MVSEC (plain)": ({"davis/left/events": np.stack([x, y, t / 1e6, 2.0 * p - 1], 1)}, {}),
        "event_utils (plain)": (
            leaves("events", seconds, t / 1e6, x.astype("i2"), y.astype("i2"), p > 0),
            {"chunks": (2**14,)},
        ),
        "v2e (gzip)": (
            {"events": np.stack([t, x, y, p], 1).astype("u4")},
            {"chunks": (1024, 1), "compression": "gzip"},
        ),
        "MS-EVS .h5.zst": (leaves("device0/events", seconds, t / 1e6, x, y, p), {}),
    }
    for title, (datasets, options) in layouts.items():
        path, read = data.work / "dialect.h5", read_with_h5py
        with h5py.File(path, "w") as file:
            for name, values in datasets.items():
                file.create_dataset(name, data=values, **options)
        if title.endswith(".zst"):
            path.write_bytes(zstandard.compress(path.read_bytes()))
            read = unpack_and_read
        groups = [({"h5py": partial(read, path, datasets)}, WITHIN_A_TENTH)]
        if title.endswith(("(plain)", ".zst")):
            groups.append(({"h5py + astype": partial(read, path, datasets, as_events)}, None))
        compare(f"read {title}, {stream.name}", stream, path, n_events, *groups)


def convert_with_eventcv(source, output):
    eventcv.save(eventcv.load(str(source)), str(output))


def convert_with_faery(source, output):
    faery.events_stream_from_file(source).to_file(output)


def convert_with_evutils(source, output, size):
    with EventWriter(output, width=size[0], height=size[1]) as writer:
        for events in EventReader(source, n_events=BLOCK_ROWS):
            writer.write(events)


def convert_with_pyarrow(source, output, _size):
    writer = None
    for events in EventReader(source, n_events=BLOCK_ROWS):
        table = pa.table({name: np.ascontiguousarray(events[name]) for name in "txyp"})
        writer = writer or pq.ParquetWriter(output, table.schema)
        writer.write_table(table)
    writer.close()


def write(data):
    """From an EVT2 file, which every contender decodes for itself."""
    stream = data.dense
    source, n_events = stream.file("evt2", data.n_events // 10)
    by_evutils = partial(convert_with_evutils, size=stream.size)
    for name, suffix, peers in [
        (
            "csv",
            "csv",
            {"faery": convert_with_faery, "eventcv": convert_with_eventcv, "evutils": by_evutils},
        ),
        ("npz", "npz", {"eventcv": convert_with_eventcv, "evutils": by_evutils}),
        ("parquet", "parquet", {"evutils + pyarrow": partial(convert_with_pyarrow, _size=None)}),
        ("dsec", "h5", {"eventcv": convert_with_eventcv, "evutils": by_evutils}),
    ]:
        ours, theirs = data.work / f"ours.{suffix}", data.work / f"peer.{suffix}"
        contenders = {peer: partial(convert, source, theirs) for peer, convert in peers.items()}
        best = race(
            {"evtools": partial(evtools.convert, source, ours, to=name, force=True)} | contenders, 3
        )
        check_file(stream, ours, n_events)
        print_ratio(f"convert EVT2 to {name}, {stream.name}", best, 2, n_events)
