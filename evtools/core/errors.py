"""Errors and notes. Each message names the cause and, where there is one, the fix."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class EvtoolsError(Exception):
    """The base of every error that evtools raises on purpose."""


class InputError(EvtoolsError, ValueError):
    """A file or an array cannot be used as it is."""


class AlignmentError(InputError):
    """Two recordings do not determine their rig."""


class SettingsError(EvtoolsError, ValueError):
    """Options are out of range or contradict each other."""


class LimitError(EvtoolsError, ValueError):
    """A size or a count is past a stated limit."""


class OutputError(EvtoolsError):
    """The output cannot be written."""


class Note(UserWarning):
    """Something that the user should know about a job that still succeeds."""


def note(message: str) -> None:
    warnings.warn(message, Note, stacklevel=2)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any error from reading it."""
    try:
        yield
    except EvtoolsError as error:
        raise type(error)(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
