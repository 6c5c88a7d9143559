"""The model of `imitate`: how to embed an image, and the embedded collection."""

from dataclasses import dataclass

from mi_dask.features.catalogue import Recipe
from mi_dask.metric.embedding import Embedding
from mi_dask.numeric import Array
from mi_dask.retrieval.methods.mixed_index import SeenPoints

# Written by tasks, in the order of the cells: each point, and its row in the collection.
POINTS, ROWS = "points", "rows"


@dataclass(frozen=True)
class CollectionModel:
    recipes: tuple[Recipe | None, ...]  # None for a feature that came as an array
    embedding: Embedding
    centres: Array
    bounds: Array
    probes: int
    text: Recipe | None = None  # the network that embeds words in the points' first coordinates
    seen: SeenPoints | None = None  # if the source saw only some of the images
