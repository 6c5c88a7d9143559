"""The Zarr groups that a run hands to the user. Each appears only when it is whole."""

from collections.abc import Iterator
from contextlib import contextmanager

import zarr
from upath import UPath

from mi_dask.errors import DamagedError
from mi_dask.runtime.run import Facts, Run
from mi_dask.store import storage
from mi_dask.store.rows import all_complete, store_at


@contextmanager
def publishing(run: Run, name: str, attributes: Facts) -> Iterator[UPath]:
    draft = run.folder / "stages" / name
    run.before_replacing()
    storage.remove(draft)
    zarr.create_group(store_at(draft), attributes=attributes)
    yield draft
    sizes = storage.file_sizes(draft)
    checked = {key: sizes[key] for key in sizes if "/" in key and not key.startswith("image/")}
    if not all_complete(draft, checked):
        raise DamagedError(storage.redact(draft))
    run.before_replacing()
    storage.replace_group(draft, run.folder / name)
