from collections import Counter
from typing import Any, get_args

import click

from evtools.cli import options
from evtools.cli.display import commonest, counted, progress_bar, report_written, tell
from evtools.core.choices import LabelFormatName

_iou = click.option(
    "--iou", default=0.5, show_default=True, help="Boxes that overlap by more are one object."
)


@click.group()
def detect() -> None:
    """Run a trained detector, or export it.

    \b
    Example:
      evtools detect run run/ night.raw -o night.mp4
    """


@detect.command()
@click.argument("model", metavar="MODEL")
@click.argument("recordings", metavar="REC...", nargs=-1, required=True)
@options.output("A .json, .mp4 or .gif file, - for standard output, or a folder of labels.")
@click.option(
    "--to",
    type=click.Choice(get_args(LabelFormatName)),
    help="The labels' format.  [default: by extension; packed in a folder]",
)
@click.option(
    "--conf", type=float, metavar="X", help="The least score.  [default: 0.01; 0.25 in a video]"
)
@_iou
@options.classes
@click.option(
    "--at",
    metavar="WHERE",
    help="Where to look: frames, labels, triggers or a file of times.  [default: the frames, or "
    "else the labels, or else every 50ms]",
)
@click.option("--stride", "stride_us", type=options.DURATION, help="Look at regular times.")
@click.option("--with-teacher", is_flag=True, help="Merge in the teacher's boxes on the frames.")
@options.accelerator
@options.image_size
@options.inference_batch
@options.frame_timing
@options.selection
@options.force
@options.quiet
def run(model: str, recordings: tuple[str, ...], output: str, **keywords: Any) -> None:
    """Find objects in recordings.

    MODEL is the folder of a run, which needs only the events, or any detector of frames.

    \b
    Examples:
      evtools detect run run/ night.raw -o night.mp4
      evtools detect run run/ test/ --with-teacher -o predicted.json
    """
    import evtools
    from evtools.core.labels import class_names

    with progress_bar("Detecting", "windows") as progress:
        found = evtools.detect(model, recordings, output, progress=progress, **keywords)
    counts = Counter(name for each in found for name in class_names(each.boxes))
    n_times = sum(len(each.times) for each in found)
    by_class = f": {commonest(counts)}" if counts else ""
    tell(f"{counted(counts.total(), 'box', 'boxes')} at {counted(n_times, 'time')}{by_class}")
    report_written(output)


@detect.command()
@click.argument("run", metavar="RUN")
@options.output("A .onnx file.")
@click.option(
    "--size", type=options.SIZE, metavar="WxH", help="The sensor's.  [default: as in training]"
)
@click.option("--conf", default=0.25, show_default=True, help="The least score.")
@_iou
@options.force
@options.quiet
def export(run: str, output: str, **keywords: Any) -> None:
    """Write a run as an ONNX model.

    It takes one grid or frame of the sensor's size, and gives the boxes of `detect run`.

    \b
    Example:
      evtools detect export run/ -o model.onnx
    """
    import evtools

    evtools.export_onnx(run, output, **keywords)
    report_written(output)
