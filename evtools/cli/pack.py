from typing import Any

import click

from evtools.cli import options
from evtools.cli.display import progress_bar, report_written


@click.command()
@click.argument("recordings", metavar="REC...", nargs=-1, required=True)
@options.output("The .h5 file to write.")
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
    """
    import evtools

    with progress_bar("Packing") as progress:
        evtools.pack(recordings, output, progress=progress, **keywords)
    report_written(output)
