"""Images and plots as data URLs, so that a page is one file."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from mi_dask.numeric import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass
class Picture:
    caption: str
    url: str = ""
    zoomed: bool = False


def crop_picture(caption: str, luma: Array) -> Picture:
    encoded = io.BytesIO()
    Image.fromarray(np.round(np.clip(luma, 0, 1) * 255).astype(np.uint8)).save(encoded, "PNG")
    return Picture(caption, _data_url("image/png", encoded), zoomed=True)


@contextmanager
def plotting(picture: Picture) -> Iterator["Axes"]:
    """Axes to draw on, which become the picture."""
    from matplotlib.figure import Figure  # slow to import, and workers never need it

    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    yield axes
    encoded = io.BytesIO()
    figure.savefig(encoded, format="svg", metadata={"Date": None})
    picture.url = _data_url("image/svg+xml", encoded)


def _data_url(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
