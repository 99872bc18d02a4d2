"""What the commands that train share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

import click

from evtools.cli import options
from evtools.cli.display import stages, tell
from evtools.core.choices import Anchor, InputKind
from evtools.core.progress import Watch

if TYPE_CHECKING:
    from evtools.tasks.pairing.inputs import NetworkInput


class TakesManyAfterVal(click.Command):
    """`--val a.h5 b.h5`, as a shell's `val/*` gives it, must not train on b.h5."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for word in args:
            follows_one = spelled[-2:-1] == ["--val"] or "".join(spelled[-1:]).startswith("--val=")
            spelled += ["--val", word] if follows_one and not word.startswith("-") else [word]
        return super().parse_args(ctx, spelled)


held_out = options.together(
    click.option("--val", metavar="REC...", multiple=True, help="Recordings to score on."),
    click.option(
        "--val-share", type=float, metavar="X", help="Without --val, hold out this.  [default: 0.2]"
    ),
)
grid = options.together(
    click.option(
        "--bins",
        type=int,
        metavar="N",
        help="Slices of each band's grid.  [default: 10; 3 with a context]",
    ),
    click.option(
        "--count", type=int, metavar="N", help="Events in a window.  [default: 25000 for voxel]"
    ),
    click.option(
        "--duration",
        "duration_us",
        type=options.DURATION,
        help="Cut by time instead.  [default: 50ms for binary and histogram]",
    ),
    click.option(
        "--context",
        "context_us",
        type=options.DURATION,
        help="Add a voxel grid of 7 slices over this time; 0s adds none.  [default: unless an "
        "option sets the grid, the default recipe gives busy recordings up to 500ms]",
    ),
    click.option(
        "--anchor",
        type=click.Choice(get_args(Anchor)),
        help="Where in its window the time lies; end waits for no later event.  [default: center "
        "for voxel, or else end]",
    ),
    options.levels,
)
length = options.together(
    click.option("--epochs", type=int, metavar="N", help="End after this many epochs."),
    click.option("--steps", type=int, metavar="N", help="End after this many batches."),
    click.option("--batch-size", type=int, metavar="N", help="Samples in a step."),
    click.option("--lr", "learning_rate", type=float, metavar="X", help="The learning rate."),
)
ending = options.together(
    click.option("--seed", default=0, metavar="N", help="Of the weights, the order and the crops."),
    options.accelerator,
    options.image_size,
    options.frame_timing,
    options.selection,
    click.option("--resume", is_flag=True, help="Go on with what the output holds, if anything."),
    options.force,
    options.quiet,
)


def given(keywords: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove these from a command's keywords, and return those that have a value."""
    return {name: value for name in names if (value := keywords.pop(name)) is not None}


def take_input(
    keywords: dict[str, Any], kind: InputKind, earlier: NetworkInput | None = None
) -> NetworkInput | None:
    """Remove the options of `grid`. If any was given, bundle them over those of an earlier run."""
    from evtools.tasks.pairing.inputs import BINS_BESIDE_CONTEXT, NetworkInput

    seen = given(keywords, "bins", "count", "context_us", "duration_us", "anchor", "levels")
    if not seen:
        return None
    if earlier and earlier.kind == kind:
        if "count" in seen or "duration_us" in seen:
            seen = {"count": None, "duration_us": None} | seen
        return replace(earlier, **seen)
    if seen.get("context_us"):
        seen.setdefault("bins", BINS_BESIDE_CONTEXT)
    return NetworkInput(kind, **seen)


@contextmanager
def resumable() -> Iterator[Watch]:
    try:
        with stages() as watch:
            yield watch
    except KeyboardInterrupt:
        tell("To go on from the last checkpoint, repeat the command with --resume.")
        raise
