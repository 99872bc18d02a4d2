"""Prophesee HDF5 beside evlib, the one peer that reads it without the vendor's plugin."""

import sys
from functools import partial
from importlib.util import find_spec

import h5py
import numpy as np
from streams import chunks, drain
from timing import Process, print_ratio, print_row, race

import evtools

_CHUNK_ROWS = 16_384


def ecf(data):
    if not find_spec("evlib"):
        print_row("decode ECF", "not timed: evlib has no build for this Python")
        return
    for name in "gen3_spinner", "gen3_triggers", "dvs128_moving_dark_box":
        sample = data.recordings / f"prophesee_hdf5/{name}.hdf5"
        long = _repeated(sample, data.work / f"{name}-long.hdf5", data.n_events // 50)
        for path in sample, long:
            n_events = _check(path)
            contenders = {
                "evtools": partial(drain, chunks, path),
                "evlib": partial(_with_evlib, path),
            }
            work = f"decode ECF, `{sample.name}`, {n_events:,} events"
            print_ratio(work, race(contenders, 5), 2, n_events)
    programs = {
        "evtools": f"import evtools; evtools.open({str(sample)!r}).read()",
        "evlib": f"import evlib; evlib.formats.load_events({str(sample)!r}).collect()",
    }
    contenders = {
        name: partial(Process, sys.executable, "-c", code) for name, code in programs.items()
    }
    print_ratio(f"start Python and read `{sample.name}`", race(contenders, 3))


def _with_evlib(path):
    import evlib

    return evlib.formats.load_events(str(path)).collect()


def _check(path):
    with evtools.open(path) as recording:
        ours = recording.read()
    theirs = _with_evlib(path)
    assert np.array_equal(ours.t, theirs["t"].dt.total_microseconds())
    assert np.array_equal(ours.x, theirs["x"]) and np.array_equal(ours.y, theirs["y"])
    assert np.array_equal(ours.p > 0, theirs["polarity"] > 0)
    return len(ours)


def _repeated(sample, path, at_least):
    """The vendor's own whole chunks again and again, with only their start times moved."""
    with h5py.File(sample) as source, h5py.File(path, "w") as file:
        table = source["CD/events"]
        rows = range(0, len(table), _CHUNK_ROWS)
        *chunks, last = (table.id.read_direct_chunk((row,))[1] for row in rows)
        period_us = _start_us(last) - _start_us(chunks[0])
        n_chunks = -(-at_least // _CHUNK_ROWS)
        file.attrs.update(source.attrs)
        copy = file.create_dataset(
            "CD/events",
            (n_chunks * _CHUNK_ROWS,),
            table.dtype,
            chunks=table.chunks,
            compression=0x8ECF,
            allow_unknown_filter=True,
        )
        for number in range(n_chunks):
            repeats, chunk = number // len(chunks), chunks[number % len(chunks)]
            start = (_start_us(chunk) + repeats * period_us).to_bytes(8, "little")
            copy.id.write_direct_chunk((number * _CHUNK_ROWS,), chunk[:4] + start + chunk[12:])
    return path


def _start_us(chunk):
    return int.from_bytes(chunk[4:12], "little")
