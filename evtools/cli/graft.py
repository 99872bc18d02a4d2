from typing import TYPE_CHECKING, Any, get_args

import click

from evtools.cli import options
from evtools.cli.display import progress_bar, report_written, stages, tell
from evtools.core.choices import Anchor, InputKind, RecipeName
from evtools.core.errors import SettingsError

if TYPE_CHECKING:
    from evtools.learn.grafting.recipes import Recipe


class _TakesManyAfterVal(click.Command):
    """`--val a.h5 b.h5`, as a shell's `val/*` gives it, must not train on b.h5."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for word in args:
            follows_one = spelled[-2:-1] == ["--val"] or "".join(spelled[-1:]).startswith("--val=")
            spelled += ["--val", word] if follows_one and not word.startswith("-") else [word]
        return super().parse_args(ctx, spelled)


@click.group()
def graft() -> None:
    """Turn a frame detector into an event or thermal one, with no labels.

    \b
    Example:
      evtools graft train drive.aedat4 --teacher yolo11n.pt -o run/
    """


@graft.command(cls=_TakesManyAfterVal)
@click.argument("recordings", metavar="REC...", nargs=-1, required=True)
@click.option(
    "--teacher", metavar="MODEL", required=True, help="An ultralytics checkpoint, or hf:NAME."
)
@click.option("-o", "--output", required=True, metavar="RUN", help="The run's folder.")
@click.option("--val", metavar="REC...", multiple=True, help="Recordings to score on.")
@click.option(
    "--val-share", type=float, metavar="X", help="Without --val, hold out this.  [default: 0.2]"
)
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
@click.option(
    "--bins",
    type=int,
    metavar="N",
    help="Slices of each band's grid.  [default: 10; 3 with a context]",
)
@click.option("--count", type=int, metavar="N", help="Events in a grid.  [default: 25000]")
@click.option(
    "--context",
    "context_us",
    type=options.DURATION,
    help="Add a grid of 7 slices over this time; 0s adds none.  [default: unless an option sets "
    "the grid, the default recipe gives busy recordings up to 500ms]",
)
@click.option("--duration", "duration_us", type=options.DURATION, help="Cut by time instead.")
@click.option(
    "--anchor",
    type=click.Choice(get_args(Anchor)),
    help="Where in its window the frame lies; end waits for no later event.  [default: center]",
)
@options.levels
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
@click.option("--epochs", type=int, metavar="N", help="Passes over the pairs.")
@click.option("--steps", type=int, metavar="N", help="End after this many batches.")
@click.option("--batch-size", type=int, metavar="N", help="Pairs in a step.")
@click.option("--lr", "learning_rate", type=float, metavar="X", help="The learning rate.")
@click.option("--crop", type=int, metavar="N", help="The side of the crops.  [default: 224]")
@click.option("--losses", metavar="LIST", help="Any of recon, eval and style (FRL, FEL and FSL).")
@click.option("--gamma-h", type=float, metavar="X", help="The weight of the front's style loss.")
@click.option("--seed", default=0, metavar="N", help="Of the weights, the order and the crops.")
@click.option("--controls/--no-controls", default=True, help="Also score the two controls.")
@options.accelerator
@options.image_size
@options.frame_timing
@options.selection
@click.option("--resume", is_flag=True, help="Go on with the run in RUN, if there is one.")
@options.force
@options.quiet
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
    from evtools.tasks.pairing.inputs import BINS_BESIDE_CONTEXT

    seen = _given(
        keywords, "kind", "bins", "count", "context_us", "duration_us", "anchor", "levels"
    )
    kind = seen.pop("kind", "frames" if keywords["paired"] else "voxel")
    if seen.get("context_us"):
        seen.setdefault("bins", BINS_BESIDE_CONTEXT)
    is_usual = kind == "voxel" and not (seen or keywords["paired"])
    network_input = None if is_usual else evtools.NetworkInput(kind, **seen)
    recipe = _recipe(keywords)
    try:
        with stages() as watch:
            report = evtools.graft(
                recordings, output, teacher, network_input, recipe, watch=watch, **keywords
            )
    except KeyboardInterrupt:
        tell("To go on from the last checkpoint, repeat the command with --resume.")
        raise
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


def _given(keywords: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove these from a command's keywords, and return those that have a value."""
    return {name: value for name in names if (value := keywords.pop(name)) is not None}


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
        schedule=replace(recipe.schedule, **_given(keywords, "batch_size", "learning_rate")),
        losses=replace(losses, **_given(keywords, "gamma_h")),
        crops=recipe.crops if side is None else replace(recipe.crops, side=side),
    )
