from typing import Any, get_args

import click

from evtools.cli import options
from evtools.cli.display import progress_bar, report_written
from evtools.core.choices import BoxColor, StyleName


@click.command()
@click.argument("recording", metavar="REC", required=False)
@options.output("A .h5, .npy, .gif or .mp4 file, or a folder for PNGs.")
@click.option(
    "--style", type=click.Choice(get_args(StyleName)), default="binary", show_default=True
)
@click.option(
    "--decay",
    type=options.DURATION,
    help="The time surface's decay constant.  [default: a third of the window]",
)
@click.option(
    "--boxes",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Draw the recording's labels, or those in this file.",
)
@click.option(
    "--box-color",
    type=click.Choice(get_args(BoxColor)),
    default="source",
    show_default=True,
    help="A colour for each source or each class, or all green as final labels.",
)
@click.option(
    "--fps",
    type=float,
    help="A video's frame rate, and that of frames with no times.  [default: real time, 1 to 50]",
)
@options.levels
@options.frame_layout
@options.windows
@options.selection
@options.force
@options.quiet
def render(
    recording: str | None,
    output: str,
    style: StyleName,
    decay: int | None,
    boxes: str | None,
    **keywords: Any,
) -> None:
    """Draw an image for each window.

    The default is the MS-EVS binary frame: white wherever an event fell in 50 ms. `polarity`
    draws ON green and OFF red, and `overlay` draws that on the camera's frames. `frames`
    shows those alone, also of a video or a folder. Pictures of several bands are in false colour,
    with the longest wavelength red.

    Boxes are red from MTCNN, blue from YOLO and yellow for existing labels.

    \b
    Examples:
      evtools render drive.raw -o frames.h5
      evtools render drive.raw -o drive.mp4 --style polarity --duration 20ms
      evtools render street.aedat4 -o frames/ --style overlay --at frames
      evtools render seq.h5 -o seq.mp4 --bands gray,ir
      evtools render seq.h5 -o check.mp4 --boxes
      evtools render clip.mp4 -o check.mp4 --boxes labels.json
    """
    import evtools

    if recording is None:
        if not boxes:
            raise click.UsageError("Missing argument 'REC'.")
        # In `--boxes seq.h5`, the option took the recording.
        recording, boxes = boxes, ""
    keywords["boxes"] = boxes or boxes is not None
    windows = options.take_windows(keywords)
    with progress_bar("Rendering") as progress:
        image = evtools.EventImage(style, decay)
        n_windows = evtools.render(recording, output, image, windows, progress=progress, **keywords)
    report_written(output, n_windows)
