"""A stage's tasks, on a cluster or on this process's threads, with results in a fixed order."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeVar

from mi_dask.numeric import Array, Total
from mi_dask.runtime.cluster.checks import Requirements
from mi_dask.runtime.journal import Journal, journalled
from mi_dask.runtime.progress import Progress
from mi_dask.store.rows import Rows

if TYPE_CHECKING:
    from distributed import Client
    from upath import UPath

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass
class Tasks:
    """Tasks take handles to stored arrays and return little. Any of them can be repeated."""

    client: Client | None  # None runs them here
    progress: Progress
    requirements: Requirements | None = None
    raise_if_stopped: Callable[[], None] = lambda: None
    threads: int = 1  # of this process
    _journal: Journal | None = None

    @contextmanager
    def keeping(self, journal: Journal) -> Iterator[None]:
        self._journal = journal
        try:
            yield
        finally:
            self._journal = None

    def call(self, label: str, function: Callable[[], _Result]) -> _Result:
        return self.map(label, operator.call, [function])[0]

    def map(
        self,
        label: str,
        function: Callable[[_Item], _Result],
        items: Sequence[_Item],
        costs: Sequence[float] | None = None,
    ) -> list[_Result]:
        """Tasks start in their order. Unequal `costs` make the time remaining more exact."""
        self.progress.start(label, len(items))
        return self._run(label, function, items, None, costs)

    def fold(
        self,
        label: str,
        function: Callable[[_Item], _Result],
        items: Sequence[_Item],
        combine: Callable[[_Result, _Result], _Result] = operator.add,
    ) -> _Result:
        """Combine the results on the workers, in an order that timing cannot change."""
        self.progress.start(label, len(items))
        return self._run(label, function, items, combine)[0]

    def passes(self, label: str, items: Sequence[_Item], count: int) -> Total:
        """Adds up ``share(item)`` over the items, shown as one step for all its `count` passes."""
        self.progress.start(label, count * len(items))
        return lambda share: self._run(label, share, items, operator.add)[0]

    def total(self, label: str, columns: Sequence[Rows], passes: int) -> Total:
        """The same over the blocks of `columns`."""
        add_up = self.passes(label, columns[0].blocks(), passes)
        return lambda share: add_up(partial(_share_of, share, columns))

    def _run(
        self,
        label: str,
        function: Callable[[_Item], _Result],
        items: Sequence[_Item],
        combine: Callable[[_Result, _Result], _Result] | None,
        costs: Sequence[float] | None = None,
    ) -> list[_Result]:
        if self.client is None or not items:
            results = self._run_here([partial(function, item) for item in items])
            return [reduce(combine, results)] if combine else list(results)
        entries = self._journal.next_step(function, items) if self._journal else [None] * len(items)
        # Bound, so that Dask does not search the items for keys and tasks of its own.
        calls = [partial(_apply, item, entry) for item, entry in zip(items, entries, strict=True)]

        from mi_dask.runtime.cluster.futures import (
            Computation,  # Dask's scheduler is slow to import
        )

        watched = Computation(self.client, self.progress, self.requirements, self.raise_if_stopped)
        return watched.run(label, function, calls, combine, costs)

    def _run_here(self, calls: Sequence[Callable[[], _Result]]) -> Iterator[_Result]:
        if self.threads == 1:
            yield from self._followed(call() for call in calls)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                yield from self._followed(pool.map(operator.call, calls))
            finally:
                pool.shutdown(cancel_futures=True)

    def _followed(self, results: Iterator[_Result]) -> Iterator[_Result]:
        for result in results:
            self.raise_if_stopped()
            self.progress.advance(1)
            yield result


def batches(items: Sequence[_Item], most: int = 64) -> list[Sequence[_Item]]:
    """Groups of small items: enough to share out, yet each worth a task."""
    size = min(max(len(items) // 32, 1), most)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _apply(item: _Item, entry: UPath | None, function: Callable[[_Item], Any]) -> Any:
    return function(item) if entry is None else journalled(partial(function, item), entry)


def _share_of(share: Callable[..., Array], columns: Sequence[Rows], block: slice) -> Array:
    return share(*(column[block] for column in columns))
