"""Images and plots as data URLs, so that a page is one file."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from mi_dask.errors import UnreadableError
from mi_dask.inputs.listing import ImageFile
from mi_dask.inputs.pictures import read_picture
from mi_dask.numeric import Array
from mi_dask.store.storage import locate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_THUMBNAIL_SIDE = 132


@dataclass
class Picture:
    caption: str
    url: str = ""
    style: str = "plot"


def crop_picture(caption: str, pixels: Array) -> Picture:
    """Return grey or RGB pixels from 0 to 1 as a lossless picture that the page magnifies."""
    return Picture(caption, _image_url(_as_image(pixels), "png"), "zoomed")


def thumbnail(caption: str, path: str | None) -> Picture:
    """Return an image file's thumbnail, or only the caption and why the file cannot be read."""
    if not path:
        return Picture(caption)
    try:
        return small_picture(caption, read_picture(ImageFile(caption, locate(path))).pixels)
    except UnreadableError as error:
        return Picture(f"{caption} (no picture: {error})", style="thumbnail")


def small_picture(caption: str, pixels: Array, side: int = _THUMBNAIL_SIDE) -> Picture:
    image = _as_image(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.thumbnail((side, side))
    return Picture(caption, _image_url(image, "jpeg", quality=80, optimize=True), "thumbnail")


def spectrum_picture(eigenvalues: Mapping[str, Sequence[float]]) -> Picture:
    picture = Picture("Eigenvalues of the learned metric")
    with plotting(picture) as axes:
        for (label, values), marker in zip(eigenvalues.items(), "ox", strict=False):
            axes.plot(range(1, len(values) + 1), values, marker=marker, markersize=4, label=label)
        axes.axhline(1, color="grey", linestyle=":")
        axes.set(xlabel="direction", ylabel="eigenvalue", ylim=(0, None))
        axes.legend(frameon=False, loc="lower right")
    return picture


def heat_picture(caption: str, grey: Array, heat: Array) -> Picture:
    """Return the image `grey`, tinted red where the coarser map `heat` is high."""
    level = (heat - heat.min()) / (np.ptp(heat) or 1)
    tint = 0.85 * np.kron(level**2, np.ones(np.array(grey.shape) // heat.shape))[..., None]
    return crop_picture(caption, grey[..., None] * (1 - tint) + tint * [1, 0.1, 0])


def matrix_picture(caption: str, labels: Sequence[str], correlations: Array) -> Picture:
    picture = Picture(caption)
    with plotting(picture, height=4.8) as axes:
        axes.figure.colorbar(axes.imshow(correlations, cmap="RdBu_r", vmin=-1, vmax=1), ax=axes)
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", parse_math=False)
        axes.set_yticks(range(len(labels)), labels, parse_math=False)
    return picture


@contextmanager
def plotting(picture: Picture, height: float = 3.2) -> Iterator["Axes"]:
    """Yield matplotlib axes to draw on, and then store the plot in `picture`."""
    from matplotlib.figure import Figure  # slow to import, and workers never need it

    figure = Figure(figsize=(6.4, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    yield axes
    encoded = io.BytesIO()
    figure.savefig(encoded, format="svg", metadata={"Date": None})
    picture.url = _data_url("image/svg+xml", encoded)


def _as_image(values: Array) -> Image.Image:
    return Image.fromarray(np.round(np.clip(values, 0, 1) * 255).astype(np.uint8))


def _image_url(image: Image.Image, kind: str, **options: int) -> str:
    image.save(encoded := io.BytesIO(), kind, **options)
    return _data_url(f"image/{kind}", encoded)


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
