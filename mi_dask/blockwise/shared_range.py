"""Finding one data range for a collection, so that its dark images stay dark."""

from collections.abc import Sequence

from mi_dask.inputs.images.measuring import extents_of
from mi_dask.inputs.listing import ImageFile
from mi_dask.pixels.ranges import Shared, shared_range
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.run import Run
from mi_dask.runtime.tasks import batches
from mi_dask.source import code_digest
from mi_dask.store.storage import read_json, write_json

_MEASURED = 64  # files
_IN_8_BITS = (".bmp", ".gif", ".jpeg", ".jpg", ".webp")


def find_shared_range(run: Run, files: Sequence[ImageFile]) -> Shared | None:
    """Measure some of the files. Each draws its own lot, so new ones seldom change the result."""
    deep = (file for file in files if file.was_there and not file.name.lower().endswith(_IN_8_BITS))
    if not (drawn := sorted(deep, key=lambda file: fingerprint(file.name))[:_MEASURED]):
        return None
    key = fingerprint([code_digest(__name__), [file.version() for file in drawn]])
    if (ends := read_json(path := run.folder / "stages" / "ranges" / f"{key}.json")) is None:
        found = run.tasks.map("finding the data range", extents_of, batches(drawn))
        ends = (shared_range([extent for batch in found for extent in batch]) or ())[:2]
        write_json(path, ends)
    return Shared(*ends) if ends else None
