"""The stored model of `rank`: its embedding, its images' points, and each attribute's ranker."""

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
    """Return the folder of an attribute's ranker, given the attribute's position in the model."""
    return model / f"ranker-{number}"
