from typing import Any, get_args

import click

from evtools.cli import options
from evtools.cli.display import progress_bar, report_written
from evtools.core.choices import MotionName


def _number(name: str, keyword: str, metavar: str, text: str) -> options.Decorator:
    return click.option(name, keyword, type=float, metavar=metavar, help=text)


@click.command()
@click.argument("videos", metavar="VIDEO...", nargs=-1, required=True)
@options.output("The .h5 file to write, or a folder such as out/ for many inputs.")
@click.option(
    "--bands",
    "tracks",
    metavar="gray|each|LIST",
    default="gray",
    show_default=True,
    help="One stream of events, one for each channel, or some channels by number or name.",
)
@options.band_names
@_number(
    "--threshold", "threshold", "C", "The change of ln(brightness) for an event.  [default: 0.2]"
)
@_number("--threshold-on", "threshold_on", "C", "The same, for ON events alone.")
@_number("--threshold-off", "threshold_off", "C", "The same, for OFF events alone.")
@click.option("--ideal", is_flag=True, help="Switch off the next six, except those you give.")
@_number("--mismatch", "mismatch", "SHARE", "The spread of the pixels' thresholds.  [default: 0.1]")
@click.option(
    "--refractory",
    "refractory_us",
    type=options.DURATION,
    help="How long a pixel is silent after an event.  [default: 100us]",
)
@_number("--leak", "leak_hz", "HZ", "Steady ON events at each pixel.  [default: 0.05]")
@_number("--shot-noise", "shot_noise_hz", "HZ", "Random events at each pixel.  [default: 0.05]")
@_number("--bandwidth", "bandwidth_hz", "HZ", "The pixel's low pass; 0 is none.  [default: 300]")
@_number("--dark", "dark", "VALUE", "Linear below this, of 255.  [default: 20]")
@_number("--gamma", "gamma", "G", "Brightness is value^G; 2.2 linearises video.  [default: 1]")
@click.option(
    "--upsample",
    metavar="auto|off|N",
    default="auto",
    show_default=True,
    help="Steps along the optical flow between two frames.",
)
@click.option(
    "--no-cuts", "detect_cuts", flag_value=False, default=True, help="Do not look for scene cuts."
)
@click.option("--seed", type=int, default=0, show_default=True, help="For noise and a pan.")
@click.option("--motion", type=click.Choice(get_args(MotionName)), help="Move a still picture.")
@_number(
    "--amplitude",
    "amplitude_px",
    "PX",
    "How far it moves.  [default: 2.5% of its longer side, from 4; a pan 3 times that]",
)
@click.option(
    "--duration", "duration_us", type=options.DURATION, help="How long it moves.  [default: 300ms]"
)
@click.option("--n-frames", type=int, metavar="N", help="Frames to keep of it.  [default: 3]")
@click.option("--labels", metavar="FILE", help="The input's boxes: COCO JSON, or YOLO text.")
@click.option(
    "--no-frames", "keep_frames", flag_value=False, default=True, help="Do not store the frames."
)
@click.option("--drop-still", is_flag=True, help="Write nothing for a clip in which nothing moves.")
@options.frame_timing
@options.selection
@options.force
@options.quiet
def simulate(
    videos: tuple[str, ...], output: str, tracks: str, ideal: bool, upsample: str, **keywords: Any
) -> None:
    """Make events from a video, frames or photographs.

    VIDEO is a video, a folder of frames, a TIFF or NPY stack, a recording with frames or, with
    --motion, a picture. The output is a packed recording with the frames and their events.

    \b
    Examples:
      evtools simulate clip.mp4 -o seq.h5
      evtools simulate cube.tif -o seq.h5 --fps 60 --bands each
      evtools simulate photos/ -o out/ --motion saccade --labels coco.json
    """
    from dataclasses import fields

    import evtools
    from evtools.tasks.batch import BatchError

    given = {field.name: keywords.pop(field.name) for field in fields(evtools.Sensor)}
    make = evtools.Sensor.ideal if ideal else evtools.Sensor
    sensor = make(**{name: value for name, value in given.items() if value is not None})
    keywords |= {"bands": tracks, "upsample": int(upsample) if upsample.isdecimal() else upsample}
    try:
        with progress_bar("Simulating") as progress:
            done = evtools.simulate(videos, output, sensor, progress=progress, **keywords)
    except BatchError as error:
        # Not raised, so that the notes on the other inputs still show.
        click.echo("\n".join(f"Error: {line}" for line in str(error).splitlines()), err=True)
        click.get_current_context().meta["damaged"] = True
    else:
        if any(clip.output for clip in done.clips):
            report_written(output)


# These are about an input's events, which are not read.
_UNUSED = "bands", "size", "drop_outside", "columns"
simulate.params = [option for option in simulate.params if option.name not in _UNUSED]
