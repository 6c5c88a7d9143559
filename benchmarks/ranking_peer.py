"""Local rankers by scikit-learn and metric-learn. It prints their seconds and their accuracy."""

import sys
import time

import numpy as np
from metric_learn import ITML
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import LinearSVC

ANALOGIES, SWEEPS = 100, 3


def accuracy(points: np.ndarray, ordered: np.ndarray, test: np.ndarray, space: np.ndarray) -> float:
    rows, places = np.unique(ordered, return_inverse=True)
    more, less = places.reshape(-1, 2).T
    distances = euclidean_distances(space, space[rows], squared=True)
    differences = points[ordered[:, 0]] - points[ordered[:, 1]]
    signs, learner = np.resize([1, -1], ANALOGIES), LinearSVC(C=0.1, fit_intercept=False)
    right = 0
    for a, b in test:
        apart = np.minimum(
            distances[a, more] * distances[b, less], distances[a, less] * distances[b, more]
        )
        chosen = differences[np.argpartition(apart, ANALOGIES)[:ANALOGIES]]
        right += learner.fit(chosen * signs[:, None], signs).coef_[0] @ (points[a] - points[b]) > 0
    return right / len(test)


def main(path: str) -> None:
    given = dict(np.load(path))
    started, points, scores = time.perf_counter(), given["points"], []
    for number in range(len(given) // 3):
        ordered, similar, test = (
            given[f"{kind}{number}"] for kind in ("ordered", "similar", "test")
        )
        spread = euclidean_distances(points[np.unique(ordered)], squared=True)
        metric = ITML(max_iter=SWEEPS).fit(
            points[np.vstack([similar, ordered])],
            np.repeat([1, -1], [len(similar), len(ordered)]),
            bounds=np.percentile(spread[spread > 0], [5, 95]),
        )
        scores += [accuracy(points, ordered, test, s) for s in (points, metric.transform(points))]
    print(time.perf_counter() - started, np.mean(scores))


if __name__ == "__main__":
    main(sys.argv[1])
