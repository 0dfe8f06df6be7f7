"""Asks the dynamic loader which files a `dlopen` would bring, without running any of them."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from typing import NamedTuple

from . import _loader
from ._elf import read_elf

_SEARCH_VARIABLES = (b"LD_LIBRARY_PATH", b"LD_HWCAP_MASK", b"GLIBC_TUNABLES")
_LISTED = re.compile(r"^\t(?:(.+?) => )?(.+) \(0x[0-9a-f]+\)$", re.MULTILINE)
# Builds of Python for old systems lack `os.memfd_create`.
_memfd_create, _MFD_CLOEXEC = ctypes.CDLL(None).memfd_create, 1


class Group(NamedTuple):
    paths: list[str]
    """The library, and then all that it needs."""
    missing: list[str]
    """The names for which no readable file was found. Anything may be behind them."""


class Resolver:
    def __init__(self) -> None:
        self._program = os.path.realpath("/proc/self/exe")
        self._loader = read_elf(self._program).interpreter
        start_up = _environment_at_start_up()
        self._variables = {it: start_up[it] for it in _SEARCH_VARIABLES if it in start_up}

    def can_resolve(self, library: str) -> bool:
        """Whether the loader answers here, as it does not where no program may be started."""
        return read_elf(library).is_readable and bool(self._list(library))

    def resolve(self, name: str) -> Group:
        """What `dlopen(name)` would use. The loader is run only if something has to be sought."""
        group, listed = Group([], []), None
        names = [name]
        for wanted in names:
            path = _loader.find_loaded(wanted)
            is_loaded = path is not None
            if path is None and "/" in wanted and "$" not in wanted:
                path = os.path.realpath(wanted)
            elif path is None:
                listed = self._list(name) if listed is None else listed
                path = listed.get(wanted)
            if path is None or not (is_loaded or read_elf(path).is_readable):
                group.missing.append(wanted)
            elif path not in group.paths:
                group.paths.append(path)
                names += [it for it in read_elf(path).needed if it not in names]
        return group

    def _list(self, name: str) -> dict[str, str]:
        """The file for each name, as `ldd` would list this program with `name` preloaded."""
        if self._loader is None:
            return {}
        variables = {**self._variables, b"LD_TRACE_LOADED_OBJECTS": b"1"}
        if re.search("[ :]", name):
            # LD_PRELOAD would split it. Listed alone, it lacks only the program's own RPATH.
            program = name
        else:
            program, variables[b"LD_PRELOAD"] = self._program, os.fsencode(name)
        try:
            output = _output_of([self._loader, "--list", program], variables)
        except (OSError, ValueError):
            return {}
        found = {it or path: os.path.realpath(path) for it, path in _LISTED.findall(output)}
        # A file that a relative entry of the search path leads to may be listed by its path alone.
        return {**{os.path.basename(it): path for it, path in found.items()}, **found}


def _output_of(command: list[str], variables: dict[bytes, bytes]) -> str:
    """This runs during imports, even that of `subprocess`, so it cannot use that module."""
    # A pipe's end might never come, since another thread's fork may hold a copy of it.
    with open(_memfd_create(b"forkpool-ldd", _MFD_CLOEXEC), "rb") as output:
        streams = [(os.POSIX_SPAWN_DUP2, output.fileno(), it) for it in (1, 2)]
        child = os.posix_spawn(command[0], command, variables, file_actions=streams)
        # The program's own handler of SIGCHLD may reap it first.
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)
        output.seek(0)
        return os.fsdecode(output.read())


def _environment_at_start_up() -> dict[bytes, bytes]:
    """The loader read its variables then, and ignores later changes."""
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        pairs = (entry.partition(b"=") for entry in file.read().split(b"\0"))
        # A process that has changed its title has overwritten them.
        if variables := {name: value for name, equals, value in pairs if equals}:
            return variables
    return dict(os.environb)
