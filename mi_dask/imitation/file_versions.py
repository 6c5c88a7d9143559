"""Noticing that images were edited after a run of `mi-dask features` described them.

A version pairs what the store says of a file with a digest of its content. The first spares
reading an untouched file.
"""

from collections.abc import Sequence
from contextlib import suppress

from mi_dask.errors import DamagedError, InputError, UnreadableError
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.feature_specs import FILE_VERSIONS, Feature, FileVersion
from mi_dask.inputs.listing import ImageFile
from mi_dask.runtime.identity import content_digest, fingerprint
from mi_dask.runtime.run import Run
from mi_dask.runtime.tasks import batches
from mi_dask.store.models import load_names
from mi_dask.store.storage import read_json


def file_versions_of(run: Run, files: Sequence[tuple[ImageFile, FileVersion]]) -> list[FileVersion]:
    """Update the files' earlier versions. A file that the workers cannot see gets None."""
    found = run.tasks.map("checking images", _file_versions, batches(files, 1024))
    return [version for batch in found for version in batch]


def stored_file_versions(run: Run) -> dict[str, FileVersion]:
    """Return the versions that the run's last extraction saw, by path."""
    folder = run.folder / "model" / str(run.stored_model().get("folder"))
    with suppress(DamagedError):
        paths, file_versions = load_names(folder)[1], read_json(folder / FILE_VERSIONS)
        return dict(zip(paths or (), file_versions or (), strict=False))
    return {}


def refuse_edited(run: Run, collection: Collection, features: Sequence[Feature]) -> None:
    runs = {f.array.path.parent: f for f in features if f.array and f.file_versions}
    for feature in runs.values():
        rows = zip(collection.files or (), feature.rows_for(collection), strict=False)
        known = [(file, feature.file_versions[row]) for file, row in rows if row >= 0]
        for (file, old), new in zip(known, file_versions_of(run, known), strict=True):
            if old and new and old[1] != new[1]:
                raise InputError(
                    f"{file} has changed since {feature.origin} was extracted. Run that "
                    "`mi-dask features` command again."
                )


def _file_versions(files: Sequence[tuple[ImageFile, FileVersion]]) -> list[FileVersion]:
    def version_of(file: ImageFile, old: FileVersion) -> FileVersion:
        with suppress(FileNotFoundError, NotADirectoryError, UnreadableError):
            version = fingerprint(file.version())
            if old and old[0] == version:
                return old
            return [version, content_digest(file.read_bytes())]
        return None

    return [version_of(*entry) for entry in files]
