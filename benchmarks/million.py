"""`imitate` on a million rows of arrays, and a query's time beside a plain NumPy scan."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import Bench, Row, command, side_by_side

from mi_dask import ImageIndex

ROWS, STEP, QUERIES = 1_000_000, 50_000, 50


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


def rows(bench: Bench) -> Iterator[Row]:
    (folder := bench.fresh("million")).mkdir()
    write_arrays(folder)
    sides = [f"--{name}={folder}/{name}.npy" for name in ("target", "source")]
    cost = command("imitate", *sides, f"--out={folder}/run")
    yield Row("`imitate`, 1e6 rows of arrays", cost.seconds, note=str(cost))

    index = ImageIndex(folder / "run")
    index.preload()
    points = index.points_of(np.arange(ROWS))
    lengths = (points**2).sum(axis=1) / 2
    queries = np.load(folder / "target.npy", mmap_mode="r")[:QUERIES]
    own, scan = side_by_side(
        lambda: [index.search(index.embed(row)) for row in queries],
        lambda: [np.argpartition(lengths - points @ index.embed(row)[0], 10) for row in queries],
    )
    yield Row("a query among them", own / QUERIES, "a NumPy scan", scan / QUERIES)
    bench.fresh("million")
