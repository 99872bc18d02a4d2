from typing import Any, get_args

import click

from evtools.cli import options
from evtools.cli.display import counted, progress_bar, tell
from evtools.core.choices import ExportFormat, ExportInput, SplitBy


@click.command()
@click.argument("recordings", metavar="REC...", nargs=-1, required=True)
@options.output("The folder to make.")
@click.option(
    "--format", type=click.Choice(get_args(ExportFormat)), default="yolo", show_default=True
)
@click.option(
    "--input",
    type=click.Choice(get_args(ExportInput)),
    help="What the pictures show.  [default: binary; frames where there are no events]",
)
@click.option("--labels", metavar="FILE", help="The labels.  [default: each recording's own]")
@click.option(
    "--duration",
    "duration_us",
    type=options.DURATION,
    default="50ms",
    show_default=True,
    help="The events before each labelled time that its picture shows.",
)
@options.levels
@click.option("--jpeg", is_flag=True, help="Save frames as JPEG: smaller than PNG, and lossy.")
@click.option("--val", default=0.2, show_default=True, help="The fraction for validation.")
@click.option("--test", default=0.0, show_default=True, help="The fraction for testing.")
@click.option(
    "--split-by",
    type=click.Choice(get_args(SplitBy)),
    default="auto",
    help="Hold out recordings, or a block of each.  [default: recordings, if there are enough]",
)
@click.option(
    "--gap",
    "gap_us",
    type=options.DURATION,
    help="The time left out between blocks.  [default: 1s, or 5% of a short recording]",
)
@click.option("--seed", default=0, show_default=True, help="Decides the splits.")
@click.option("--every", default=1, metavar="N", help="Take every Nth labelled time.")
@click.option("--min-score", type=float, help="Leave out boxes with a lower score.")
@click.option("--min-events", default=0, metavar="N", help="Leave out boxes with fewer events.")
@options.classes
@click.option("--landmarks/--no-landmarks", default=True, help="Keep landmarks as keypoints.")
@options.frame_timing
@options.selection
@options.force
@options.quiet
def export(recordings: tuple[str, ...], output: str, **keywords: Any) -> None:
    """Write a YOLO or COCO data set.

    Each labelled time gives one picture, of its frame or of the events before it. Splits go by
    recording or by blocks of time, so that neighbouring frames never fall into two.

    \b
    Examples:
      evtools export labelled/ -o faces/
      evtools export walk.mp4 --labels walk.json -o walk/ --format coco --every 5
      evtools export seq.h5 -o seq/ --input count --bands gray,ir --min-events 20
      yolo train data=faces/data.yaml model=yolo11n.pt
    """
    import evtools

    with progress_bar("Exporting", "pictures") as progress:
        done = evtools.export(recordings, output, progress=progress, **keywords)
    tell(f"Wrote {output}: {done.input}, {counted(done.n_channels, 'channel')}")
    for split, n_images in done.n_images.items():
        boxes = counted(done.n_boxes[split], "box", "boxes")
        tell(f"  {split}: {counted(n_images, 'picture')}, {boxes}")
    if done.n_in_gaps:
        tell(f"  left out between the splits: {counted(done.n_in_gaps, 'labelled time')}")
