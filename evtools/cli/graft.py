from typing import TYPE_CHECKING, Any, get_args

import click

from evtools.cli import options, training
from evtools.cli.display import progress_bar, report_written, tell
from evtools.core.choices import InputKind, RecipeName
from evtools.core.errors import SettingsError

if TYPE_CHECKING:
    from evtools.learn.grafting.recipes import Recipe


@click.group()
def graft() -> None:
    """Turn a frame detector into an event or thermal one, with no labels.

    \b
    Example:
      evtools graft train drive.aedat4 --teacher yolo11n.pt -o run/
    """


@graft.command(cls=training.TakesManyAfterVal)
@click.argument("recordings", metavar="REC...", nargs=-1, required=True)
@click.option(
    "--teacher", metavar="MODEL", required=True, help="An ultralytics checkpoint, or hf:NAME."
)
@click.option("-o", "--output", required=True, metavar="RUN", help="The run's folder.")
@training.held_out
@click.option("--labels", metavar="FILE", help="Labels to score against; training uses none.")
@click.option("--ignore-own-labels", is_flag=True, help="Do not score against stored labels.")
@options.classes
@click.option(
    "--input",
    "kind",
    type=click.Choice(get_args(InputKind)),
    help="What the graft sees: events, or another camera's frames.  [default: voxel]",
)
@click.option(
    "--paired",
    metavar="PATH",
    multiple=True,
    help="The other camera's pictures or videos, matched to REC by name. Implies --input frames.",
)
@training.grid
@click.option("--every", default=1, metavar="N", help="Take only every Nth frame.")
@click.option("--teacher-device", type=int, metavar="N", help="The camera that the teacher sees.")
@click.option("--teacher-bands", metavar="LIST", help="The channels of its frames.")
@click.option("--teacher-levels", type=options.LEVELS, help="As --levels, for its frames.")
@click.option(
    "--front",
    metavar="LAYER",
    help="Where the front ends: a number, S1 to S3, or a module.  [default: as late as it can]",
)
@click.option("--middle", metavar="LAYER", help="Where the middle ends.  [default: a stage on]")
@click.option(
    "--recipe",
    type=click.Choice(get_args(RecipeName)),
    default="default",
    help="The best that we found, or the paper's. The options below change either.",
)
@training.length
@click.option("--crop", type=int, metavar="N", help="The side of the crops.  [default: 224]")
@click.option("--losses", metavar="LIST", help="Any of recon, eval and style (FRL, FEL and FSL).")
@click.option("--gamma-h", type=float, metavar="X", help="The weight of the front's style loss.")
@click.option("--controls/--no-controls", default=True, help="Also score the two controls.")
@training.ending
def train(recordings: tuple[str, ...], output: str, teacher: str, **keywords: Any) -> None:
    """Train a new front for a detector, on recordings with frames.

    The front learns to give, from events, the features that the teacher's own gives from the
    frames. The rest of the network stays frozen. --device and --bands pick what the graft sees.

    \b
    Examples:
      evtools graft train drive.aedat4 --teacher yolo11n.pt -o run/
      evtools graft train day1/ --val day2/ --teacher yolov3u.pt --recipe paper -o run/
      evtools graft train visible/ --paired thermal/ --teacher yolo11n.pt -o run/
    """
    import evtools

    kind: Any = keywords.pop("kind") or ("frames" if keywords["paired"] else "voxel")
    network_input = training.take_input(keywords, kind)
    if network_input is None and (kind != "voxel" or keywords["paired"]):
        network_input = evtools.NetworkInput(kind)
    recipe = _recipe(keywords)
    with training.resumable() as watch:
        report = evtools.graft(
            recordings, output, teacher, network_input, recipe, watch=watch, **keywords
        )
    from evtools.learn.grafting.report import report_text

    tell(report_text(report))
    report_written(output)


@graft.command()
@click.argument("run", metavar="RUN")
@click.argument("recording", metavar="REC")
@options.output("A .png or .jpg file.")
@click.option("--time", type=options.POSITION, help="Written as --start is.  [default: midway]")
@click.option("--steps", default=1_000, show_default=True, help="Of Adam, on the pixels.")
@click.option("--smoothing", default=5.0, show_default=True, help="The total variation's weight.")
@click.option("--compare", is_flag=True, help="Put what the graft saw on the left.")
@click.option("--seed", default=0, metavar="N", help="Of the noise that the picture starts from.")
@options.accelerator
@options.frame_timing
@options.selection
@options.force
@options.quiet
def decode(run: str, recording: str, output: str, **keywords: Any) -> None:
    """Recover a picture from a graft's features.

    It is the picture for which the teacher's front gives the most similar features, and so
    shows what the graft tells the rest of the network.

    \b
    Example:
      evtools graft decode run/ night.raw --time 12s --compare -o decoded.png
    """
    import evtools

    with progress_bar("Decoding", "steps") as progress:
        evtools.decode(run, recording, output, progress=progress, **keywords)
    report_written(output)


def _recipe(keywords: dict[str, Any]) -> Recipe:
    from dataclasses import replace

    from evtools import Losses, Recipe

    recipe = Recipe.named(keywords.pop("recipe"))
    names, side = keywords.pop("losses"), keywords.pop("crop")
    losses = recipe.losses if names is None else Losses.named(names)
    if keywords["gamma_h"] is not None and not losses.gamma_r:
        raise SettingsError("--gamma-h weighs the style loss. Add style to --losses")
    return replace(
        recipe,
        schedule=replace(
            recipe.schedule, **training.given(keywords, "batch_size", "learning_rate")
        ),
        losses=replace(losses, **training.given(keywords, "gamma_h")),
        crops=recipe.crops if side is None else replace(recipe.crops, side=side),
    )
