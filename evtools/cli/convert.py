from typing import Any

import click

from evtools.cli import options
from evtools.cli.display import progress_bar, report_written


@click.command()
@click.argument("recording", metavar="REC")
@options.recording_output
@options.selection
@options.force
@options.quiet
def convert(recording: str, output: str, **keywords: Any) -> None:
    """Write a recording in another format.

    It says what the format cannot carry, such as frames or bands, and refuses a time or a
    coordinate that would wrap. REC may be - for standard input.

    \b
    Examples:
      evtools convert drive.raw -o drive.parquet
      evtools convert street.aedat4 -o street.raw --zero-time
      evtools convert drive.raw -o events.h5 --to dsec
      evtools convert drive.raw -o - --to csv | head
    """
    import evtools

    with progress_bar("Converting") as progress:
        evtools.convert(recording, output, progress=progress, **keywords)
    report_written(output)
