"""Opening the model of a `rank` run, to score and compare images."""

from collections.abc import Sequence
from functools import cache, partial
from os import PathLike, fspath

import numpy as np
from upath import UPath

from mi_dask.errors import InputError, unknown
from mi_dask.imitation.space import StoredSpace
from mi_dask.inputs.tables import normalize_label
from mi_dask.numeric import Array
from mi_dask.ranking.methods.ranker import METHODS, Ranker
from mi_dask.ranking.model_format import POINTS, RankingModel, ranker_folder
from mi_dask.store.holds import Hold
from mi_dask.store.models import open_manifest
from mi_dask.store.records import load_record, reporting_damage


class RankModel(StoredSpace):
    """This model holds the embedding, the images' points and the rankers of a `rank` run."""

    def __init__(self, run: str | PathLike[str]) -> None:
        model, manifest, hold = open_manifest(fspath(run), "rank")
        with reporting_damage(model):
            folder = model / manifest["folder"]
            stored, self._points = load_record(folder, RankingModel), hold.rows(folder, POINTS)
            super().__init__(folder, stored.recipes, stored.embedding, self._points)
            self.method: str = max(manifest["methods"], key=METHODS.index)
        self.attributes, self.embedding = stored.attributes, stored.embedding
        self._load = cache(partial(_load_ranker, hold, folder))

    def points_of(self, rows: Sequence[int] | Array) -> Array:
        return self._points.at(np.asarray(rows, int))

    def chosen(self, attribute: str | None) -> list[str]:
        """Return the attribute as the model spells it, in a list, or all of them for None."""
        if attribute is not None and normalize_label(attribute) not in self.attributes:
            raise unknown("attribute", attribute, self.attributes)
        return list(self.attributes) if attribute is None else [normalize_label(attribute)]

    def ranker(self, attribute: str) -> Ranker:
        return self._load(self.attributes.index(attribute))

    def margins(self, attribute: str, lefts: Array, rights: Array, method: str | None) -> Array:
        """Return a margin for each pair of points, positive where the left one has more."""
        if method == "local-itml" != self.method:
            raise InputError(
                "this run learned no ITML metric. Run `rank` with --method local-itml."
            )
        return self.ranker(attribute).margins(self.points_of, method or self.method, lefts, rights)


def _load_ranker(hold: Hold, folder: UPath, number: int) -> Ranker:
    with hold.reading(folder) as place:
        return load_record(ranker_folder(place, number), Ranker)
