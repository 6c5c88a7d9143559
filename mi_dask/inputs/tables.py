"""CSV tables, read as spreadsheets save them and written so that text stays text."""

import csv
import io
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.store.storage import locate, read_text, redact

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20
_PROBLEMS_SHOWN = 10
_END = "\N{SYMBOL FOR END OF TEXT}"
_STRAY = ".,;: \0"

# A spreadsheet that splits on another mark than the comma heeds no quotes, and starts a cell here.
_BREAKS = r";|\t-\r\x1c-\x1e\x85\u2028\u2029"
_FORMULA = r"""[\s"']*[-=+@\uff0d\uff1d\uff0b\uff20]"""  # with the full-width signs
# Where an apostrophe goes. It also keeps a leading space, which readers would strip.
_GUARDED = rf"(?:^|(?<=[{_BREAKS}])){{0}}(?={_FORMULA})|^{{0}}(?='*\s)"
_UNGUARDED, _GUARD = (re.compile(_GUARDED.format(mark)) for mark in ("", "'"))
_NEEDS_QUOTES = re.compile(rf'[,"{_BREAKS}]')


@dataclass(frozen=True)
class TextTable:
    """A text table holds the rows of a CSV, with line numbers for error messages."""

    path: UPath
    header: list[str]  # in lower case
    rows: list[tuple[int, list[str]]]  # each with its line's number, and as long as the header

    def columns(self, *names: str) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line number and its cells in these columns. None may be empty."""
        places = [self.header.index(name) for name in names]
        for line, cells in self.rows:
            picked = [cells[place] for place in places]
            if not all(picked):
                raise InputError(f"{self}, line {line}: the {names[picked.index('')]} is empty.")
            yield line, picked

    def words(self, name: str) -> list[str]:
        """Return a column of attributes or labels, normalised by `normalize_label`.

        Two that differ only by trailing punctuation are refused.
        """
        lines = [(line, normalize_label(cell)) for line, (cell,) in self.columns(name)]
        firsts = {word: line for line, word in reversed(lines)}
        twins = [
            (line, f"{word!r} beside {bare!r}")
            for word, line in firsts.items()
            if (bare := word.rstrip(_STRAY)) != word and bare in firsts
        ]
        self.refuse(f"spells one {name} in two ways. Keep one", sorted(twins))
        return [word for _, word in lines]

    def refuse(self, what: str, problems: Sequence[tuple[int, str]]) -> None:
        """Raise one error for all `problems`, if there are any."""
        if problems:
            lines = [f"  line {line}: {text}" for line, text in problems[:_PROBLEMS_SHOWN]]
            more = [f"  and {len(problems) - len(lines)} more"] if problems[len(lines) :] else []
            raise InputError("\n".join([f"{self} {what}:", *lines, *more]))

    def __str__(self) -> str:
        return redact(self.path)


def read_table(spec: str, needed: Sequence[str]) -> TextTable:
    """Read the rows below the first line that names every `needed` column."""
    path = locate(spec)
    lines = io.StringIO(read_text(path, newline=""), newline="").readlines()
    try:
        for skipped, line in enumerate(lines[:_LINES_ABOVE_HEADER], start=1):
            for separator in _SEPARATORS:
                header = [cell.lower() for _, row in _parse([line], separator, 0) for cell in row]
                if set(needed) <= set(header):
                    rows = _parse(lines[skipped:], separator, skipped, strict=True)
                    return _checked(path, header, rows, needed)
    except csv.Error as error:
        raise InputError(f"{redact(path)} is not a well-formed table: {error}.") from error
    raise InputError(f"{redact(path)} needs a header line with the columns {', '.join(needed)}.")


def _parse(
    lines: list[str], separator: str, skipped: int, *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    # An open quotation mark would swallow the rest of the file, and so this last line too.
    ended = [*lines, "\n", _END] if strict else lines
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=separator != "\t")
    for row in reader:
        if row == [_END]:
            return
        if any(cells := [_plain(cell.strip()) for cell in row]):
            yield skipped + reader.line_num, cells
    if strict:
        raise csv.Error("a quotation mark is never closed")


def _plain(cell: str) -> str:
    """Return a cell without the apostrophes that `write_csv` adds."""
    return _GUARD.sub("", cell) if "'" in cell else cell


def _checked(
    path: UPath, header: list[str], rows: Iterable[tuple[int, list[str]]], needed: Sequence[str]
) -> TextTable:
    width = len(header)
    kept = [(line, cells) for line, cells in rows if [cell.lower() for cell in cells] != header]
    table = TextTable(path, header, [(n, (cells + [""] * width)[:width]) for n, cells in kept])
    if repeated := [name for name in needed if header.count(name) > 1]:
        raise InputError(f"{table} has two columns named {repeated[0]}. Remove one.")
    long = [(line, cells[width]) for line, cells in kept if any(cells[width:])]
    table.refuse("has more cells than columns. Put quotes around text with separators", long)
    if not kept:
        raise InputError(f"{table} has no rows below its header.")
    return table


def normalize_label(text: str) -> str:
    """Return an attribute or a label with its case, spacing and Unicode form normalised."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def normalize_name(cell: str) -> str:
    """Return an image's name with its path normalised, however that was typed."""
    return cell if "://" in cell else posixpath.normpath(cell.replace("\\", "/"))


def write_csv(stream: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write rows as CSV, with an apostrophe before text that a spreadsheet would run."""

    def cell(value: object) -> str:
        if not isinstance(value, str):
            return f"{value:.6g}" if isinstance(value, float) else str(value)
        text = _UNGUARDED.sub("'", value)
        # The csv module would quote only its own separator and line ending.
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

    stream.writelines(",".join(map(cell, row)) + "\n" for row in rows)
