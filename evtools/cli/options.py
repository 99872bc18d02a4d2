"""Options that several commands share, each defined once."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, get_args

import click

from evtools.core.bands import name_bands
from evtools.core.choices import Accelerator, Anchor, TargetName, TimeUnit
from evtools.core.errors import SettingsError
from evtools.core.limits import MAX_WINDOWS
from evtools.core.units import parse_duration, parse_size

if TYPE_CHECKING:
    from evtools.ops.windows import Windows

Decorator = Callable[[Any], Any]


class _Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except SettingsError as error:
            self.fail(str(error), param, ctx)


def _position(text: str) -> str:
    parse_duration(text.removeprefix("@"))
    return text


def _duration(text: str) -> str:
    parse_duration(text)
    return text


def _signed_duration(text: str) -> int:
    return parse_duration(text.removeprefix("-")) * (-1 if text.startswith("-") else 1)


def _rate(text: str) -> float:
    frames, _, seconds = text.partition("/")
    try:
        return float(frames) / float(seconds or 1)
    except ValueError, ZeroDivisionError:
        raise SettingsError(f"{text!r} is not a rate. Write 30, 29.97 or 30000/1001") from None


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise SettingsError(f"{text!r} is not a list of numbers, such as 7000,9000") from None


def _segment(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _remember_quiet(ctx: click.Context, param: click.Parameter, quiet: bool) -> None:
    ctx.meta["quiet"] = quiet


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


DURATION = _Parsed("duration", parse_duration)
SIGNED_DURATION = _Parsed("duration", _signed_duration)
SIZE = _Parsed("size", parse_size)
SIDES = _Parsed("size", lambda text: parse_size(f"{text}x{text}" if text.isdecimal() else text))
POSITION = _Parsed("time", _position)
LEVELS = _Parsed("LOW,HIGH", _numbers)

force = click.option("-f", "--force", is_flag=True, help="Replace an existing output.")
quiet = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=_remember_quiet,
    help="Show no progress and no notes.",
)
band_names = click.option(
    "--band-names",
    type=_Parsed("list", name_bands),
    help="A name for each band in order, with its wavelength in nm if known: gray:550,ir:850.",
)
# Named as the arguments of `ClassMap`.
classes = together(
    click.option(
        "--classes",
        metavar="LIST",
        help="Keep only these classes: person,car. With head=face, both are kept as face.",
    ),
    click.option("--rename", metavar="LIST", help="Rename classes, and keep the rest: head=face."),
)
levels = click.option(
    "--levels",
    type=LEVELS,
    help="The frames' values for black and white.  [default: 8-bit as it is; others stretched]",
)
accelerator = click.option(
    "--accelerator",
    type=click.Choice(get_args(Accelerator)),
    default="auto",
    help="Where networks run.  [default: a GPU if there is one]",
)
image_size = click.option(
    "--image-size", type=int, metavar="N", help="What networks resize to.  [default: their own]"
)
inference_batch = click.option(
    "--batch-size", type=int, metavar="N", help="Frames that a network takes at once."
)


def output(kinds: str) -> Decorator:
    return click.option("-o", "--output", required=True, metavar="OUT", help=kinds)


# Named as the keywords of `evtools.convert`.
recording_output = together(
    output("A .h5, .raw, .dat, .aedat4, .csv, .npz or .parquet file, or - for a pipe."),
    click.option(
        "--to",
        type=click.Choice(get_args(TargetName)),
        help="The format.  [default: by extension; .h5 is packed, .raw is evt3 and - is arrow]",
    ),
    click.option("--zero-time", is_flag=True, help="Shift all times to put the first event at 0."),
)

# Named as the keywords of `evtools.open`, so that commands pass them straight on.
selection = together(
    click.option(
        "--start",
        type=POSITION,
        help="Begin here: 2s counts from the first event, @2s is on the file's own clock.",
    ),
    click.option("--end", type=POSITION, help="Stop before here; written as --start is."),
    click.option("--device", type=int, metavar="N", help="The camera, in a file with several."),
    click.option(
        "--bands",
        type=_Parsed("list", lambda text: text.split(",")),
        help="Bands by name or number, across devices: gray,ir or 8,9 or device1/ir or all.  "
        "[default: those of one device]",
    ),
    click.option(
        "--size",
        type=SIZE,
        metavar="WxH",
        help="The sensor's size, if the file states none or a wrong one. It does not resize.",
    ),
    click.option(
        "--drop-outside", is_flag=True, help="Leave out events outside the sensor; do not stop."
    ),
    click.option(
        "--columns",
        metavar="LIST",
        help="The order of columns in text or an array, such as x,y,p,t; _ skips one.",
    ),
    click.option(
        "--time-unit",
        type=click.Choice(get_args(TimeUnit)),
        help="The unit of times in text or arrays.  [default: the header's, or else s for "
        "decimals and us for integers]",
    ),
    click.option(
        "--segment",
        type=_Parsed("N|join", _segment),
        metavar="N|join",
        help="Where the clock resets: read one segment, from 0, or join them on one clock.",
    ),
    click.option(
        "--max-disorder",
        type=_Parsed("duration", _duration),
        help="Sort events that step back by up to this.  [default: 10ms; 100ms in HDF5]",
    ),
    click.option("--threads", type=int, metavar="N", help="[default: one a core, up to 6]"),
)

# Keywords of `evtools.open` too, but apart, since `render` has an --fps of its own.
frame_layout = together(
    click.option("--timestamps", metavar="FILE", help="A file with a time for each frame."),
    click.option(
        "--axes",
        metavar="ORDER",
        help="The axes of a TIFF or NPY stack, such as TYXC: time, height, width, channels.",
    ),
)
frame_timing = together(
    click.option(
        "--fps",
        type=_Parsed("rate", _rate),
        help="The frames' rate, such as 30 or 30000/1001.  [default: the input's own times]",
    ),
    frame_layout,
)

windows = together(
    click.option(
        "--duration", "duration_us", type=DURATION, help="Each window's length.  [default: 50ms]"
    ),
    click.option(
        "--stride",
        "stride_us",
        type=DURATION,
        help="From one window's start to the next.  [default: the duration]",
    ),
    click.option("--count", type=int, metavar="N", help="Cut by number of events instead."),
    click.option("--drop-last", is_flag=True, help="Leave out incomplete windows at the end."),
    click.option(
        "--at",
        metavar="WHERE",
        help="One window per timestamp: frames, labels, triggers, triggers:KIND or a file.",
    ),
    click.option(
        "--anchor",
        type=click.Choice(get_args(Anchor)),
        default="end",
        show_default=True,
        help="Where in its window an --at timestamp lies.",
    ),
    click.option(
        "--at-unit",
        type=click.Choice(get_args(TimeUnit)),
        help="The unit in an --at file.  [default: as --time-unit]",
    ),
    click.option(
        "--max-windows",
        type=int,
        metavar="N",
        default=MAX_WINDOWS,
        show_default=True,
        help="Refuse a job with more windows.",
    ),
)


def take_windows(options: dict[str, Any]) -> Windows:
    """Remove the window options from a command's keywords, and bundle them."""
    from dataclasses import fields, replace

    from evtools.ops.windows import Windows
    from evtools.tasks.windowing import timestamp_file

    names = {field.name for field in fields(Windows)} - {"time_unit"}
    windows = Windows(**{name: options.pop(name) for name in names})
    unit = options.pop("at_unit") or (options["time_unit"] if timestamp_file(windows) else None)
    return replace(windows, time_unit=unit)
