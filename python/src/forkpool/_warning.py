"""The package's one warning."""

import sys
import warnings


class ForkWarning(RuntimeWarning):
    """A forked child will lack a library's threads, and may hang or crash in it.

    It is raised only by a fork under `protect(strict=True)`. A filter that makes warnings errors
    has it shown instead, so that no program fails for being protected.
    """


def warn(message: str) -> None:
    """Warns at the nearest line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    try:
        warnings.warn(message, ForkWarning, stacklevel=level)
    except ForkWarning as warning:
        warnings.showwarning(warning, ForkWarning, frame.f_code.co_filename, frame.f_lineno)
