"""Noticing that images were edited after a run of `mi-dask features` described them."""

from collections.abc import Sequence
from contextlib import suppress

from mi_dask.errors import InputError
from mi_dask.io.feature_specs import Feature
from mi_dask.io.listing import ImageFile
from mi_dask.runtime.run import Run
from mi_dask.runtime.tasks import batches


def stamps_of(run: Run, files: Sequence[ImageFile]) -> list[str | None]:
    """None for a file that has gone, or that the workers cannot see."""
    found = run.tasks.map("checking images", _stamps, batches(files, 1024))
    return [stamp for batch in found for stamp in batch]


def refuse_edited(run: Run, files: Sequence[ImageFile], features: Sequence[Feature]) -> None:
    runs = {f.array.path.parent: f for f in features if f.array and f.stamps}
    for feature in runs.values():
        known = [file for file in files if feature.stamps.get(str(file))]
        for file, stamp in zip(known, stamps_of(run, known), strict=True):
            if stamp not in (None, feature.stamps[str(file)]):
                raise InputError(
                    f"{file} has changed since {feature.array} was extracted. Run that "
                    "`mi-dask features` command again, which extracts only what has changed."
                )


def _stamps(files: Sequence[ImageFile]) -> list[str | None]:
    def stamp(file: ImageFile) -> str | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            return file.stamp()
        return None

    return [stamp(file) for file in files]
