from collections import Counter
from typing import Any, get_args

import click

from evtools.cli import options, training
from evtools.cli.display import commonest, counted, progress_bar, report_written, tell
from evtools.core.choices import DetectorRecipeName, InputKind, LabelFormatName
from evtools.core.errors import SettingsError

_iou = click.option(
    "--iou", default=0.5, show_default=True, help="Boxes that overlap by more are one object."
)
_model = click.option(
    "--model",
    metavar="MODEL",
    help="A checkpoint (.pt), an earlier run, or to start from scratch an architecture: a .yaml "
    "or resnet18.  [default: yolo11n.yaml; resnet18 for ms-evs]",
)
_examples = options.together(
    training.held_out,
    click.option("--labels", metavar="FILE", help="Labels, in place of the recordings' own."),
    options.classes,
    click.option(
        "--min-events",
        default=1,
        metavar="N",
        show_default=True,
        help="In training, ignore a box with fewer events in it.",
    ),
    click.option("--every", default=1, metavar="N", help="Take only every Nth labelled time."),
)
_recipe = options.together(
    click.option(
        "--recipe",
        type=click.Choice(get_args(DetectorRecipeName)),
        default="default",
        help="The best that we found, or the paper's. The options below change any.",
    ),
    training.length,
    click.option("--epoch-size", type=int, metavar="N", help="Random samples in an epoch."),
    click.option("--momentum", type=float, metavar="X", help="Of SGD.  [default: 0.9]"),
    click.option("--crop", type=options.SIDES, metavar="N|WxH", help="The size of the crops."),
    click.option("--flip/--no-flip", default=None, help="Mirror half of them."),
    click.option("--degrees", type=float, metavar="X", help="Turn them by up to this."),
    click.option(
        "--guide/--no-guide",
        default=True,
        help="Also learn a pretrained model's features for the frames, where there are any.",
    ),
)


@click.group()
def detect() -> None:
    """Train a detector on labels, run it, or export it.

    \b
    Example:
      evtools detect train labelled/ --model yolo11n.pt -o run/
      evtools detect run run/ night.raw -o night.mp4
    """


@detect.command(cls=training.TakesManyAfterVal)
@click.argument("recordings", metavar="REC...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="RUN", help="The run's folder.")
@_model
@click.option(
    "--input",
    "kind",
    type=click.Choice(get_args(InputKind)),
    help="What the detector sees.  [default: an earlier run's own, or else binary]",
)
@training.grid
@_examples
@_recipe
@training.ending
def train(recordings: tuple[str, ...], output: str, model: str | None, **keywords: Any) -> None:
    """Train a detector on labelled recordings.

    It learns straight from the recordings, in the bands that --bands picks. Landmarks train too,
    where the labels have them. Unless given, --image-size is the sensor's own, within 256 and the
    model's, and --crop is fitted to the boxes; the ms-evs recipes fix both.

    \b
    Examples:
      evtools detect train labelled/ --model yolo11n.pt -o run/
      evtools detect train labelled/ --model graft/ -o tuned/
      evtools detect train faces/ --recipe ms-evs -o gray/
      evtools detect train rig/ --model gray/ --bands gray,ir --recipe ms-evs-finetune -o both/
    """
    import evtools
    from evtools.learn.supervised.train import earlier_run

    earlier, kind = earlier_run(model), keywords.pop("kind")
    own = earlier.input if earlier else None
    seen = training.take_input(keywords, kind or (own.kind if own else "binary"), own) or kind
    with training.resumable() as watch:
        report = evtools.train_detector(
            recordings, output, earlier or model, seen, watch=watch, **keywords
        )
    from evtools.learn.supervised.report import report_text

    tell(report_text(report))
    report_written(output)


@detect.command(cls=training.TakesManyAfterVal)
@click.argument("recordings", metavar="REC...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="DIR", help="A folder for the runs.")
@click.option(
    "--with",
    "choices",
    metavar="BANDS",
    multiple=True,
    default=["all"],
    help="The bands of one row, such as gray,ir. Give it once for each row.  [default: all]",
)
@click.option(
    "--input",
    "inputs",
    type=click.Choice(get_args(InputKind)),
    multiple=True,
    default=["frames", "binary"],
    help="The input of one column. Give it once for each.  [default: frames and binary]",
)
@_model
@options.levels
@_examples
@_recipe
@training.ending
def compare(recordings: tuple[str, ...], output: str, choices: Any, **keywords: Any) -> None:
    """Train on each choice of bands and input, and print a table of the scores.

    \b
    Example:
      evtools detect compare rig/ --with gray --with ir --with gray,ir -o runs/
    """
    import evtools
    from evtools.learn.supervised.comparing import table_text

    if keywords.pop("bands") is not None:
        raise SettingsError("give each choice of bands as --with, and not as --bands")
    with training.resumable() as watch:
        rows = evtools.compare_inputs(recordings, output, choices, watch=watch, **keywords)
    click.echo(table_text(rows), nl=False)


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

    counts, n_times = Counter[str](), 0

    def count(found: evtools.Labels) -> None:
        nonlocal n_times
        counts.update(class_names(found.boxes))
        n_times += len(found.times)

    with progress_bar("Detecting", "windows") as progress:
        evtools.detect(
            model, recordings, output, on_found=count, keep=False, progress=progress, **keywords
        )
    by_class = f": {commonest(counts)}" if counts else ""
    tell(f"{counted(counts.total(), 'box', 'boxes')} at {counted(n_times, 'time')}{by_class}")
    report_written(output)


@detect.command()
@click.argument("run", metavar="RUN")
@options.output("A .onnx file, or for a detector of RGB frames a .pt file.")
@click.option(
    "--size", type=options.SIZE, metavar="WxH", help="The sensor's.  [default: as in training]"
)
@click.option("--conf", default=0.25, show_default=True, help="The least score.")
@_iou
@options.force
@options.quiet
def export(run: str, output: str, **keywords: Any) -> None:
    """Write a run as an ONNX model, or as an ultralytics checkpoint.

    The ONNX model takes one grid or frame of the sensor's size, and gives the boxes of `detect
    run`. A checkpoint is for a detector of RGB frames, and can teach a graft.

    \b
    Example:
      evtools detect export run/ -o model.onnx
    """
    import evtools

    if output.lower().endswith(".pt"):
        told = click.get_current_context().get_parameter_source
        if any(told(name) != click.ParameterSource.DEFAULT for name in ("size", "conf", "iou")):
            raise SettingsError("--size, --conf and --iou go with a .onnx file")
        evtools.export_checkpoint(run, output, force=keywords["force"])
    else:
        evtools.export_onnx(run, output, **keywords)
    report_written(output)
