import numpy as np
import pytest
from support import manifold

from mi_dask.blockwise.centres import fit_centres
from mi_dask.blockwise.samples import fetch
from mi_dask.neighbors.kmeans import assign, kmeans
from mi_dask.store.rows import Layout, Rows


def stored(path, values, block):
    rows = Rows.create(path, values.shape, values.dtype, Layout(block, block // 2))
    rows.write(0, values)
    return rows


@pytest.mark.parametrize("block", [20, 400])
def test_a_sample_holds_the_rows_asked_for(run, block):
    values = manifold(300), np.arange(300)
    arrays = [stored(run.folder / str(n), own, block) for n, own in enumerate(values)]
    indices = arrays[0].sample_indices(50, np.random.default_rng(0))
    for found, own in zip(
        fetch(run.tasks, arrays, indices, run.folder / "s")(), values, strict=True
    ):
        np.testing.assert_array_equal(found, own[indices])


def test_centres_from_tasks_are_as_tight_as_those_from_memory(run):
    values = manifold(20_000)
    shared = fit_centres(run, "cells", stored(run.folder / "rows", values, 4096), 300, run.folder)
    whole = kmeans(values[:14_400], 300, np.random.default_rng(0), rounds=5)
    own, other = (((values - c[assign(values, c)]) ** 2).mean() for c in (shared, whole))
    assert len(shared) == 300
    assert own == pytest.approx(other, rel=0.03)
