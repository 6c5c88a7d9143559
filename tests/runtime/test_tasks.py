import os
import uuid
from functools import partial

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
    with tasks.keeping(Journal(folder, run.folder)):
        assert tasks.fold("adding", heavy(arrivals), range(count)) == count * (count - 1) / 2
    for entry in folder.iterdir():
        entry.write_text("[1.0]")
    with tasks.keeping(Journal(folder, run.folder)):
        assert tasks.fold("adding", heavy(arrivals), range(count)) == count


@pytest.mark.parametrize("count", [1, 9, 70])
def test_threads_and_a_cluster_fold_in_the_same_order(client, count):
    def nested(a, b):
        return f"({a} {b})"

    ways = Tasks(None, Progress()), Tasks(None, Progress(), threads=2), Tasks(client, Progress())
    (folded,) = {tasks.fold("nesting", str, range(count), nested) for tasks in ways}
    assert folded.replace("(", "").replace(")", "").split() == list(map(str, range(count)))


def test_the_journal_answers_only_for_the_same_task_after_the_same_steps(client, run, tmp_path):
    cell = tmp_path / "cell"

    def write(factor, number):
        cell.write_text(str(factor * number))

    def read(_):
        return float(cell.read_text())

    def attempt(factor, number):
        tasks = Tasks(client, Progress())
        with tasks.keeping(Journal(run.folder / "journal", run.folder)):
            tasks.map("writing", partial(write, factor), [number])
            return tasks.map("reading", read, [None])[0], read(None)

    assert [attempt(*one) for one in [(1, 2), (1, 3), (5, 3), (1, 2)]] == [
        (value, value) for value in (2, 3, 15, 2)
    ]
    cell.write_text("0")
    assert attempt(1, 2) == (2, 0)
