import click

from evtools.cli import options
from evtools.cli.display import progress_bar


@click.command()
@options.output("The folder to write.")
@options.force
@options.quiet
def demo(output: str, force: bool) -> None:
    """Generate a recording, with its voxel grids and a GIF.

    Needs no camera and no download, and prints the paths that it wrote.

    \b
    Example:
      evtools demo -o demo/
    """
    import evtools

    with progress_bar("Generating"):
        paths = evtools.demo(output, force=force)
    click.echo("\n".join(map(str, paths)))
