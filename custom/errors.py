"""The error that a user can mend, and how it reaches the terminal."""

import difflib
import sys
from collections.abc import Iterable
from types import TracebackType


class InputError(Exception):
    """Something is wrong with what the user gave. The message names the cause in a line or two."""


def input_error_in(error: BaseException | None) -> InputError | None:
    """The `InputError` behind `error`, if there is one: MONAI wraps whatever a transform or an expression raises."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.__cause__) if error.__cause__ else error


def disk_problem(error: BaseException) -> str | None:
    """What the system said, if a full disk, a lack of permission or the like is behind `error`."""
    cause = first_cause(error)
    if isinstance(cause, OSError) and cause.strerror:
        return f"{cause.strerror}: {cause.filename}" if cause.filename else cause.strerror
    return None


def reason(error: BaseException) -> str:
    """The user's fault in its own words; any other by its kind, as a library's message may quote a DICOM header."""
    fault = f"{type(first_cause(error)).__name__}, which is a fault of this program; --debug True shows where."
    return str(input_error_in(error) or disk_problem(error) or fault)


def print_briefly(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """A `sys.excepthook` that keeps the traceback for faults of the program."""
    if problem := input_error_in(error) or disk_problem(error):
        print(f"error: {problem}", file=sys.stderr)
    elif isinstance(error, KeyboardInterrupt):
        print("interrupted: the same command goes on from here", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)


def did_you_mean(word: str, names: Iterable[str], cutoff: float = 0.0) -> str:
    """A question that offers the nearest of `names`, or nothing if none is as near as `cutoff` (0 to 1)."""
    return "".join(f" Did you mean '{name}'?" for name in difflib.get_close_matches(word, list(names), 1, cutoff))
