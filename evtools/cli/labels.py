from typing import Any, get_args

import click

from evtools.cli import options
from evtools.cli.display import report_written
from evtools.core.choices import LabelFormatName


@click.command()
@click.argument("source", metavar="IN")
@options.output("A .json, .csv, _bbox.npy or .h5 file, a folder, or - for standard output.")
@click.option(
    "--to",
    type=click.Choice(get_args(LabelFormatName)),
    help="The format.  [default: by extension; a folder gets packed files]",
)
@click.option(
    "--recording",
    metavar="REC",
    help="What the labels describe, or a folder of those: for the frames' times and their size.",
)
@click.option(
    "--first-frame",
    type=click.IntRange(0, 1),
    metavar="0|1",
    help="The number of the first frame in IN.  [default: as its format and its names tell]",
)
@options.classes
@options.frame_timing
@options.selection
@options.force
@options.quiet
def labels(source: str, output: str, **keywords: Any) -> None:
    """Convert labels to another format.

    IN is COCO JSON, YOLO text, Prophesee's _bbox.npy, a MOT table, a packed file, or a folder of
    those. Pseudo-labels stay marked as such, and a note tells what a format cannot carry.

    \b
    Examples:
      evtools labels drive.h5 -o drive.json
      evtools labels runs/detect/predict/labels --recording walk.mp4 -o walk.json
      evtools labels MOT17-02/gt/gt.txt -o gt.json
      evtools labels drive.json -o yolo/ --to yolo --classes person,car
    """
    import evtools

    evtools.convert_labels(source, output, **keywords)
    report_written(output)
