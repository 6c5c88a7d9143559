"""Decoding each image once, and storing all that the comparisons need of it."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from upath import UPath

from mi_dask.errors import InputError, UnreadableError
from mi_dask.features.picture import Picture
from mi_dask.imitation.feature_cache import keys_of
from mi_dask.inputs.images.viewing import picture_of
from mi_dask.inputs.listing import ImageFile
from mi_dask.numeric import Array
from mi_dask.pixels.ranges import RangeRule
from mi_dask.retrieval.duplicates.sets import ImageSets
from mi_dask.retrieval.methods.copies.keypoints import PACKED_SHAPE, find_keypoints
from mi_dask.retrieval.methods.copies.thumbnails import THUMBNAIL_PIXELS, thumbnail_of
from mi_dask.runtime.identity import digest_of, fingerprint
from mi_dask.runtime.pipeline import RUN, Estimate, Step
from mi_dask.runtime.run import Facts, Run, Stage
from mi_dask.store.rows import Layout, Rows

KEYPOINT_BYTES = PACKED_SHAPE[0] * PACKED_SHAPE[1]

# What is known of an image. An unreadable one has a width of 0.
TRAITS = np.dtype(
    [
        *((name, "<i8") for name in ("width", "height", "bytes", "has_colour")),
        ("content", "<f8"),  # the fraction within any plain border
        ("shape", "<i4", 2),  # of the thumbnail
        ("digest", "S16"),  # equal for images that decode alike
    ]
)

_COLUMNS = {
    "thumbnails": (THUMBNAIL_PIXELS,),
    "keypoints": PACKED_SHAPE,
    "traits": (TRAITS.itemsize,),
}
_TINT = 0.02  # the difference between channels from which an image has colour


@dataclass(frozen=True)
class Descriptions:
    """These arrays have a row of bytes for each image."""

    stage: Stage
    thumbnails: Rows
    keypoints: Rows
    packed_traits: Rows

    @cached_property
    def traits(self) -> Array:
        return as_traits(self.packed_traits[:])

    @cached_property
    def first_twins(self) -> Array:
        """For each image, the first that is identical to it, or -1 if it is unreadable."""
        _, firsts, kinds = np.unique(self.traits["digest"], return_index=True, return_inverse=True)
        return np.where(self.traits["width"] > 0, firsts[kinds], -1)


def as_traits(packed: Array) -> Array:
    return packed.view(TRAITS)[:, 0]


def layout_for(images: int) -> Layout:
    """Return blocks small enough to share out the decoding of a small collection."""
    block = 1 << int(np.clip(images // 16, 32, 1024)).bit_length() - 1
    return Layout(block, min(block, 128))


def describing_step(sets: Step[ImageSets], images: int) -> Step[Descriptions]:
    size = THUMBNAIL_PIXELS + KEYPOINT_BYTES + TRAITS.itemsize
    stage = Estimate("thumbnails", images * size, 0, 2 * layout_for(images).block * size)
    return Step(_describe_all, RUN, sets, stages=[stage], shape=(images,))


def _describe_all(run: Run, sets: ImageSets) -> Descriptions:
    files, rule = sets.files, sets.range_rule

    def build(folder: UPath) -> Facts:
        outputs = [
            Rows.create(folder / name, (len(files), *shape), np.uint8, layout_for(len(files)))
            for name, shape in _COLUMNS.items()
        ]
        work = [(block.start, files[block]) for block in outputs[0].blocks()]
        skipped = run.tasks.map("finding keypoints", partial(_describe_block, outputs, rule), work)
        return {"skipped": {path: why for some in skipped for path, why in some.items()}}

    keys = keys_of(run, files)
    stage = run.stage("thumbnails", [fingerprint([keys, list(map(str, files))]), str(rule)], build)
    for path, reason in stage.facts["skipped"].items():
        run.skip(path, reason)
    if len(stage.facts["skipped"]) == len(files):
        raise InputError("none of the images can be read.")
    return Descriptions(stage, *(Rows.open(stage.folder / name) for name in _COLUMNS))


def _describe_block(
    outputs: list[Rows], rule: RangeRule, work: tuple[int, list[ImageFile]]
) -> dict[str, str]:
    """Store a block's rows, and return why any of its files could not be read."""
    (start, files), skipped = work, {}
    columns = [np.zeros((len(files), *output.shape[1:]), np.uint8) for output in outputs]
    thumbnails, keypoints, traits = *columns[:2], as_traits(columns[2])
    for row, file in enumerate(files):
        try:
            content = file.content()
            pixels, (height, width), _ = picture_of(content, rule)
        except UnreadableError as error:
            skipped[str(file)] = str(error)
            continue
        thumbnail, kept = thumbnail_of(255 * Picture(pixels).grey(*pixels.shape[:2]))
        thumbnails[row, : thumbnail.size] = thumbnail.ravel()
        keypoints[row] = find_keypoints(thumbnail)
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        # The thumbnail has lost the colours and the tones, which a few pixels give back.
        some = pixels[:: len(pixels) // 32 + 1, :: pixels.shape[1] // 32 + 1]
        has_colour = np.mean(np.ptp(some, axis=2) > _TINT) > 0.02
        digest = fingerprint([int(height), int(width), digest_of(thumbnail), digest_of(some)])
        traits[row] = width, height, size, has_colour, kept, thumbnail.shape, digest
    for output, column in zip(outputs, columns, strict=True):
        output.write(start, column)
    return skipped
