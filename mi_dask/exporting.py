"""The command `export`, which writes what a run has learned in the formats of other tools."""

from collections.abc import Iterator
from contextlib import contextmanager

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.report.record import Answer
from mi_dask.retrieval import writers
from mi_dask.retrieval.image_index import ImageIndex
from mi_dask.settings.export import ExportSettings
from mi_dask.store.storage import locate, redact, write_atomically
from mi_dask.superres.model import network_file


def export(settings: ExportSettings) -> Answer:
    """Write an index's names and embeddings, or a trained network, as `mi-dask export` does.

    Parameters
    ----------
    settings : ExportSettings
        The run, the file and the options.

    Returns
    -------
    Answer
        The columns file and content, with a row for each file that was written.
    """
    path = locate(settings.file)
    if (suffix := path.suffix.lower()) == ".onnx":
        graph, scale = network_file(settings.run)
        with _writing([path], settings.overwrite):
            write_atomically(path, graph)
        return Answer(("file", "content"), [(redact(path), f"a x{scale} network for luma")], {})
    if suffix not in writers.WRITERS:
        raise InputError(f"{redact(path)} must end in {', '.join(writers.WRITERS)} or .onnx.")
    index, paths = ImageIndex(settings.run), writers.files_of(path)
    with _writing(paths, settings.overwrite):
        writers.WRITERS[suffix](index, path)
    contents = f"{len(index)} embeddings of {index.dimensions} dimensions", "their names"
    return Answer(("file", "content"), list(zip(map(redact, paths), contents, strict=False)), {})


@contextmanager
def _writing(paths: list[UPath], overwrite: bool) -> Iterator[None]:
    """Refuse to replace what the user has not given up, and explain a failure to write."""
    for path in paths:
        if path.is_dir() and not writers.is_export(path):
            raise InputError(f"{redact(path)} is a folder of other files. Change FILE.")
        if path.exists() and not overwrite:
            raise InputError(f"{redact(path)} exists. Change FILE, or give --overwrite.")
    try:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        reason = redact(error.strerror or error)
        raise InputError(f"cannot write {redact(paths[0])}: {reason}.") from error
