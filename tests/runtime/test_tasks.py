import os
import uuid

import numpy as np
import pytest

from mi_dask.runtime.journal import Journal
from mi_dask.runtime.progress import Progress
from mi_dask.runtime.tasks import Tasks


def heavy(arrivals):
    """A function of 8 MB, as an index's centres are. Each copy leaves a file as it arrives."""

    class Heavy:
        def __init__(self):
            self.values = np.arange(1e6)

        def __setstate__(self, state):
            vars(self).update(state)
            (arrivals / f"{os.getpid()}-{uuid.uuid4()}").touch()

        def __call__(self, place):
            return self.values[place : place + 1].copy()

    return Heavy()


def test_a_large_function_does_not_travel_with_each_task(client, tmp_path):
    results = Tasks(client, Progress()).map("looking up", heavy(tmp_path), range(60))
    assert np.concatenate(results).tolist() == list(range(60))
    assert 1 <= len(list(tmp_path.iterdir())) < 10


@pytest.mark.parametrize("count", [3, 60])
def test_a_large_function_is_folded_and_journalled(client, run, tmp_path, count):
    (arrivals := tmp_path / "arrivals").mkdir()
    tasks, folder = Tasks(client, Progress()), run.folder / "journal"
    for function in (heavy(arrivals), lambda _: 1 / 0):  # the journal spares the second
        with tasks.keeping(Journal(folder)):
            assert tasks.fold("adding", function, range(count)) == count * (count - 1) / 2
