from typing import Any, get_args

import click

from evtools.cli import options
from evtools.cli.display import progress_bar, report_written
from evtools.core.choices import Scaling, VoxelType


@click.command()
@click.argument("recording", metavar="REC")
@options.output("The .h5 or .npy file to write.")
@click.option("--bins", type=int, metavar="N", default=10, show_default=True, help="Time slices.")
@click.option("--standardize", is_flag=True, help="Give the non-zero cells mean 0 and deviation 1.")
@click.option("--split-polarity", is_flag=True, help="OFF slices, then ON slices, none negative.")
@click.option(
    "--scaling",
    type=click.Choice(get_args(Scaling)),
    help="Spread the slices from the first event to the last, over the window's bounds, "
    "or as tonic does.  [default: events]",
)
@click.option("--dtype", type=click.Choice(get_args(VoxelType)), help="[default: float32]")
@click.option("--histogram", is_flag=True, help="Write RVT's uint8 stacked histogram instead.")
@click.option(
    "--cutoff",
    type=int,
    metavar="N",
    help="The histogram's highest count; RVT's data sets use 10.  [default: 255]",
)
@options.windows
@options.selection
@options.force
@options.quiet
def voxelize(
    recording: str, output: str, bins: int, histogram: bool, cutoff: int | None, **keywords: Any
) -> None:
    """Write a voxel grid for each window.

    Each event adds its polarity to the two slices nearest in time: equation 8 of the network
    grafting paper (Hu, Delbruck and Liu, 2020).

    \b
    Examples:
      evtools voxelize drive.raw -o voxels.h5
      evtools voxelize drive.raw -o voxels.npy --count 25000 --bins 5
      evtools voxelize street.aedat4 -o voxels.h5 --at frames
      evtools voxelize seq.h5 -o voxels.h5 --bands gray,ir
    """
    names = "standardize", "split_polarity", "scaling", "dtype"
    grid = {name: value for name in names if (value := keywords.pop(name))}
    if histogram and grid:
        raise click.UsageError(f"--{min(grid).replace('_', '-')} does not go with --histogram")
    if cutoff is not None and not histogram:
        raise click.UsageError("--cutoff goes with --histogram")

    import evtools

    windows = options.take_windows(keywords)
    with progress_bar("Voxelizing") as progress:
        representation = (
            evtools.StackedHistogram(bins, 255 if cutoff is None else cutoff)
            if histogram
            else evtools.VoxelGrid(bins, **grid)
        )
        n_windows = evtools.voxelize(
            recording, output, representation, windows, progress=progress, **keywords
        )
    report_written(output, n_windows)
