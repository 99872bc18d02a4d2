"""Progress on a terminal, and silence anywhere else."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

import click

from evtools.core.progress import Progress, Status, Watch, silent
from evtools.core.stdout import is_stdout
from evtools.core.wording import listed

if TYPE_CHECKING:
    import rich.progress

_UPDATE_SECONDS = 0.05
_LOG_SECONDS = 30
_LISTED = 8


def is_quiet() -> bool:
    return bool(click.get_current_context().meta.get("quiet"))


def tell(text: str) -> None:
    """A job's report, which a script sees too."""
    if not is_quiet():
        click.echo(text, err=True)


def is_watched() -> bool:
    return sys.stderr.isatty() and not is_quiet()


@contextmanager
def progress_bar(title: str, unit: str = "events") -> Iterator[Progress]:
    if not is_watched():
        yield silent
        return
    with _bars() as display:
        task = display.add_task(title, total=None, rate="")
        started = updated = monotonic()

        def advance(fraction: float, n_events: int) -> None:
            nonlocal updated
            if monotonic() - updated >= _UPDATE_SECONDS:
                updated = monotonic()
                rate = f"{scaled(n_events / (updated - started))}{unit}/s"
                display.update(task, total=1, completed=fraction, rate=rate)

        yield advance


@contextmanager
def stages() -> Iterator[Watch]:
    """For a long job. Without a terminal, a line now and then tells a log how far it is."""
    if not is_watched():
        told = monotonic()

        def log(status: Status) -> None:
            nonlocal told
            if monotonic() - told >= _LOG_SECONDS:
                told = monotonic()
                tell(f"{status.stage}: {status.fraction:.0%}  {status.facts}".rstrip())

        yield log
        return
    with _bars() as display:
        task, stage = display.add_task("Starting", total=None, rate=""), ""

        def show(status: Status) -> None:
            nonlocal stage
            if status.stage != stage:
                stage = status.stage
                display.reset(task, description=stage, total=1, rate="")
            display.update(task, completed=status.fraction, rate=status.facts)

        yield show


def _bars() -> rich.progress.Progress:
    import rich.console
    import rich.progress as bars

    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.fields[rate]}"),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=rich.console.Console(stderr=True),
        transient=True,
    )


def report_written(output: str, n_windows: int | None = None) -> None:
    if is_watched() and not is_stdout(output):
        path = Path(output)
        n_bytes = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
        windows = f"{counted(n_windows, 'window')}, " if n_windows else ""
        click.echo(f"Wrote {output} ({windows}{scaled(n_bytes)}B)", err=True)


def describe_outside(counts: Mapping[str, int]) -> str:
    """From `Alignment.counts`."""
    boxes = f" and {counts['n_boxes_dropped']:,} boxes" * bool(counts["n_boxes_dropped"])
    return (
        f"outside the common view: {counts['n_events_dropped']:,} of its events{boxes} (dropped), "
        f"{counts['n_ref_events_unseen']:,} of REF's (kept)"
    )


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def commonest(counts: Mapping[str, int]) -> str:
    return listed((f"{name} {count:,}" for name, count in Counter(counts).most_common()), _LISTED)


def scaled(number: float) -> str:
    """Three digits, a space and an SI prefix, ready for a unit."""
    prefixes = ["", "k", "M", "G", "T"]
    while number >= 999.5 and len(prefixes) > 1:
        number /= 1000
        del prefixes[0]
    return f"{number:.3g} {prefixes[0]}"
