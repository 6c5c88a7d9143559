"""The cells of an index: k-means on a sample of stored rows, each round shared among tasks."""

from collections.abc import Callable
from functools import partial

import numpy as np
from upath import UPath

from mi_dask.neighbors.kmeans import ROWS_PER_CENTRE, assign, cell_sums, means_of
from mi_dask.numeric import Array
from mi_dask.runtime.identity import random_stream
from mi_dask.runtime.run import Run
from mi_dask.store.rows import Rows, load, save

_ROUNDS = 5
_CENTRES_PER_TASK = 256


def fit_centres(
    run: Run,
    label: str,
    rows: Rows,
    count: int,
    scratch: UPath,
    embed: Callable[[Array], Array] = np.asarray,
    *,
    sign_invariant: bool = False,
) -> Array:
    """At most `count` centres among the embedded rows."""
    drawn = rows.sample_indices(count * ROWS_PER_CENTRE, random_stream(run.seed, "index"))
    shares = np.array_split(drawn, -(-count // _CENTRES_PER_TASK))
    paths = [scratch / f"centres-sample-{number}" for number in range(len(shares))]
    keep = partial(_keep_share, rows, embed, run.seed, -(-count // len(shares)))
    work = list(zip(shares, paths, strict=True))
    centres = np.concatenate(run.tasks.map("sampling rows", keep, work))
    add_up = run.tasks.passes(label, paths, _ROUNDS)
    for _ in range(_ROUNDS):
        centres = means_of(add_up(partial(_sums, centres[:count], sign_invariant)))
    return centres


def _keep_share(
    rows: Rows, embed: Callable[[Array], Array], seed: int, starts: int, work: tuple[Array, UPath]
) -> Array:
    """Returns some of its points, for the centres to start from."""
    indices, path = work
    save(path, points := embed(rows.take(indices)))
    return random_stream(seed, "starts", int(indices[0])).permutation(points)[:starts]


def _sums(centres: Array, sign_invariant: bool, path: UPath) -> Array:
    points = load(path)
    return cell_sums(
        points,
        centres,
        assign(points, centres, sign_invariant=sign_invariant),
        sign_invariant=sign_invariant,
    )
