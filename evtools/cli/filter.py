from collections.abc import Iterator
from textwrap import fill
from typing import TYPE_CHECKING, Any

import click

from evtools.cli import options
from evtools.cli.display import progress_bar, report_written, tell

if TYPE_CHECKING:
    from evtools.tasks.filter_chain import FilterReport

_MAX_LISTED_PIXELS = 100


@click.command()
@click.argument("recording", metavar="REC")
@options.recording_output
@click.option("--hot-pixels", is_flag=True, help="Remove pixels far busier than those around them.")
@click.option(
    "--hot-ratio",
    type=float,
    metavar="N",
    help="How many times busier a hot pixel is; lower finds more.  [default: 5]",
)
@click.option(
    "--hot-learn",
    "hot_learn_us",
    type=options.DURATION,
    help="Judge hot pixels once, by this much of the start.  [default: as the events come]",
)
@click.option(
    "--background",
    "background_us",
    type=options.DURATION,
    help="Keep an event only if one of its 8 neighbours fired within this time before it.",
)
@click.option(
    "--refractory",
    "refractory_us",
    type=options.DURATION,
    help="Remove an event that comes sooner than this after its pixel's last.",
)
@click.option(
    "--refractory-from",
    type=click.Choice(["kept", "any"]),
    default="kept",
    show_default=True,
    help="Count from the pixel's last kept event, or from any as jAER and tonic do.",
)
@click.option("--polarity", metavar="on|off", help="Keep only this polarity.")
@click.option("--rectify", metavar="MAP", help="Move pixels by a DSEC rectify_map.h5, or a .npy.")
@click.option("--crop", metavar="X,Y,W,H", help="Keep this rectangle; also written WxH+X+Y.")
@click.option(
    "--flip", multiple=True, metavar="x|y|xy", help="x swaps left and right, and y top and bottom."
)
@click.option("--rotate", metavar="90|180|270", help="Turn clockwise.")
@click.option("--scale", metavar="FACTOR|WxH", help="Shrink, such as by 0.5 or 1/3, or to 320x240.")
@options.selection
@options.force
@options.quiet
def filter(recording: str, output: str, **keywords: Any) -> None:
    """Remove noise; crop, flip, rotate, shrink or rectify.

    The time range comes first, and then the steps in the order in which they are listed below.
    Frames and boxes follow the events. REC may be - for standard input.

    \b
    Examples:
      evtools filter drive.raw -o clean.raw --hot-pixels --background 5ms
      evtools filter seq.h5 -o small.h5 --crop 40,0,260,260 --scale 1/2
      evtools filter events.h5 -o part.h5 --rectify rectify_map.h5 --start 2s --end 5s
      evtools filter drive.raw --hot-pixels -o - | evtools voxelize - -o voxels.h5
    """
    from dataclasses import fields

    import evtools

    keywords["flip"] = ",".join(keywords["flip"]) or None
    names = [field.name for field in fields(evtools.Filters)]
    filters = evtools.Filters(**{name: keywords.pop(name) for name in names})
    with progress_bar("Filtering") as progress:
        reports = evtools.filter(recording, output, filters, progress=progress, **keywords).reports
    for number, report in enumerate(reports):
        heading = [f"Device {number}"] * (len(reports) > 1)
        lines = _counts(report, bool(keywords["start"]), bool(keywords["end"]))
        tell("\n".join([*heading, *lines, *_hot_pixels(report)]))
    report_written(output)


def _counts(report: FilterReport, has_start: bool, has_end: bool) -> Iterator[str]:
    is_counted = report.n_before_start is not None
    removed = {"--start": report.n_before_start or 0} if is_counted else {}
    n_read = report.n_given + sum(removed.values())

    def share(n_events: int) -> str:
        return f"{n_events:,} ({n_events / max(n_read, 1):.1%})"

    unread = ["before --start"] * (has_start and not is_counted) + ["after --end"] * has_end
    yield f"Read {n_read:,} events" + f", not counting those {' or '.join(unread)}" * bool(unread)
    for step, n_events in (removed | report.removed).items():
        yield f"  {step:<10}  removed {share(n_events)}"
    yield f"Kept {share(report.n_kept)}"
    if report.n_boxes_removed:
        yield f"Boxes removed, as they lie outside the output: {report.n_boxes_removed:,}"


def _hot_pixels(report: FilterReport) -> Iterator[str]:
    for band, pixels in report.hot_pixels.items():
        listing = " ".join(f"{x},{y}" for x, y in pixels[:_MAX_LISTED_PIXELS])
        more = len(pixels) - _MAX_LISTED_PIXELS
        title = f"{len(pixels) or 'No'} hot pixel{'s' * (len(pixels) != 1)}"
        title += f" in band {band}" * (band is not None) + " at x,y: " * bool(pixels)
        yield fill(
            title + listing + f" and {more:,} more" * (more > 0), 100, subsequent_indent="  "
        )
