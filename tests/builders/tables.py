"""Text, NumPy, Parquet and Arrow files, written by their own libraries."""

import gzip
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from tests.builders.common import SIZE
from tests.reference import rows


def lines_of(events, template="{t},{x},{y},{p}"):
    return [
        template.format(t=t, s=f"{t // 10**6}.{t % 10**6:06d}", x=x, y=y, p=int(p > 0), sign=p)
        for t, x, y, p in rows(events)
    ]


def write_text(path, events, size=SIZE):
    header = f"t,x@{size[0]},y@{size[1]},on" if size else "t,x,y,p"
    path.write_text("\n".join([header, *lines_of(events), ""]))
    return path


def columns_of(events):
    return {"t": events.t, "x": events.x, "y": events.y, "p": events.p > 0}


def _sides(size):
    return {"width": size[0], "height": size[1]} if size else {}


def write_npy(path, events, size=None):
    with path.open("wb") as file:
        np.save(file, np.rec.fromarrays(list(columns_of(events).values()), names="t,x,y,p"))
    return path


def write_npz(path, events, size=SIZE):
    with path.open("wb") as file:
        np.savez(file, **columns_of(events), **_sides(size))
    return path


def _table(events, size):
    return pa.table(columns_of(events), metadata={k: str(v) for k, v in _sides(size).items()})


def write_parquet(path, events, size=SIZE):
    pq.write_table(_table(events, size), path, row_group_size=700)
    return path


def write_arrow(path, events, size=SIZE):
    table = _table(events, size)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=300)
    return path


def zip_of(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def wrapped(path, wrapper):
    """A compressed copy of a file, beside it."""
    target, data = path.with_name(f"{path.name}.{wrapper}"), path.read_bytes()
    if wrapper == "zip":
        return zip_of(target, {path.name: data})
    target.write_bytes({"gz": gzip.compress, "zst": zstandard.compress}[wrapper](data))
    return target
