from typing import Any

import click

from evtools.cli import options
from evtools.cli.display import describe_outside, progress_bar, report_written, tell


@click.command()
@click.argument("recordings", metavar="REC...", nargs=-1)
@options.output("The .h5 file to write.")
@click.option(
    "--align",
    metavar="RIG",
    multiple=True,
    help="A rig.json that puts a device on the first one's clock and pixels. Give one for each "
    "further device, in order.",
)
@click.option(
    "--same-clocks",
    is_flag=True,
    help="Use a rig's clock offset on other takes: for synchronised cameras, or cut or filtered "
    "copies.",
)
@click.option(
    "--frames",
    metavar="PATH",
    multiple=True,
    help="A video, a folder of pictures or a stack, as a further device. May be repeated.",
)
@click.option(
    "--labels",
    metavar="FILE",
    multiple=True,
    help="COCO, YOLO, MOT, Prophesee or packed labels, for the device that they describe. May be "
    "repeated.",
)
@options.band_names
@options.frame_timing
@options.selection
@options.force
@options.quiet
def pack(recordings: tuple[str, ...], output: str, **keywords: Any) -> None:
    """Pack recordings into one HDF5 file.

    Each camera becomes a device, with its events, frames, IMU samples, triggers and labels.
    The file has a time index, and opens in any HDF5 reader.

    \b
    Examples:
      evtools pack drive.raw -o drive.h5
      evtools pack left.aedat4 right.aedat4 -o stereo.h5
      evtools pack gray.aedat4 ir.aedat4 --align rig.json --band-names gray,ir:850 -o seq.h5
      evtools pack drive.raw --frames thermal/ --fps 9 --align rig.json -o seq.h5
    """
    import evtools

    with progress_bar("Packing") as progress:
        packed = evtools.pack(recordings, output, progress=progress, **keywords)
    for number, alignment in packed.alignments.items():
        tell(f"Device {number}, {describe_outside(alignment.counts())}")
    report_written(output)
