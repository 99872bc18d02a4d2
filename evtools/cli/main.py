"""The `evtools` command: finding a subcommand, and turning errors into exit statuses."""

import gc
import os
import signal
import sys
import threading
import warnings
from importlib import import_module
from typing import Any

import click

from evtools.core.errors import EvtoolsError, Note, SettingsError
from evtools.core.version import __version__

COMMANDS = (
    "info",
    "convert",
    "filter",
    "pack",
    "voxelize",
    "render",
    "simulate",
    "align",
    "pseudolabel",
    "labels",
    "graft",
    "detect",
    "eval",
    "export",
    "demo",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"evtools.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        result = None
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("default", Note)
                result = super().invoke(ctx)
        except EvtoolsError as error:
            failure = click.UsageError if isinstance(error, SettingsError) else click.ClickException
            raise failure(str(error)) from error
        except BrokenPipeError:
            # The reader has all that it wants. Python would complain when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except OSError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            message = "out of memory. Use shorter windows, fewer bins or fewer --threads"
            raise click.ClickException(message) from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        # Notes wait for success, so that a failure is one message.
        if not ctx.meta.get("quiet"):
            messages = dict.fromkeys(str(warning.message) for warning in caught)
            for message in messages:
                # A pass over events says more of the same damage than one over frames.
                if not any(other.startswith(f"{message}. ") for other in messages):
                    click.echo(f"Note: {message}", err=True)
        if ctx.meta.get("damaged"):
            ctx.exit(1)
        return result


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="evtools")
def main() -> None:
    """Read, convert, simulate, align and label event recordings; make tensors and detectors.

    Reads Prophesee RAW, DAT and HDF5, AEDAT 2 to 4, ROS bags, N-MNIST, Event Stream, text and
    CSV, NumPy, Parquet, and the HDF5 of DSEC, MVSEC, M3ED, RVT, event_utils, v2e and MS-EVS.
    Videos, folders of frames and image stacks open too. A recording named - is standard input.

    \b
    Examples:
      evtools info drive.raw
      evtools voxelize drive.raw -o voxels.h5
    """


def _report_unraisable(details: sys.UnraisableHookArgs) -> None:
    """For an exception in a callback or a finalizer, where it cannot end the job."""
    error = details.exc_value
    if isinstance(error, KeyboardInterrupt | SystemExit):
        code = error.code if isinstance(error, SystemExit) else None
        number = code - 128 if isinstance(code, int) else signal.SIGINT
        threading.Timer(0.001, os.kill, (os.getpid(), number)).start()
    else:
        sys.__unraisablehook__(details)


def run() -> None:
    """The program's entry point: `main`, with settings that belong to a whole process."""
    # A scheduler's kill then unwinds as Ctrl-C does, and removes the unfinished output.
    for ending in signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM):
        if signal.getsignal(ending) != signal.SIG_IGN:
            signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    sys.unraisablehook = _report_unraisable
    # Importing numba makes many objects and no garbage; collecting then, or at exit, is wasted.
    gc.set_threshold(200_000)
    # Nothing here multiplies matrices, and OpenBLAS's idle threads spin while a job starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Workers need the interpreter for a moment between chunks, and would wait 5 ms for it.
    sys.setswitchinterval(0.0001)
    try:
        main(prog_name="evtools")
    finally:
        # Triton, which torch's optimisers load, would report its frozen objects as leaks.
        if "triton" not in sys.modules:
            gc.freeze()
