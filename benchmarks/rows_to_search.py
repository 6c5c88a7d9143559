"""The rows whose graphs the benchmarks build."""

from pathlib import Path

import numpy as np
from measuring import Bench

from mi_dask.features import deep
from mi_dask.inputs.images.viewing import lumas_of
from mi_dask.inputs.listing import list_images
from mi_dask.inputs.pictures import read_picture
from mi_dask.numeric import unit_rows
from mi_dask.superres.methods import patches
from mi_dask.superres.methods.jor.sampling import SIZES, View, view_shape
from mi_dask.superres.methods.resize import crop_to_multiple, resize, shrink


def residual_patches(bench: Bench, count: int) -> Path:
    """What `sr` searches: unit residuals of T91's patches at x3, here in random order."""

    def make() -> np.ndarray:
        rng, drawn = np.random.default_rng(0), []
        projection = patches.window_maps(3).derivatives.astype(np.float32)
        for path in sorted((bench.data / "sr/T91").iterdir()):
            page = next(lumas_of(path))
            luma = page.read(slice(0, page.shape[0]))
            for size in range(SIZES):
                large = crop_to_multiple(resize(luma, *view_shape(luma.shape, size)), 3)
                view = View(large, shrink(large, 3))
                wanted = int(view.capacity * count / 5.8e7) + 1  # T91 holds a little more
                drawn.append(unit_rows(view.draw(wanted, projection, rng).residuals))
        rows = np.concatenate(drawn)
        return rows[rng.permutation(len(rows))[:count]]

    return bench.kept(f"patches-{count}", make)


def deep_features(bench: Bench, count: int) -> Path:
    """The 7 x 7 places of ResNet-50's last feature map on Scene-15: 2,048 values, unit length."""

    def make() -> np.ndarray:
        files = list_images(f"{bench.data}/collections/scene15").files
        rng, network = np.random.default_rng(0), deep.network(deep.RESNET, deep.Backbone)
        chosen = rng.permutation(len(files))[: -(-count // 49)]
        maps = [network.outputs([read_picture(files[n])])[0].reshape(2048, -1).T for n in chosen]
        return unit_rows(rng.permutation(np.concatenate(maps))[:count])

    return bench.kept(f"deep-{count}", make)
