"""Running evtools commands from a script, in one process, so that torch loads only once."""

import shlex
import sys

import click

from evtools.cli.main import main


def run(command):
    print(f"\n$ evtools {command}", flush=True)
    try:
        if status := main(shlex.split(command), "evtools", standalone_mode=False):
            sys.exit(status)
    except click.ClickException as error:
        sys.exit(f"Error: {error.message}")
