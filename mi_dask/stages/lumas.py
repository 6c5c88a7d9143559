"""Decoding images once, into luma planes that later tasks read by region."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from upath import UPath

from mi_dask.errors import InputError, UnreadableError
from mi_dask.io.images import pages_of
from mi_dask.io.listing import ImageFile, ImageSet
from mi_dask.io.rows import save_plane
from mi_dask.runtime.run import Facts, Run
from mi_dask.runtime.tasks import batches

_Decoded = dict[str, list[tuple[int, int, int | None]] | str]  # pages or a reason, by digest


@dataclass(frozen=True)
class Plane:
    """The luma of one page of an image file."""

    name: str
    digest: str  # of the file's bytes
    page: int
    path: UPath
    shape: tuple[int, int]
    levels: int | None

    @property
    def identity(self) -> str:
        return f"{self.digest}-{self.page}"


def read_lumas(run: Run, name: str, images: ImageSet) -> list[Plane]:
    """The planes of all readable images. The others are reported to the run as skipped."""
    hashed = run.tasks.map(f"checking {images.name}", _hash_all, batches(images.files))
    files: dict[ImageFile, str] = {}
    for file, digest in zip(images.files, (d for batch in hashed for d in batch), strict=True):
        if isinstance(digest, UnreadableError):
            run.skip(str(file), str(digest))
        else:
            files[file] = digest
    distinct = sorted({digest: file for file, digest in files.items()}.items())

    def build(folder: UPath) -> Facts:
        decode = partial(_decode_all, folder)
        decoded = run.tasks.map(f"reading {images.name}", decode, batches(distinct))
        return {digest: pages for batch in decoded for digest, pages in batch.items()}

    stage = run.stage(name, 1, [digest for digest, _ in distinct], build)
    planes = []
    for file, digest in files.items():
        if isinstance(pages := stage.facts[digest], str):
            run.skip(str(file), pages)
            continue
        for page, (height, width, levels) in enumerate(pages):
            label = f"{file.name}#{page + 1}" if len(pages) > 1 else file.name
            path = stage.folder / f"{digest}-{page}"
            planes.append(Plane(label, digest, page, path, (height, width), levels))
    if not planes:
        raise InputError(f"none of the {len(images.files)} images in {images.name} can be read.")
    return planes


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _hash_all(files: Sequence[ImageFile]) -> list[str | UnreadableError]:
    digests: list[str | UnreadableError] = []
    for file in files:
        try:
            digests.append(_digest(file.read_bytes()))
        except UnreadableError as error:
            digests.append(error)
    return digests


def _decode_all(folder: UPath, files: Sequence[tuple[str, ImageFile]]) -> _Decoded:
    decoded: _Decoded = {}
    for digest, file in files:
        content = file.read_bytes()
        if _digest(content) != digest:
            raise InputError(f"{file} changed during the run. Run the command again.")
        pages = []
        try:
            for number, page in enumerate(pages_of(content)):
                save_plane(folder / f"{digest}-{number}", page.shape, page.luma)
                pages.append((*page.shape, page.levels))
            decoded[digest] = pages
        except UnreadableError as error:
            decoded[digest] = str(error)
    return decoded
