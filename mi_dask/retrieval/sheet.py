"""Contact sheets: rows of thumbnails in one file that opens offline."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.report.page import MARK, Section, render
from mi_dask.report.pictures import thumbnail
from mi_dask.store.storage import locate, redact, write_atomically

MOST_STRIPS, MOST_PER_STRIP = 100, 24


class Thumb(NamedTuple):
    caption: str
    path: str | None


def check_sheet(spec: str | None) -> UPath | None:
    """Return the path for a contact sheet, which may replace an earlier sheet and nothing else."""
    if spec is None:
        return None
    path = locate(spec)
    if path.is_dir() or (path.exists() and (MARK % "sheet").encode() not in _start_of(path)):
        raise InputError(f"{redact(path)} exists and is not a contact sheet. Change --html.")
    return path


def write_sheet(path: UPath, title: str, strips: Mapping[str, Sequence[Thumb]], total: int) -> None:
    """Write a sheet with the labelled `strips`, which are the first of `total`."""
    text = f"The first {len(strips)} of {total:,}." if total > len(strips) else ""
    pictures = {label: [thumbnail(*thumb) for thumb in strip] for label, strip in strips.items()}
    try:
        write_atomically(path, render("sheet", None, [Section(title, text, strips=pictures)]))
    except OSError as error:
        raise InputError(f"cannot write {redact(path)}: {error.strerror}.") from error


def _start_of(path: UPath) -> bytes:
    with path.open("rb") as file:
        return bytes(file.read(200))
