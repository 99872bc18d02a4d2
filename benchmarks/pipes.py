"""Three commands in a pipe."""

import shlex
from functools import partial

import h5py
import numpy as np
from timing import Process, print_row, race

TARGET = 50e6
_FILTER = "evtools convert {source} -o - | evtools filter - -q {options} -o - | "


def pipes(data):
    output, direct = data.work / "piped.h5", data.work / "direct.h5"
    voxelize = f"evtools voxelize - -o {shlex.quote(str(output))}"
    files = [data.dense.file("evt3", data.n_events * n) for n in (1, 4)]
    for title, options, last in [
        ("`convert`, `filter --hot-pixels`, `voxelize`", "--hot-pixels", voxelize),
        ("`convert`, `filter --hot-pixels`, `convert`", "--hot-pixels", "evtools convert - -o -"),
        ("`convert`, `filter --refractory 1ms`, `voxelize`", "--refractory 1ms", voxelize),
    ]:
        for source, n_events in files[::-1]:
            line = _FILTER.format(source=shlex.quote(str(source)), options=options) + last
            job = partial(Process, "bash", "-o", "pipefail", "-c", line, output=output)
            rate = n_events / race({"evtools": job}, 3)["evtools"]
            work = f"pipe of {title}, {n_events // 10**6} million events"
            print_row(work, f"{rate / 1e6:.0f} Mev/s", target="50 Mev/s", met=rate >= TARGET)
        if last == voxelize:
            filtered = data.work / "filtered.raw"
            Process("evtools", "filter", source, *options.split(), "-o", filtered, output=filtered)
            Process("evtools", "voxelize", filtered, "-o", direct, output=direct)
            with h5py.File(output) as piped, h5py.File(direct) as stored:
                assert np.array_equal(piped["n_events"], stored["n_events"])
                assert np.array_equal(piped["voxels"][-1], stored["voxels"][-1])
