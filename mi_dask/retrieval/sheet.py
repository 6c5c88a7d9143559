"""Contact sheets: strips of pictures to enlarge, tick and list, in one file that opens offline."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.report.page import MARK, render_sheet
from mi_dask.report.thumbnails import Thumbnails, read_thumbnails
from mi_dask.store.storage import locate, redact, write_atomically

MOST_STRIPS, MOST_NAMES, MOST_PICTURES = 100_000, 1_000_000, 5000

_FIRST_PICTURES = 5  # of each strip, which come before any strip's others
_BROWSER_SUFFIXES = (".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".webp")


class Thumb(NamedTuple):
    """A thumb is one image of a strip. All thumbs of one file share their picture and tick."""

    caption: str
    path: str | None
    name: str = ""  # shown above a caption that lacks it, and listed if there is no path
    ticked: bool = False

    @property
    def listed(self) -> str:
        """Return its line in a saved list."""
        return _public(self.path or self.name or self.caption)

    @property
    def text(self) -> str:
        lines = [self.caption] if self.name in self.caption else [self.name, self.caption]
        return _public("\n".join(filter(None, lines)))


Strips = Mapping[str, Sequence[Thumb]]


def check_sheet(spec: str | None) -> UPath | None:
    """Return the path for a contact sheet, which may replace an earlier sheet and nothing else."""
    if spec is None:
        return None
    path = locate(spec)
    if path.is_dir() or (path.exists() and (MARK % "sheet").encode() not in _start_of(path)):
        raise InputError(f"{redact(path)} exists and is not a contact sheet. Change --html.")
    return path


def write_sheet(path: UPath, title: str, strips: Strips, total: int) -> list[str]:
    """Write a sheet with the labelled `strips`, which are the first of `total`.

    A strip is never cut, so all its names can be ticked. The result is the notes on what the sheet
    leaves out or could not read, which it also shows.
    """
    strips = dict(_first_strips(strips))
    paths = _by_priority(strips)
    thumbnails = read_thumbnails(pictured := paths[:MOST_PICTURES])
    notes = []
    if total > len(strips):
        notes.append(f"the sheet holds only the first {len(strips):,} of {total:,} rows.")
    if len(paths) > len(pictured):
        notes.append(
            f"the sheet holds pictures for {len(pictured):,} of its {len(paths):,} images, from "
            "the start of each row. The others show only where the browser can open their files, "
            "but all can be ticked and saved."
        )
    if thumbnails.unreadable:
        notes.append(_unreadable_note(pictured, thumbnails))
    try:
        write_atomically(path, render_sheet(title, notes, _page_data(strips, thumbnails)))
    except OSError as error:
        raise InputError(f"cannot write {redact(path)}: {error.strerror}.") from error
    return notes


def _first_strips(strips: Strips) -> Iterator[tuple[str, Sequence[Thumb]]]:
    """Yield whole strips, until the sheet has its most strips or names."""
    names = 0
    for label, strip in islice(strips.items(), MOST_STRIPS):
        yield label, strip
        if (names := names + len(strip)) >= MOST_NAMES:
            return


def _by_priority(strips: Strips) -> list[str]:
    """Return each path once: the start of every strip, and then one more of each in turn."""
    places = (
        (max(place, _FIRST_PICTURES - 1), thumb.path)
        for strip in strips.values()
        for place, thumb in enumerate(strip)
        if thumb.path
    )
    return list(dict.fromkeys(path for _, path in sorted(places, key=lambda one: one[0])))


def _unreadable_note(paths: Sequence[str], thumbnails: Thumbnails) -> str:
    reasons = thumbnails.unreadable
    example = next(path for path in paths if path in (thumbnails.missing or reasons))
    note = (
        f"{len(reasons):,} of the sheet's {len(paths):,} pictures could not be read, such as "
        f"{redact(example)}: {reasons[example].rstrip('.')}."
    )
    if thumbnails.missing:
        note += " If the collection has moved, say where it is now with --collection FOLDER."
    return note


def _page_data(strips: Strips, thumbnails: Thumbnails) -> dict[str, object]:
    """Return what the page's script shows, in the compact form that `sheet.js` describes."""
    thumbs = [thumb for strip in strips.values() for thumb in strip]
    numbers = {line: n for n, line in enumerate(dict.fromkeys(thumb.listed for thumb in thumbs))}
    folder = "".join(posixpath.commonprefix(list(numbers)).rpartition("/")[:2])
    files = [line.removeprefix(folder) for line in numbers]

    def entry(thumb: Thumb) -> int | tuple[int, str]:
        number, text = numbers[thumb.listed], thumb.text
        return number if text == files[number] else (number, text)

    def by_number(by_path: Mapping[str, str]) -> dict[int, str]:
        return dict(sorted((numbers[_public(path)], value) for path, value in by_path.items()))

    # A browser would show 12 bits in 16 as nearly black.
    stretched = {posixpath.splitext(path)[1].lower() for path in thumbnails.stretched}
    return {
        "folder": folder,
        "files": files,
        "pictures": by_number(thumbnails.urls),
        "unreadable": by_number(thumbnails.unreadable),
        "suffixes": [suffix for suffix in _BROWSER_SUFFIXES if suffix not in stretched],
        "strips": [(_public(label), list(map(entry, strip))) for label, strip in strips.items()],
        "ticked": sorted({numbers[thumb.listed] for thumb in thumbs if thumb.ticked}),
    }


def _public(text: str) -> str:
    return redact(text) if "://" in text else text  # the test saves seconds on a million names


def _start_of(path: UPath) -> bytes:
    with path.open("rb") as file:
        return bytes(file.read(200))
