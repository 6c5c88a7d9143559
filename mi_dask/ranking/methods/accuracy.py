"""Accuracy on ordered pairs, and how sure it is."""

from collections.abc import Sequence

import numpy as np

from mi_dask.numeric import Array
from mi_dask.ranking.methods.pairs import Judgements

_REPLICATES = 400
_HELD_OUT_SHARE = 0.3


def correctness(margins: Array) -> Array:
    """For pairs whose left side has more. A tie counts as half."""
    return np.asarray((np.sign(margins) + 1) / 2)


def resampled_accuracies(tests: Sequence[tuple[Array, Array]], seed: int) -> Array:
    """Bootstrap replicates (replicates, tests), each test being its pairs and their correctness.

    Pairs share images, so it is images that are drawn (Owen 2007, the pigeonhole bootstrap).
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
    """Both images of randomly drawn pairs, so that even unconnected pairs leave some to test on."""
    pairs = np.vstack([one.ordered for one in judgements])
    drawn = rng.permutation(np.unique(np.sort(pairs, axis=1), axis=0)).ravel()
    firsts = np.sort(np.unique(drawn, return_index=True)[1])
    last = firsts[int(_HELD_OUT_SHARE * len(firsts))]
    return np.unique(drawn[: last + 2 - last % 2])
