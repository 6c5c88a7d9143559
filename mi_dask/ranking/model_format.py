"""The model of `rank`: how to embed an image, its images' points, and a ranker an attribute."""

from dataclasses import dataclass

from upath import UPath

from mi_dask.features.catalogue import Recipe
from mi_dask.metric.embedding import Embedding

POINTS = "points"


@dataclass(frozen=True)
class RankingModel:
    recipes: tuple[Recipe | None, ...]  # None for a feature that came as an array
    embedding: Embedding
    attributes: tuple[str, ...]


def ranker_folder(model: UPath, number: int) -> UPath:
    """Of an attribute, by its place in the model."""
    return model / f"ranker-{number}"
