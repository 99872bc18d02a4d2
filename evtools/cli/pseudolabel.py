from collections.abc import Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Any, get_args

import click

from evtools.cli import options
from evtools.cli.display import commonest, counted, progress_bar, report_written, tell
from evtools.core.choices import LabelFormatName, MergeName

if TYPE_CHECKING:
    from evtools.tasks.labelling.report import Pseudolabelled


@click.command()
@click.argument("recordings", metavar="REC...", nargs=-1, required=True)
@click.option(
    "-d",
    "--detector",
    "detectors",
    metavar="MODEL",
    multiple=True,
    required=True,
    help="An ultralytics checkpoint, hf:NAME, mtcnn, yunet:PATH or a run. One -d for each.",
)
@options.output("A .h5 file with the recording and its labels, a .json file, or a folder.")
@click.option(
    "--to",
    type=click.Choice(get_args(LabelFormatName)),
    help="The format.  [default: by extension; packed in a folder]",
)
@click.option(
    "--conf",
    metavar="LIST",
    multiple=True,
    help="The least score: one for all, one for each detector, or by name as in 0.8,yunet=0.6.  "
    "[default: 0.8]",
)
@click.option(
    "--iou", default=0.3, show_default=True, help="Boxes that overlap by more are one object."
)
@options.classes
@click.option(
    "--labels", metavar="FILE", multiple=True, help="Existing labels, which are always kept."
)
@click.option(
    "--ignore-own-labels",
    is_flag=True,
    help="Leave out the labels in the recording, as when scoring detectors against them.",
)
@click.option(
    "--merge",
    type=click.Choice(get_args(MergeName)),
    default="nms",
    show_default=True,
    help="Keep each object's best box, fuse its boxes, or keep every box.",
)
@click.option(
    "--min-votes", default=1, metavar="N", help="Keep only what this many detectors found."
)
@click.option("--temporal", is_flag=True, help="Fill short gaps, and drop one-frame flickers.")
@click.option("--max-gap", type=int, metavar="N", help="Fill up to N frames.  [default: 3]")
@click.option(
    "--min-length", type=int, metavar="N", help="Drop what is found in fewer frames.  [default: 2]"
)
@click.option("--every", default=1, metavar="N", help="Label only every Nth frame.")
@click.option(
    "--event-window",
    "event_window_us",
    type=options.DURATION,
    default="50ms",
    show_default=True,
    help="Count each box's events over this time before it; 0s counts none.",
)
@click.option("--sheet", metavar="FILE", help="Draw the frames where the detectors disagree most.")
@options.levels
@click.option(
    "--cache", metavar="DIR", help="Where raw outputs are kept.  [default: ~/.cache/evtools]"
)
@click.option("--no-cache", is_flag=True, help="Neither use nor keep raw outputs.")
@options.accelerator
@options.image_size
@options.inference_batch
@options.frame_timing
@options.selection
@click.option("--resume", is_flag=True, help="Skip the outputs that a folder already holds.")
@options.force
@options.quiet
def pseudolabel(
    recordings: tuple[str, ...],
    detectors: tuple[str, ...],
    output: str,
    no_cache: bool,
    **keywords: Any,
) -> None:
    """Label frames with an ensemble of detectors.

    Confident boxes of all detectors and any existing labels are merged within each class, and
    hold for the events too. Raw outputs are kept, so another threshold, or a run that was
    stopped, needs no new inference. --bands picks the channels of the frames.

    \b
    Examples:
      evtools pseudolabel street.aedat4 -d yolo11n.pt --classes person,car -o street.h5
      evtools pseudolabel clip.mp4 -d mtcnn -d yunet:yunet.onnx --temporal -o faces.json
      evtools pseudolabel clips/ -d crowd.pt -d mtcnn --classes head=face -o labelled/
    """
    import evtools

    ensemble = evtools.Ensemble(**{f.name: keywords.pop(f.name) for f in fields(evtools.Ensemble)})
    keywords["cache"] = not no_cache and (keywords["cache"] or True)
    keywords["event_window_us"] = keywords["event_window_us"] or None
    with progress_bar("Labelling", "frames") as progress:
        report = evtools.pseudolabel(
            recordings, output, detectors, ensemble, progress=progress, **keywords
        )
    tell("\n".join(_lines(report, len(detectors))))
    report_written(output)


def _lines(report: Pseudolabelled, n_detectors: int) -> Iterator[str]:
    yield (
        f"{counted(report.by_source.total(), 'box', 'boxes')} in "
        f"{counted(report.n_frames, 'frame')}, of which {report.n_empty:,} have none"
    )
    for title, counts in ("By class", report.by_class), ("By source", report.by_source):
        if counts:
            yield f"{title}: {commonest(counts)}"
    if report.n_without_events:
        yield f"Boxes with no events inside: {report.n_without_events:,}"
    if report.n_replaced:
        yield f"Earlier pseudo-labels replaced: {report.n_replaced:,}"
    if (n_saved := (n_results := report.n_frames * n_detectors) - report.n_inferred) > 0:
        yield f"Taken from saved outputs: {n_saved:,} of {n_results:,} results"
    if report.n_skipped:
        yield f"Skipped, as their outputs are there: {counted(report.n_skipped, 'recording')}"
