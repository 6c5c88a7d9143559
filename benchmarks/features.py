"""Cheap features, beside scikit-image's and beside ResNet-50, on one core."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from measuring import Bench, Row, one_core, side_by_side
from skimage import color, feature, io, transform

from mi_dask.features.catalogue import SETS, Recipe
from mi_dask.features.deep import RESNET
from mi_dask.features.mobile import VARIANTS
from mi_dask.features.picture import Picture
from mi_dask.inputs.listing import list_images
from mi_dask.inputs.pictures import extract, read_picture

IMAGES = 60


def rows(bench: Bench) -> Iterator[Row]:
    files = list_images(f"{bench.data}/collections/ukbench").files[:IMAGES]

    def own(names: Sequence[str]) -> None:
        extract([Recipe(name) for name in names], files)

    with one_core():
        torch.set_num_threads(1)
        # scikit-image has no GIST and no PHOG, so these two are what both can do.
        ours, theirs = side_by_side(
            partial(own, ["lbp", "hog"]), lambda: [_by_skimage(Path(f.path.path)) for f in files]
        )
        yield Row("`lbp,hog` of a JPEG file", ours / IMAGES, "scikit-image", theirs / IMAGES)
        ours, theirs = side_by_side(
            partial(own, SETS["rich"]), partial(own, ["resnet50"]), repeats=3
        )
        yield Row("`rich` of a JPEG file", ours / IMAGES, "ResNet-50", theirs / IMAGES)
        yield from _decoding_aside([read_picture(file).pixels for file in files])


def _decoding_aside(pixels: Sequence[np.ndarray]) -> Iterator[Row]:
    """Time each feature from decoded pixels, and ResNet-50 also in its quickest plain form."""

    def compute(recipes: Sequence[Recipe]) -> None:
        pictures = list(map(Picture, pixels))
        for recipe in recipes:
            recipe.extract(pictures)

    names = [*VARIANTS, "rich", "resnet50", "dinov2-small"]
    sets = [[Recipe(part).completed() for part in SETS.get(name, [name])] for name in names]
    resnet = transformers.AutoModel.from_pretrained(RESNET).eval()
    batch = torch.rand(12, 3, 224, 224).to(memory_format=torch.channels_last)
    resnet.to(memory_format=torch.channels_last)

    def batched() -> None:
        with torch.inference_mode():
            resnet(batch)

    *times, quickest = side_by_side(*(partial(compute, one) for one in sets), batched, repeats=3)
    peer = min(quickest / len(batch), times[names.index("resnet50")] / len(pixels))
    for name, seconds in zip(names, times, strict=True):
        yield Row(f"`{name}`, decoding aside", seconds / len(pixels), "ResNet-50 in torch", peer)


def _by_skimage(path: Path) -> np.ndarray:
    grey = color.rgb2gray(io.imread(path)).astype(np.float32)
    within = transform.rescale(grey, 256 / max(grey.shape), anti_aliasing=False)
    codes = feature.local_binary_pattern(np.uint8(255 * within), 8, 1, "nri_uniform")
    square = transform.resize(grey, (256, 256), anti_aliasing=False)
    gradients = feature.hog(square, 9, (16, 16), (2, 2))
    return np.concatenate([np.bincount(codes.astype(int).ravel(), minlength=59), gradients])
