"""Accuracy on ordered pairs, its bootstrap, and the choice of images to hold out."""

from collections.abc import Sequence

import numpy as np

from mi_dask.numeric import Array
from mi_dask.ranking.methods.pairs import Judgements

_REPLICATES = 400
_HELD_OUT_FRACTION = 0.3


def correctness(margins: Array) -> Array:
    """Score the `margins` (n,) of pairs whose left side has more: 1, 0, or 0.5 for a tie."""
    return np.asarray((np.sign(margins) + 1) / 2)


def resampled_accuracies(tests: Sequence[tuple[Array, Array]], seed: int) -> Array:
    """Return bootstrap replicates of each test's accuracy, as (replicates, tests).

    A test is its pairs (n, 2) and their correctness (n,). Pairs have images in common, so it is
    images that are drawn (Owen 2007, the pigeonhole bootstrap).
    """
    rng, count = np.random.default_rng(seed), max(pairs.max() for pairs, _ in tests) + 1
    replicates = np.empty((_REPLICATES, len(tests)))
    for replicate in replicates:
        draws = rng.poisson(size=count)
        for number, (pairs, correct) in enumerate(tests):
            weights = draws[pairs[:, 0]] * draws[pairs[:, 1]]
            replicate[number] = (
                weights @ correct / weights.sum() if weights.any() else rng.choice(correct)
            )
    return replicates


def hold_out_images(judgements: Sequence[Judgements], rng: np.random.Generator) -> Array:
    """Return the sorted indices of about 30% of the images, to test on.

    They are both images of randomly drawn pairs, so that even unconnected pairs leave some to test
    on.
    """
    pairs = np.vstack([one.ordered for one in judgements])
    drawn = rng.permutation(np.unique(np.sort(pairs, axis=1), axis=0)).ravel()
    firsts = np.sort(np.unique(drawn, return_index=True)[1])
    last = firsts[int(_HELD_OUT_FRACTION * len(firsts))]
    return np.unique(drawn[: last + 2 - last % 2])
