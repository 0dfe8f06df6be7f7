"""What we know of each package, from `packages.json`.

`scripts/python-table` measures the entries on real wheels, and checks the manual against them.
"""

from __future__ import annotations

import json
import os
from fnmatch import fnmatchcase
from functools import cache
from typing import Literal, NamedTuple

from ._packages import split_at_root

Survival = Literal["yes", "no", "unknown"]


class Package(NamedTuple):
    name: str
    distribution: str
    """The name of the wheel that was run."""
    version: str
    runtime: str
    unprotected: str
    """What a child does with it, once the parent has used it."""
    protected: str
    """The same under `protect()`."""
    remedy: str = ""
    libraries: tuple[str, ...] = ()
    """Patterns for its own libraries that start threads, from their entry of `sys.path`.

    There are none if its runtime is one that is recognised by its symbols, as OpenMP is.
    """
    fork_local: bool = False
    """Whether its threads belong to an object, so that a child can make another."""
    shared: str = ""
    """Which new objects share the threads of the parent's, all the same."""


WORKS = "works"


@cache
def packages() -> list[Package]:
    with open(os.path.join(os.path.dirname(__file__), "packages.json"), "rb") as file:
        return [Package(**entry) for entry in json.load(file)]


@cache
def package_of(library: str) -> Package | None:
    relative = split_at_root(library)[1]
    for package in packages():
        if any(fnmatchcase(relative, pattern) for pattern in package.libraries):
            return package
    return None
