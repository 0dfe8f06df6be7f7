"""Reads the symbols and dependencies of a shared library from its file, without loading it.

It follows the program headers, as the loader does, since a file need have no section headers. It
reads a piece at a time, since a library such as torch's has hundreds of megabytes.
"""

from __future__ import annotations

import os
import struct
from array import array
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_FILE_HEADER = struct.Struct("<32xQQ8xH2xH2x")
_SEGMENT = struct.Struct("<IIQQ8xQ16x")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<IBBH16x")
_RELOCATION = struct.Struct("<Q4xI8x")
_DYNAMIC = struct.Struct("<qQ")
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_PF_WRITE = 2
_SHT_SYMTAB = 2
_DT_NEEDED, _DT_PLTRELSZ, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ = (
    1,
    2,
    *range(4, 9),
)
_DT_STRSZ, _DT_SONAME, _DT_JMPREL, _DT_GNU_HASH = 10, 14, 23, 0x6FFFFEF5
_DT_AUXILIARY, _DT_FILTER = 0x7FFFFFFD, 0x7FFFFFFF
_STV_PROTECTED = 3
_ROWS_AT_ONCE = 1 << 15
_BYTES_AT_ONCE = 1 << 20


class Symbol(NamedTuple):
    name: str
    number: int
    is_defined: bool
    is_local: bool
    """Whether the library's own uses of it bypass the loader, so that nothing can replace it."""


class _Segment(NamedTuple):
    type: int
    flags: int
    start: int
    address: int
    size: int


class _Span(NamedTuple):
    """A part of the file."""

    start: int
    size: int


