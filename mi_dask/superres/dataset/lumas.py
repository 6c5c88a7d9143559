"""Decoding images once, into luma planes that later tasks read by region."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

from upath import UPath

from mi_dask.blockwise.shared_range import find_shared_range
from mi_dask.errors import InputError, UnreadableError
from mi_dask.inputs.images.page import Content, opened
from mi_dask.inputs.images.readers import pages_of
from mi_dask.inputs.images.viewing import lumas_of
from mi_dask.inputs.listing import ImageFile, ImageSet
from mi_dask.pixels.ranges import RangeRule, describe_ranges, rule_of
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.run import Facts, Run
from mi_dask.runtime.tasks import batches
from mi_dask.store import storage
from mi_dask.store.rows import save_plane

# By digest: the facts of each plane, or the reason why there are none.
_Decoded = dict[str, list[tuple[int, int, int | None, bool, str | None]] | str]


@dataclass(frozen=True)
class Plane:
    """A plane is the luma of one page of an image file, or one of its bands of data."""

    name: str
    digest: str  # of the file's bytes
    page: int
    path: UPath
    shape: tuple[int, int]
    levels: int | None
    is_colour: bool
    file: str  # its name
    extent: str | None = None  # its range, unless the sample type gave that
    rule: RangeRule = "usual"  # which gave that range
    small: "Plane | None" = None  # the recorded counterpart
    exposure: tuple[float, float] = (1, 0)  # the gain and offset that match that one's light
    shift: tuple[float, float] = (0, 0)  # the pixels down and right that bring it into line

    @property
    def identity(self) -> str:
        own = f"{self.digest}-{self.page}" + (f"-{fingerprint(self.extent)}" if self.extent else "")
        return f"{own}-{self.small.identity}-{fingerprint(self.shift)}" if self.small else own


def read_lumas(
    run: Run,
    name: str,
    images: ImageSet,
    most_pixels: float = math.inf,
    given: tuple[float, float] | None = None,
) -> list[Plane]:
    """Store the readable images' planes, or those of as many random ones as fit `most_pixels`."""
    for note in images.notes:
        run.note(note)
    hashed = run.tasks.map(f"checking {images.name}", _hash_all, batches(images.files))
    files, pixels = {}, {}
    for file, header in zip(images.files, (one for batch in hashed for one in batch), strict=True):
        if isinstance(header, UnreadableError):
            run.skip(str(file), str(header))
        else:
            files[file], pixels[header[0]] = header
    drawn = sorted(pixels, key=lambda digest: fingerprint([run.seed, digest]))
    totals = accumulate(pixels[digest] for digest in drawn)
    kept = {digest for digest, total in zip(drawn, totals, strict=True) if total <= most_pixels}
    if len(kept) < len(drawn):
        run.note(f"using {len(kept):,} random images of {images.name}, which hold ample patches.")
    files = {file: digest for file, digest in files.items() if digest in kept}
    distinct = sorted({digest: file for file, digest in files.items()}.items())
    # By content, so that neither names nor copies change it.
    named = [replace(f, name=digest + Path(f.name).suffix) for digest, f in distinct if f.path]
    data_range = rule_of(given) if given else find_shared_range(run, named) or "usual"

    def build(folder: UPath) -> Facts:
        decode = partial(_decode_all, folder, data_range)
        decoded = run.tasks.map(f"reading {images.name}", decode, batches(distinct))
        return {digest: pages for batch in decoded for digest, pages in batch.items()}

    stage = run.stage(name, [[digest for digest, _ in distinct], data_range], build)
    planes = []
    for file, digest in files.items():
        if isinstance(pages := stage.facts[digest], str):
            run.skip(str(file), pages)
            continue
        for page, (height, width, levels, is_colour, extent) in enumerate(pages):
            label = f"{file.name}#{page + 1}" if len(pages) > 1 else file.name
            path = stage.folder / f"{digest}-{page}"
            facts = (height, width), levels, is_colour
            planes.append(Plane(label, digest, page, path, *facts, file.name, extent, data_range))
    if not planes:
        raise InputError(f"none of the {len(images.files)} images in {images.name} can be read.")
    for note in describe_ranges((plane.extent for plane in planes if plane.extent), data_range):
        run.note(f"in {images.name}, {note}")
    return planes


def _hash_all(files: Sequence[ImageFile]) -> list[tuple[str, int] | UnreadableError]:
    """Return each file's digest, and the number of pixels that its header states."""
    found: list[tuple[str, int] | UnreadableError] = []
    for file in files:
        try:
            content = file.content()
            found.append((_digest(content), sum(math.prod(p.shape) for p in pages_of(content))))
        except UnreadableError as error:
            found.append(error)
    return found


def _decode_all(
    folder: UPath, data_range: RangeRule, files: Sequence[tuple[str, ImageFile]]
) -> _Decoded:
    decoded: _Decoded = {}
    for digest, file in files:
        content, pages = file.content(), []
        try:
            for number, luma in enumerate(lumas_of(content, data_range)):
                save_plane(folder / f"{digest}-{number}", luma.shape, luma.read)
                pages.append((*luma.shape, luma.levels, luma.is_colour, luma.found))
            decoded[digest] = pages
        except UnreadableError as error:
            decoded[digest] = str(error)
            storage.remove(folder / f"{digest}-{len(pages)}")
        if _digest(content) != digest:
            raise InputError(f"{file} changed during the run. Run the command again.")
    return decoded


def _digest(content: Content) -> str:
    with opened(content) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
