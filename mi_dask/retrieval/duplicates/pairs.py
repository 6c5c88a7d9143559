"""Pairs of images with a transform between them, as tasks return them and stages store them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from upath import UPath

from mi_dask.numeric import Array
from mi_dask.runtime.run import Facts, Run
from mi_dask.store.rows import load, save

_PAIR = [("images", "<i4", 2), ("transform", "<f4", (3, 3))]
CANDIDATE = np.dtype([*_PAIR, ("support", "<f4")])
CONFIRMED = np.dtype([*_PAIR, ("marked", "?", 2)])


class Pairs(NamedTuple):
    identity: str
    records: Array  # of CANDIDATE or CONFIRMED


def pairs_stage(
    run: Run, name: str, inputs: object, kind: np.dtype[Any], find: Callable[[UPath], Array]
) -> Pairs:
    """Store the pairs that `find` returns, given the stage's folder."""

    def build(folder: UPath) -> Facts:
        if len(records := find(folder)):
            save(folder / "pairs", records.view(np.uint8))
        return {"pairs": len(records)}

    stage = run.stage(name, inputs, build)
    stored = load(stage.folder / "pairs") if stage.facts["pairs"] else np.empty(0, np.uint8)
    return Pairs(stage.identity, stored.view(kind))
