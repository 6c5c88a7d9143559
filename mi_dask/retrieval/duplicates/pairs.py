"""Pairs of images with a transform between them, as tasks return them and stages store them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.numeric import Array
from mi_dask.runtime.run import Facts, Run
from mi_dask.store.rows import load, save

PAIR = np.dtype([("images", "<i4", 2), ("support", "<f4"), ("transform", "<f4", (3, 3))])


class Pairs(NamedTuple):
    identity: str
    records: Array  # of PAIR

    def links(self) -> Iterator[tuple[int, int, Array]]:
        for (first, second), _, transform in self.records:
            yield int(first), int(second), transform.astype(np.float64)


def pairs_stage(
    run: Run, name: str, inputs: object, find: Callable[[UPath], Sequence[Array]]
) -> Pairs:
    """Store the pairs that `find` returns in pieces, given the stage's folder."""

    def build(folder: UPath) -> Facts:
        records = np.concatenate([np.empty(0, PAIR), *find(folder)])
        if len(records):
            save(folder / "pairs", records.view(np.uint8))
        return {"pairs": len(records)}

    stage = run.stage(name, inputs, build)
    stored = load(stage.folder / "pairs") if stage.facts["pairs"] else np.empty(0, np.uint8)
    return Pairs(stage.identity, stored.view(PAIR))
