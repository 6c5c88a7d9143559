from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from upath import UPath

from mi_dask.blockwise import gather, sort
from mi_dask.runtime.progress import Progress
from mi_dask.runtime.tasks import Tasks
from mi_dask.store.rows import Layout, Rows

TASKS, LAYOUT = Tasks(None, Progress()), Layout(16, 8)


@pytest.fixture(scope="module", autouse=True)
def several_passes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sort, "FAN_IN", 3)
        patch.setattr(gather, "FAN_IN", 1)
        yield


@settings(max_examples=8)
@given(st.integers(1, 170), st.integers(1, 40))
def test_rows_come_out_as_a_stable_sort_leaves_them(tmp_path_factory, count, cells):
    folder = UPath(tmp_path_factory.mktemp("sort"))
    keys = np.random.default_rng(count).geometric(0.2, count) % cells
    output = Rows.create(folder / "out", (count,), np.int32, LAYOUT)

    def produce(block):
        return keys[block], [np.arange(count)[block]]

    bounds = sort.write_by_cell(TASKS, "", produce, output.blocks(), cells, [output], folder)
    np.testing.assert_array_equal(output[:], np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(np.diff(bounds), np.bincount(keys, minlength=cells))


@settings(max_examples=4)
@given(st.lists(st.sets(st.integers(0, 99), min_size=1, max_size=30), min_size=1, max_size=7))
def test_each_wish_gets_its_own_rows(tmp_path_factory, wanted):
    folder = UPath(tmp_path_factory.mktemp("deliver"))
    values = np.random.default_rng(0).random((100, 3))
    (rows := Rows.create(folder / "rows", values.shape, float, LAYOUT)).write(0, values)
    requests = [partial(np.array, sorted(own), np.int32) for own in wanted]
    for wish, gathered in zip(
        requests, gather.gather(TASKS, [rows], requests, 30, folder), strict=True
    ):
        np.testing.assert_array_equal(gathered()[0], values[wish()])
