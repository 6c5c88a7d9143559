"""Reading the many thumbnails of a contact sheet, within a budget of pixels."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from mi_dask.errors import InputError, RunError, UnreadableError
from mi_dask.features.picture import LARGEST_SIDE
from mi_dask.inputs.listing import ImageFile
from mi_dask.inputs.pictures import read_picture
from mi_dask.report.pictures import small_picture
from mi_dask.runtime.cluster.local import core_count
from mi_dask.store.storage import explaining_store_errors, locate, redact

_PIXELS = 100_000_000  # in the squares that bound all thumbnails together
_MOST_STORE_FAILURES = 8  # since each may have waited for a timeout


@dataclass
class Thumbnails:
    """This holds what became of each file, by its path."""

    urls: dict[str, str] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)  # the reasons
    missing: set[str] = field(default_factory=set)  # those of the unreadable that do not exist
    stretched: set[str] = field(default_factory=set)  # shown in a range that is not their type's


def read_thumbnails(paths: Sequence[str]) -> Thumbnails:
    """Read the files on threads. The more there are, the smaller each thumbnail is."""
    side = min(math.isqrt(_PIXELS // (len(paths) or 1)), LARGEST_SIDE)
    found = Thumbnails()
    store_failures: list[str] = []

    def read(path: str) -> None:
        if "://" in path and len(store_failures) >= _MOST_STORE_FAILURES:
            found.unreadable[path] = store_failures[0]
            return
        try:
            with explaining_store_errors():
                _add(found, path, side)
        except (InputError, RunError) as error:
            cause = error.__cause__ if isinstance(error, RunError) else error
            reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
            found.unreadable[path] = redact(reason).rstrip(".")
            if "://" in path:
                store_failures.append(found.unreadable[path])

    with ThreadPoolExecutor(core_count()) as pool:
        list(pool.map(read, paths))
    return found


def _add(found: Thumbnails, path: str, side: int) -> None:
    location = locate(path)
    try:
        picture = read_picture(ImageFile(path, location))
    except UnreadableError as error:
        found.unreadable[path] = str(error)
        if not location.exists():
            found.missing.add(path)
        return
    found.urls[path] = small_picture("", picture.pixels, side).url
    if picture.data_range:
        found.stretched.add(path)
