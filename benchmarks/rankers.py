"""Local rankers beside LinearSVC, ITML beside metric-learn, and memory at 50,000 pairs a side.

metric-learn 0.7 needs an older scikit-learn, so it runs in an environment of its own:

    python3 -m venv peer && peer/bin/pip install metric-learn "scikit-learn<1.6"
    OPENBLAS_NUM_THREADS=1 python benchmarks/rankers.py peer/bin/python
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
from sklearn.svm import LinearSVC

from mi_dask import LocalRanker
from mi_dask.ranking.itml import Itml
from mi_dask.ranking.pairs import Judgements
from mi_dask.ranking.ranksvm import fit_few

WIDTH = 1200

# The difference between two fits leaves out what metric-learn does only once.
PEER_SWEEP = """
import sys, time, numpy as np, metric_learn
given = np.load(sys.argv[1])
def fit(sweeps):
    started = time.perf_counter()
    learner = metric_learn.ITML(max_iter=sweeps, tol=0)
    learner.fit(given["pairs"], given["signs"], bounds=given["bounds"])
    return time.perf_counter() - started
print((fit(3) - fit(1)) / 2)
"""


def judged(rows: int, pairs: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows with a falling spectrum and a total variance of 1, as after PCA."""
    rng = np.random.default_rng(0)
    spread = 1 / np.sqrt(np.arange(1, width + 1))
    points = rng.normal(size=(rows, width)) * spread / np.linalg.norm(spread)
    chosen = rng.integers(rows, size=(pairs, 2))
    strengths = np.round(2 * points[:, :20].sum(axis=1))
    return points, chosen, np.sign(strengths[chosen[:, 0]] - strengths[chosen[:, 1]])


def seconds(work: Callable[[], object], repeats: int) -> float:
    work()
    started = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - started) / repeats


def report(what: str, own: float, peer: float) -> None:
    print(f"{what}: {1000 * own:.2f} ms, the peer {1000 * peer:.1f} ms, ratio {peer / own:.1f}")


def main(peer_python: str) -> None:
    for count in (5_000, 50_000):
        points, pairs, relations = judged(2000, 2 * count, 128)
        LocalRanker().fit(points, pairs[:count], relations[:count]).predict(points, pairs[count:])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"{count:,} training and {count:,} test pairs: at most {peak:.0f} MB")

    points, pairs, relations = judged(2000, 2000, WIDTH)
    judgements = Judgements.of(pairs, relations)
    differences = np.subtract(*points[judgements.ordered[:100].T])
    signs, svc = np.resize([1, -1], 100), LinearSVC(C=0.1, fit_intercept=False)
    own = seconds(lambda: fit_few(differences, 0.1), 200)
    report(
        "a local ranker", own, seconds(lambda: svc.fit(differences * signs[:, None], signs), 200)
    )

    learner = Itml.start(points, judgements, np.random.default_rng(0))
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        bounds = np.unique(learner.bounds)
        np.savez(file.name, pairs=points[learner.pairs], signs=learner.signs, bounds=bounds)
        peer = float(subprocess.check_output([peer_python, "-c", PEER_SWEEP, file.name]))
    report("an ITML sweep", seconds(learner.sweep, 2), peer)


if __name__ == "__main__":
    main(sys.argv[1])
