"""PSNR and SSIM by the protocol of the super-resolution literature, as sums over tiles."""

import numpy as np
from skimage.metrics import structural_similarity

from mi_dask.numeric import Array
from mi_dask.superres.methods.tiles import Region, Shape, Tile

SSIM_RADIUS = 5
HIGHEST_PSNR = 100.0  # what a perfect result scores


def smallest_side(scale: int) -> int:
    """Return the least side of an image that leaves something to score inside its border."""
    return -(-(2 * (scale + SSIM_RADIUS) + 1) // scale) * scale


def quantise(image: Array, levels: int | None) -> Array:
    """Round and clip as saving would. Images of floats have no levels and stay as they are."""
    exact = image.astype(np.float64)
    return exact if levels is None else np.clip(np.round(exact * levels), 0, levels) / levels


def tile_sums(result: Array, ground_truth: Array, tile: Tile, shape: Shape, scale: int) -> Array:
    """Return a tile's partial sums: squared error, its pixel count, SSIM and its pixel count.

    `result` and `ground_truth` are 2-D, and cover the tile's outer region in an image of `shape`.
    """

    def within(border: int) -> Region:
        rows, columns = (
            slice(
                max(inner.start, border) - outer.start,
                min(inner.stop, length - border) - outer.start,
            )
            for outer, inner, length in zip(tile.outer, tile.inner, shape, strict=True)
        )
        return rows, columns

    errors = (result - ground_truth)[within(scale)] ** 2
    options = {"gaussian_weights": True, "use_sample_covariance": False, "full": True}
    _, similarity = structural_similarity(result, ground_truth, data_range=1, **options)
    similarity = similarity[within(scale + SSIM_RADIUS)]
    return np.array([errors.sum(), errors.size, similarity.sum(), similarity.size])


def scores_of(sums: Array) -> dict[str, float]:
    """Return PSNR and SSIM, given the total of an image's `tile_sums`."""
    mean_error = max(sums[0] / sums[1], 10 ** (-HIGHEST_PSNR / 10))
    return {"psnr": float(-10 * np.log10(mean_error)), "ssim": float(sums[2] / sums[3])}
