"""Peak memory of whole commands, on an input and on one ten times as long."""

import gzip
import shlex
import shutil

from timing import Process, print_row

from evtools.formats.targets import TARGETS


def memory(data):
    for command, stream in ("pack", data.sparse), ("voxelize", data.dense):
        sources = _sources(stream, data.n_events)
        _row(
            f"`{command}`, {stream.name}",
            [_run(command, path, data.work / "m.h5") for path in sources],
        )

    # The shorter input is past the 2^22 events that --hot-pixels holds.
    sources = _sources(data.dense, data.n_events // 2)
    noise = "--hot-pixels --background 5ms --refractory 1ms --scale 1/2".split()
    _row(
        "`filter` with four steps",
        [_run("filter", p, data.work / "m.raw", *noise) for p in sources],
    )
    _row("`info --check`", [Process("evtools", "info", path, "--check") for path in sources])
    line = "evtools convert {} -o - | evtools filter - -q --hot-pixels -o - | evtools info -"
    jobs = [Process("bash", "-c", line.format(shlex.quote(str(path)))) for path in sources]
    _row("the largest command of a pipe", jobs)

    for name, target in TARGETS.items():
        # These level off late: at the size where a kernel is loaded, and with many row groups.
        n_events = data.n_events * 4 if name in ("aedat4", "parquet") else data.n_events // 2
        sources = _sources(data.dense, n_events)
        outputs = [data.work / f"m{number}{target.suffixes[0]}" for number in range(2)]
        pairs = zip(sources, outputs, strict=True)
        _row(f"writing {target.title}", [_run("convert", *pair, "--to", name) for pair in pairs])
        _row(f"reading {target.title}", [Process("evtools", "info", path) for path in outputs])
        if name in ("csv", "packed"):
            jobs = [Process("evtools", "info", _gzipped(path)) for path in outputs]
            _row(f"reading {target.title} in gzip", jobs)
        for path in data.work.glob("m[01].*"):
            path.unlink()


def _sources(stream, n_events):
    return [stream.file("evt3", length)[0] for length in (n_events // 10, n_events)]


def _run(command, source, output, *options):
    return Process("evtools", command, source, "-o", output, *options, output=output)


def _gzipped(path):
    target = path.with_name(f"{path.name}.gz")
    with path.open("rb") as plain, gzip.open(target, "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)
    return target


def _row(work, jobs):
    short, long = (job.megabytes for job in jobs)
    met = long < min(500, 1.1 * short + 10)
    print_row(f"peak memory of {work}", f"{short:.0f} and {long:.0f} MB", target="flat", met=met)
