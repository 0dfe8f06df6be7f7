"""Reads the symbols and dependencies of a shared library from its file, without loading it."""

from __future__ import annotations

import mmap
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_SECTION = struct.Struct("<IIQQQQI20x")
_SYMBOL = struct.Struct("<IBBH16x")
_RELOCATION = struct.Struct("<Q4xI8x")
_DYNAMIC = struct.Struct("<qQ")
_SHT_PROGBITS, _SHT_SYMTAB, _SHT_RELA, _SHT_DYNAMIC, _SHT_DYNSYM = 1, 2, 4, 6, 11
_SHF_ALLOC = 2
_DT_NEEDED, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 14, 15, 29
_STV_PROTECTED = 3


class Symbol(NamedTuple):
    name: str
    number: int
    is_defined: bool
    is_local: bool
    """Whether the library's own uses of it bypass the loader, so that nothing can replace it."""


class Links(NamedTuple):
    """What the loader reads to find a library's dependencies."""

    soname: str | None
    needed: tuple[str, ...]
    search_path: tuple[str, ...]


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    start: int
    size: int
    link: int


class Elf:
    """An open ELF file. One that cannot be read, or is of another class, looks empty."""

    def __init__(self, data: bytes | mmap.mmap) -> None:
        self._data = data
        self._sections: list[_Section] = []
        if len(data) >= 64 and data[: len(_MAGIC)] == _MAGIC:
            start, count = struct.unpack_from("<Q12xH", data, 40)
            sections = [
                _Section(*row) for row in self._rows(_SECTION, start, count * _SECTION.size)
            ]
            if all(section.link < len(sections) for section in sections):
                self._sections = sections

    @property
    def is_readable(self) -> bool:
        return bool(self._sections)

    def links(self) -> Links:
        values: dict[int, list[str]] = {}
        for section in self._of_type(_SHT_DYNAMIC):
            strings = self._sections[section.link].start
            for tag, offset in self._rows(_DYNAMIC, section.start, section.size):
                if tag in (_DT_NEEDED, _DT_SONAME, _DT_RPATH, _DT_RUNPATH):
                    values.setdefault(tag, []).append(self._string(strings + offset))
        search_path = ":".join(values.get(_DT_RUNPATH) or values.get(_DT_RPATH, []))
        return Links(
            soname=next(iter(values.get(_DT_SONAME, [])), None),
            needed=tuple(values.get(_DT_NEEDED, [])),
            search_path=tuple(filter(None, search_path.split(":"))),
        )

    def dynamic_symbols(self, prefix: str) -> list[Symbol]:
        """The exported and imported symbols whose names start with `prefix`."""
        return self._symbols(_SHT_DYNSYM, prefix)

    def static_symbols(self, prefix: str) -> list[Symbol]:
        """The same from the full table, which a stripped library lacks."""
        return self._symbols(_SHT_SYMTAB, prefix)

    def exports(self, name: str) -> bool:
        return any(it.name == name and it.is_defined for it in self.dynamic_symbols(name))

    def imports(self, prefix: str) -> bool:
        return any(not symbol.is_defined for symbol in self.dynamic_symbols(prefix))

    def relocations(self, symbols: list[Symbol]) -> dict[str, int]:
        """For each of these dynamic symbols that the loader binds, where it writes the address."""
        names = {symbol.number: symbol.name for symbol in symbols}
        return {
            names[number]: offset
            for section in (self._of_type(_SHT_RELA) if names else [])
            for offset, number in self._rows(_RELOCATION, section.start, section.size)
            if number in names
        }

    def has_constant(self, text: bytes) -> bool:
        """Whether the read-only data holds `text`."""
        constants = (it for it in self._of_type(_SHT_PROGBITS) if it.flags & 7 == _SHF_ALLOC)
        return any(self._data.find(text, it.start, it.start + it.size) >= 0 for it in constants)

    def _symbols(self, table_type: int, prefix: str) -> list[Symbol]:
        symbols = []
        for table in self._of_type(table_type):
            names = self._sections[table.link]
            # Most libraries have no such name, and this search spares them the loop over symbols.
            pattern = re.compile(re.escape(prefix.encode()))
            matches = pattern.finditer(self._data, names.start, names.start + names.size)
            offsets = {match.start() - names.start for match in matches}
            rows = self._rows(_SYMBOL, table.start, table.size if offsets else 0)
            for number, (offset, info, visibility, section) in enumerate(rows):
                if offset in offsets:
                    is_local = info >> 4 == 0 or visibility & 3 == _STV_PROTECTED
                    name = self._string(names.start + offset)
                    symbols.append(Symbol(name, number, section != 0, is_local))
        return symbols

    def _of_type(self, section_type: int) -> list[_Section]:
        return [section for section in self._sections if section.type == section_type]

    def _rows(self, row: struct.Struct, start: int, size: int) -> Iterator[tuple[int, ...]]:
        table = self._data[start : start + size]
        return row.iter_unpack(table[: len(table) - len(table) % row.size])

    def _string(self, start: int) -> str:
        return os.fsdecode(self._data[start : start + 4096].partition(b"\0")[0])


@contextmanager
def open_elf(path: str) -> Iterator[Elf]:
    try:
        with open(path, "rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        yield Elf(b"")
        return
    with data:
        yield Elf(data)
