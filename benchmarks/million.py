"""`imitate` on a million rows of arrays, and a query's time beside a plain NumPy scan.

python benchmarks/million.py SCRATCH_FOLDER
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from footprint import main as measure

from mi_dask import ImageIndex

ROWS, STEP, QUERIES = 1_000_000, 50_000, 200


def write_arrays(folder: Path) -> None:
    """Two noisy, curved views of the same 12 hidden values, in 200 clusters."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(200, 12))[rng.integers(200, size=ROWS)]
    hidden += 0.5 * rng.normal(size=hidden.shape)
    for name, width, noise in (("target", 119, 0.5), ("source", 512, 0.05)):
        mixing = rng.normal(size=(12, width)) / 4
        rows = np.lib.format.open_memmap(folder / f"{name}.npy", "w+", np.float32, (ROWS, width))
        for start in range(0, ROWS, STEP):
            clean = np.tanh(hidden[start : start + STEP] @ mixing)
            rows[start : start + STEP] = clean + noise * rng.standard_normal(
                clean.shape, np.float32
            )


def median_milliseconds(answer: Callable[[np.ndarray], object], queries: np.ndarray) -> float:
    times = []
    for query in queries:
        started = time.perf_counter()
        answer(query)
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_arrays(folder)
    sides = [f"--{name}={folder}/{name}.npy" for name in ("target", "source")]
    measure([sys.executable, "-m", "mi_dask", "imitate", *sides, f"--out={folder}/run"])

    index = ImageIndex(folder / "run")
    index.preload()
    points = index.points_of(np.arange(ROWS))
    lengths = (points**2).sum(axis=1) / 2
    queries = np.load(folder / "target.npy", mmap_mode="r")[:QUERIES]
    own = median_milliseconds(lambda row: index.search(index.embed(row)), queries)
    scan = median_milliseconds(
        lambda row: np.argpartition(lengths - points @ index.embed(row)[0], 10), queries
    )
    print(f"a query takes {own:.1f} ms, and a scan {scan / own:.0f} times as long")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
