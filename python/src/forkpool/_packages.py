"""Which installed package brought a library."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable

from . import _loader

STANDARD_LIBRARY = "python"


class Owners:
    """Answers for the libraries that were loaded when it was made."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = list(paths)
        roots = {os.path.realpath(entry) for entry in sys.path if os.path.isabs(entry)}
        self._roots = sorted(roots, key=len, reverse=True)
        self._records: dict[str, dict[str, str]] = {}

    def packages(self, path: str) -> tuple[str, ...]:
        """The package that holds this library, and then those whose libraries need it."""
        names = [self._holder(path)]
        users = [path]
        for library in users:
            soname = _loader.links(library).soname or os.path.basename(library)
            for user in self._paths:
                if soname in _loader.links(user).needed and user not in users:
                    names.append(self._holder(user))
                    # A system library in between, such as libtorch, is followed to its own users.
                    if names[-1] is None:
                        users.append(user)
        return tuple(dict.fromkeys(filter(None, names)))

    def _holder(self, path: str) -> str | None:
        root = next((it for it in self._roots if path.startswith(it + os.sep)), None)
        if root is None:
            return None
        if os.path.basename(root) == "lib-dynload":
            return STANDARD_LIBRARY
        relative = os.path.relpath(path, root)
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
