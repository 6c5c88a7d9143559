"""The settings of `duplicates`."""

from typing import Annotated

from pydantic import Field

from mi_dask.settings.collections import MovedTo, Sheet
from mi_dask.settings.common import MOST_NEIGHBORS, BackendSettings
from mi_dask.settings.fields import AsPath, Shown
from mi_dask.settings.runs import RunFolder


class DuplicatesSettings(BackendSettings):
    """Print the groups of copies in an indexed collection, and which of each to keep.

    A copy may be resized, recompressed, cropped, mirrored, turned, recoloured or watermarked. RUN
    is a run of `imitate`, and is only read. No image is deleted.

    Example: mi-dask duplicates runs/photos --html copies.html
    """

    command = "duplicates"
    arguments = ("run",)

    run: RunFolder

    against: Annotated[str | None, AsPath, Shown("IMAGES", is_path=True)] = None
    """A second set of images. Only groups with images of both sets are printed."""

    neighbors: Annotated[int, Field(ge=1, le=MOST_NEIGHBORS), Shown("K")] = 20
    """Nearest neighbours of each image in each of the two graphs that propose copies. More find
    heavier edits, and take longer."""

    collection: MovedTo = None
    """Where the indexed images are now, if their folder has moved."""

    html: Sheet = None
    """Also write a contact sheet."""
