"""A stage's tasks, on a cluster or on this process's threads, with results in a fixed order."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice, repeat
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

_FAN_IN = 8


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
        """Run a task for each item, in order. Unequal `costs` make the time left more exact."""
        self.progress.start(label, len(items))
        return self._run(label, function, items, None, costs)

    def chain(
        self, label: str, function: Callable[[_Item], _Result], items: Sequence[_Item]
    ) -> list[_Result]:
        """Run a task for each item, but only after the one before it has ended."""
        self.progress.start(label, len(items))
        return [self._run(label, function, [item], None)[0] for item in items]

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

    def total(self, label: str, blocks: Sequence[Callable[[], list[Array]]], passes: int) -> Total:
        """Return the sum over the arrays that `blocks` load, as one bar for all its `passes`."""
        self.progress.start(label, passes * len(blocks))
        return lambda term: self._run(label, partial(_term_of, term), blocks, operator.add)[0]

    def _run(
        self,
        label: str,
        function: Callable[[_Item], _Result],
        items: Sequence[_Item],
        combine: Callable[[_Result, _Result], _Result] | None,
        costs: Sequence[float] | None = None,
    ) -> list[_Result]:
        entries = self._journal.next_round(function, items) if self._journal else repeat(None)
        # Bound, so that Dask does not search the items for keys and tasks of its own.
        calls = [partial(_apply, item, entry) for item, entry in zip(items, entries, strict=False)]
        if self.client is None or not items:
            results = self._run_here([partial(call, function) for call in calls])
            return fold_in_groups(results, partial(reduce, combine)) if combine else list(results)

        # Dask's scheduler is slow to import.
        from mi_dask.runtime.cluster.futures import Computation

        watched = Computation(self.client, self.progress, self.requirements, self.raise_if_stopped)
        return watched.run(label, function, calls, combine, costs)

    def _run_here(self, calls: Sequence[Callable[[], _Result]]) -> Iterator[_Result]:
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                for result in (pool.map if self.threads > 1 else map)(operator.call, calls):
                    self.raise_if_stopped()
                    self.progress.advance(1)
                    yield result
            finally:
                pool.shutdown(cancel_futures=True)


def fold_in_groups(
    results: Iterable[_Result], merge: Callable[[list[_Result]], _Result]
) -> list[_Result]:
    """Merge neighbouring results level by level, down to one. This order decides how sums round."""
    rest = iter(results)
    merged = [merge(group) for group in iter(lambda: list(islice(rest, _FAN_IN)), [])]
    return fold_in_groups(merged, merge) if len(merged) > 1 else merged


def batches(items: Sequence[_Item], most: int = 64) -> list[Sequence[_Item]]:
    """Group small items into enough batches to share out, each of them worth a task."""
    size = min(max(len(items) // 32, 1), most)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _apply(item: _Item, entry: UPath | None, function: Callable[[_Item], Any]) -> Any:
    return function(item) if entry is None else journalled(partial(function, item), entry)


def block_readers(*arrays: Rows) -> list[Callable[[], list[Array]]]:
    """Return, for each block, a function that loads it from all the arrays."""
    return [partial(_read_block, arrays, block) for block in arrays[0].blocks()]


def _read_block(arrays: Sequence[Rows], block: slice) -> list[Array]:
    return [array[block] for array in arrays]


def _term_of(term: Callable[..., Array], read: Callable[[], list[Array]]) -> Array:
    return term(*read())