class Elf:
    """An ELF file. One that cannot be read, or is of another class, looks empty."""

    def __init__(self, path: str, size: int) -> None:
        self.path, self.size = path, size
        self._answers: dict[tuple[_Span, str], list[Symbol]] = {}
        self._constants: dict[bytes, bool] = {}
        self._segments: list[_Segment] = []
        self._section_headers = _Span(0, 0)
        header = self._read(0, _FILE_HEADER.size)
        if len(header) == _FILE_HEADER.size and header.startswith(_MAGIC):
            segments, sections, segment_count, section_count = _FILE_HEADER.unpack(header)
            table = _Span(segments, segment_count * _SEGMENT.size)
            self._segments = [_Segment(*row) for row in self._rows(_SEGMENT, table)]
            self._section_headers = _Span(sections, section_count * _SECTION.size)
        self._tags: dict[int, list[int]] = {}
        for table in self._spans(_PT_DYNAMIC):
            for tag, value in self._rows(_DYNAMIC, table):
                if tag == 0:
                    break
                self._tags.setdefault(tag, []).append(value)
        self._names = self._table(_DT_STRTAB, _DT_STRSZ)

    @property
    def is_readable(self) -> bool:
        return bool(self._tags)

    @property
    def interpreter(self) -> str | None:
        """The dynamic loader that a program asks for."""
        return next((self._string(it.start) for it in self._spans(_PT_INTERP)), None)

    @cached_property
    def soname(self) -> str | None:
        return next(self._strings(_DT_SONAME), None)

    @cached_property
    def needed(self) -> tuple[str, ...]:
        tags = (_DT_NEEDED, _DT_FILTER, _DT_AUXILIARY)
        return tuple(name for tag in tags for name in self._strings(tag))

    def dynamic_symbols(self, prefix: str) -> list[Symbol]:
        """The exported and imported symbols whose names start with `prefix`."""
        return self._symbols(self._dynamic_table, self._names, prefix)

    def static_symbols(self, prefix: str) -> list[Symbol]:
        """The same from the full table, which a stripped library lacks."""
        sections = list(self._rows(_SECTION, self._section_headers))
        for kind, start, size, link in sections:
            if kind == _SHT_SYMTAB and link < len(sections):
                return self._symbols(_Span(start, size), _Span(*sections[link][1:3]), prefix)
        return []

    def exports(self, name: str) -> bool:
        return any(it.name == name and it.is_defined for it in self.dynamic_symbols(name))

    def imports(self, prefix: str) -> bool:
        return any(not symbol.is_defined for symbol in self.dynamic_symbols(prefix))

    def relocations(self, symbols: list[Symbol]) -> dict[str, int]:
        """For each of these dynamic symbols that the loader binds, where it writes the address."""
        names = {symbol.number: symbol.name for symbol in symbols}
        return {
            names[number]: offset
            for table in self._relocation_tables()
            for _, (offset, number) in self._select(_RELOCATION, table, 3, set(names))
        }

    def has_constant(self, text: bytes) -> bool:
        """Whether the read-only part of the library holds `text`."""
        if text not in self._constants:
            fixed = (it for it in self._segments if it.type == _PT_LOAD and ~it.flags & _PF_WRITE)
            places = (self._find(text, _Span(it.start, it.size)) for it in fixed)
            self._constants[text] = any(next(it, None) is not None for it in places)
        return self._constants[text]

    @cached_property
    def _dynamic_table(self) -> _Span:
        return _Span(self._locate(_DT_SYMTAB), self._count_dynamic_symbols() * _SYMBOL.size)

    def _count_dynamic_symbols(self) -> int:
        """No header states it, but a hash table covers the last of them."""
        if _DT_HASH in self._tags:
            return sum(self._words(self._locate(_DT_HASH) + 4, 1))
        if _DT_GNU_HASH not in self._tags or len(self._words(self._locate(_DT_GNU_HASH), 3)) < 3:
            return 0
        start = self._locate(_DT_GNU_HASH)
        buckets, first, filter_words = self._words(start, 3)
        start += 16 + 8 * filter_words
        last = max(self._words(start, buckets), default=0)
        if last == 0:
            # It exports nothing, so only what it imports matters.
            rows = (row for it in self._relocation_tables() for row in self._rows(_RELOCATION, it))
            return max((number + 1 for _, number in rows), default=0)
        # An odd word ends the last bucket's chain.
        chain = self._words(start + 4 * (buckets + last - first), 4096)
        return next((last + at + 1 for at, word in enumerate(chain) if word & 1), last)

    def _symbols(self, table: _Span, names: _Span, prefix: str) -> list[Symbol]:
        if (table, prefix) not in self._answers:
            offsets = set(self._find(prefix.encode(), names))
            self._answers[table, prefix] = [
                Symbol(
                    name=self._string(names.start + offset),
                    number=number,
                    is_defined=section != 0,
                    is_local=info >> 4 == 0 or other & 3 == _STV_PROTECTED,
                )
                for number, (offset, info, other, section) in self._select(
                    _SYMBOL, table, 0, offsets
                )
            ]
        return self._answers[table, prefix]

    def _select(
        self, row: struct.Struct, table: _Span, column: int, wanted: set[int]
    ) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Each row, with its number, whose 32-bit word at `column` is wanted."""
        for first in range(0, table.size // row.size if wanted else 0, _ROWS_AT_ONCE):
            size = min(_ROWS_AT_ONCE * row.size, table.size - first * row.size)
            rows = self._words(table.start + first * row.size, size // 4)
            values = rows[: len(rows) - len(rows) % (row.size // 4)][column :: row.size // 4]
            if not values:
                return
            if not wanted.isdisjoint(values):
                for at in (at for at, value in enumerate(values) if value in wanted):
                    yield first + at, row.unpack_from(rows, at * row.size)

    def _find(self, text: bytes, span: _Span) -> Iterator[int]:
        """Each offset within `span` at which `text` starts."""
        for start in range(0, min(span.size, self.size), _BYTES_AT_ONCE):
            size = min(_BYTES_AT_ONCE + len(text) - 1, span.size - start)
            piece, at = self._read(span.start + start, size), -1
            while (at := piece.find(text, at + 1)) >= 0:
                yield start + at

    def _relocation_tables(self) -> list[_Span]:
        return [self._table(_DT_RELA, _DT_RELASZ), self._table(_DT_JMPREL, _DT_PLTRELSZ)]

    def _table(self, address_tag: int, size_tag: int) -> _Span:
        return _Span(self._locate(address_tag), self._tags.get(size_tag, [0])[0])

    def _locate(self, tag: int) -> int:
        """Where in the file the address of this tag lies, or the file's end."""
        address = self._tags.get(tag, [-1])[0]
        for it in self._segments:
            if it.type == _PT_LOAD and 0 <= address - it.address < it.size:
                return it.start + address - it.address
        return self.size

    def _spans(self, segment_type: int) -> list[_Span]:
        return [_Span(it.start, it.size) for it in self._segments if it.type == segment_type]

    def _strings(self, tag: int) -> Iterator[str]:
        return (self._string(self._names.start + offset) for offset in self._tags.get(tag, []))

    def _string(self, start: int) -> str:
        return os.fsdecode(self._read(start, 4096).partition(b"\0")[0])

    def _rows(self, row: struct.Struct, table: _Span) -> Iterator[tuple[int, ...]]:
        data = self._read(*table)
        return row.iter_unpack(data[: len(data) - len(data) % row.size])

    def _words(self, start: int, count: int) -> array[int]:
        data = self._read(start, 4 * count)
        return array("I", data[: len(data) & ~3])

    def _read(self, start: int, size: int) -> bytes:
        if not 0 <= start < self.size or size <= 0:
            return b""
        file = os.open(self.path, os.O_RDONLY)
        try:
            return os.pread(file, min(size, self.size - start), start)
        finally:
            os.close(file)


def read_elf(path: str) -> Elf:
    """What is found out about a file is kept until it changes.

    This, and any method of the result, raises `OSError` if the process has no free descriptor.
    """
    try:
        file = os.stat(path)
        return _read_version(path, file.st_size, file.st_ino, file.st_mtime_ns)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError):
        return Elf(path, 0)


@cache
def _read_version(path: str, size: int, *_identity: int) -> Elf:
    return Elf(path, size)
