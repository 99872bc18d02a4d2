from typing import Any, get_args

import click

from evtools.cli import options
from evtools.cli.display import progress_bar, tell
from evtools.core.choices import Flip
from evtools.core.units import format_seconds

# The shared options that OTHER may have its own value of.
_OWN = ("device", "bands", "size", "start", "end", "fps", "timestamps")


@click.command()
@click.argument("ref")
@click.argument("other")
@options.output("The .json file to write.")
@click.option("--preview", metavar="OUT", help="Draw before and after: .png, .jpg, .svg or .pdf.")
@click.option(
    "--use",
    metavar="KIND[,KIND]",
    help="Compare events or frames; give two for REF and OTHER.  [default: events if any]",
)
@click.option(
    "--checkerboard",
    type=options.SIZE,
    metavar="CxR",
    help="Start from a checkerboard with this many inner corners, such as 9x6.",
)
@click.option(
    "--flip",
    type=click.Choice(get_args(Flip)),
    help="The axes that OTHER has reversed, for a scene that is symmetric.  [default: found]",
)
@click.option(
    "--offset",
    "offset_us",
    type=options.SIGNED_DURATION,
    help="The known time to add to OTHER's; 0 for cameras on one clock.",
)
@click.option("--geometry", metavar="RIG", help="Keep a rig's homography, and find only the clock.")
@options.selection
@options.frame_timing
@options.force
@options.quiet
def align(ref: str, other: str, output: str, use: str | None, **keywords: Any) -> None:
    """Find how OTHER's pixels and clock map to REF's.

    The two cameras must see one scene from one point, as behind a beamsplitter. Each may give
    events or frames, in any band and at any resolution. If the scene does not determine the
    mirror, the homography and the clock, nothing is written.

    \b
    Examples:
      evtools align visible.aedat4 infrared.aedat4 -o rig.json --preview check.png
      evtools align events.raw thermal/ --other-fps 30 -o rig.json
      evtools align both.h5 both.h5 --other-device 1 -o rig.json
    """
    import evtools

    own = {name: value for name in _OWN if (value := keywords.pop(f"other_{name}")) is not None}
    if own.keys() & {"fps", "timestamps"}:
        own = {"fps": None, "timestamps": None} | own
    with progress_bar("Aligning") as progress:
        keywords |= {"use": use and use.lower().split(","), "other_selection": own}
        rig = evtools.align(ref, other, output, progress=progress, **keywords)
    mirrored = "mirrored" if rig.mirrored else "not mirrored"
    offset = format_seconds(rig.time_offset_us)
    tell(
        f"Compared    {rig.method}\n"
        f"View        {mirrored}, residual {rig.residual_px:.2f} px\n"
        f"Clock       offset {offset}, drift {rig.clock_drift_ppm:.1f} ppm\n"
        f"Confidence  {rig.confidence:.2f}"
    )


align.params[-2:-2] = [
    click.Option(
        [f"--other-{shared.name}"],
        type=shared.type,
        metavar=shared.metavar,
        help=f"As --{shared.name}, for OTHER alone.",
    )
    for shared in align.params
    if shared.name in _OWN
]
