"""The package's one warning."""

import warnings


class ForkWarning(RuntimeWarning):
    """A library could not be protected, so a forked child may hang in it."""


def warn(message: str) -> None:
    """Warns at the line that called this function's caller."""
    warnings.warn(message, ForkWarning, stacklevel=3)
