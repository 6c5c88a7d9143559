"""The settings of `graph`."""

from typing import Annotated, Literal

from pydantic import Field

from mi_dask.settings.common import MOST_NEIGHBORS, BackendSettings
from mi_dask.settings.fields import AsPath, Shown, one_of

Distance = Literal["euclidean", "unit"]


class GraphSettings(BackendSettings):
    """Find every row's nearest neighbours, and write them to RUN/graph.zarr.

    ARRAY is a .npy, .npz, .mat or Zarr array with one sample a row. Write FILE:NAME to pick
    one of several arrays in a file.

    Example: mi-dask graph features.npy --neighbors 40 --out runs/features
    """

    command = "graph"
    arguments = ("array",)

    array: Annotated[str, AsPath, Shown("ARRAY", is_path=True)]

    neighbors: Annotated[int, Field(ge=1, le=MOST_NEIGHBORS), Shown("K")] = 40
    """Nearest neighbours of each row."""

    distance: Annotated[Distance, one_of("distance", Distance)] = "euclidean"
    """Unit L2-normalises the rows first, which ranks neighbours by cosine distance."""
