"""Which installed package brought a library."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from functools import lru_cache

from ._elf import read_elf

STANDARD_LIBRARY = "python"


def split_at_root(path: str) -> tuple[str | None, str]:
    """The entry of `sys.path` that holds a file, and the rest of its path; or only its name."""
    roots = _real_paths(tuple(it for it in sys.path if isinstance(it, str) and os.path.isabs(it)))
    root = max((it for it in roots if path.startswith(it + os.sep)), key=len, default=None)
    return root, path[len(root) + 1 :] if root else os.path.basename(path)


@lru_cache(maxsize=1)
def _real_paths(paths: tuple[str, ...]) -> list[str]:
    return [os.path.realpath(path) for path in paths]


class Owners:
    """Answers for the libraries that were loaded when it was made."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._needed = {path: read_elf(path).needed for path in paths}
        self._records: dict[str, dict[str, str]] = {}

    def packages(self, path: str) -> tuple[str, ...]:
        """The package that holds this library, and then those whose libraries need it."""
        names = [self._holder(path)]
        users = [path]
        for library in users:
            soname = read_elf(library).soname or os.path.basename(library)
            for user in self._needed:
                if soname in self._needed[user] and user not in users:
                    names.append(self._holder(user))
                    # A system library in between, such as libtorch, is followed to its own users.
                    if names[-1] is None:
                        users.append(user)
        return tuple(dict.fromkeys(filter(None, names)))

    def _holder(self, path: str) -> str | None:
        root, relative = split_at_root(path)
        if root is None:
            return None
        if os.path.basename(root) == "lib-dynload":
            return STANDARD_LIBRARY
        # Debian's packages list no files, so the name of the top directory or module has to do.
        return self._record(root).get(relative, relative.split(os.sep)[0].split(".")[0])

    def _record(self, root: str) -> dict[str, str]:
        """The distribution of each shared library under one entry of `sys.path`."""
        # It takes longer to import than all of this package.
        from importlib.metadata import distributions

        if root not in self._records:
            self._records[root] = record = {}
            for distribution in distributions(path=[root]):
                lines = (distribution.read_text("RECORD") or "").splitlines()
                files = [line.rsplit(",", 2)[0].strip('"') for line in lines if ".so" in line]
                if files:
                    record.update(dict.fromkeys(files, distribution.metadata["Name"]))
        return self._records[root]
