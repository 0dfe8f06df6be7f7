"""`status()`: the thread runtimes in this process, and whether each survives a fork."""

from __future__ import annotations

import os
from dataclasses import dataclass

from . import _loader
from ._known import Survival
from ._packages import STANDARD_LIBRARY, Owners
from ._runtimes import UNKNOWN, examine

_MOST_ALIKE_ROWS = 3


@dataclass(frozen=True)
class Runtime:
    """One thread runtime, in one library."""

    kind: str
    """Such as "GNU OpenMP" or "pthreadpool". It is "unknown" for other code that starts threads."""
    path: str
    packages: tuple[str, ...]
    """The package that holds the library, then those that link to it. Empty if none is known."""
    survives_fork: Survival
    """Whether a forked child can use it, with all its threads, after its parent has."""
    detail: str
    """The reason, or the remedy."""


class Status(list[Runtime]):
    """A list of runtimes that prints as a table."""

    def __str__(self) -> str:
        if not self:
            return "No thread runtime is loaded."
        rows = [("Runtime", "Library", "Package", "Survives a fork")]
        # A large package may bring dozens of libraries, so alike ones share a row.
        groups: dict[tuple[str, str, str], list[str]] = {}
        for it in self:
            key = (it.kind, ", ".join(it.packages) or "unknown", f"{it.survives_fork}: {it.detail}")
            groups.setdefault(key, []).append(os.path.basename(it.path))
        for (kind, packages, verdict), names in groups.items():
            if len(names) > _MOST_ALIKE_ROWS:
                names = [f"{names[0]} and {len(names) - 1} more"]
            rows += [(kind, name, packages, verdict) for name in names]
        widths = [max(map(len, column)) for column in zip(*rows)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def status() -> Status:
    """Lists each thread runtime that is loaded now. It changes nothing.

    The answers come from the libraries' symbols and bindings, and from our table of packages;
    nothing is forked to find out. Any other library that can start a thread is "unknown".
    """
    paths = _loader.loaded().paths
    owners = Owners(paths)
    runtimes = Status()
    for path in paths:
        for finding in examine(path):
            packages = owners.packages(path)
            if finding != UNKNOWN or packages != (STANDARD_LIBRARY,):
                kind, survival, detail = finding
                runtimes.append(Runtime(kind, path, packages, survival, detail))
    runtimes.sort(key=lambda it: (it.kind == "unknown", it.kind.lower(), it.path))
    return runtimes
