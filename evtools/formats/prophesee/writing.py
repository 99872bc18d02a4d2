"""What the RAW and DAT writers share."""

from evtools.core.errors import InputError
from evtools.core.track import Track
from evtools.core.units import format_seconds

# Small enough that a batch and its bytes stay in the processor's cache.
BATCH_EVENTS = 2**17


def check_times(
    track: Track, title: str, first_us: int, last_us: int, range_us: int, what: str = "an event"
) -> None:
    """Refuse the times that a clock from 0 up to `range_us` cannot show."""
    if first_us < 0:
        raise InputError(
            f"{track.source}: has {what} at {first_us:,} us, and {title} holds no time before 0. "
            "Give --zero-time, or write a packed .h5 file"
        )
    if last_us >= range_us:
        end = format_seconds(range_us)
        raise InputError(
            f"{track.source}: has {what} at {format_seconds(last_us)}, and the times of {title} "
            f"end at {end}. Give --zero-time to start at 0, keep a shorter part with --start and "
            "--end, or write a packed .h5 file"
        )


def header_lines(lines: list[str]) -> bytes:
    return "".join(f"% {line}\n" for line in lines).encode()
