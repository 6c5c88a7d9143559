"""Running a stage's tasks as Dask futures, with progress and in a fixed order of results."""

import operator
import re
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, get_worker
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError

from mi_dask.errors import DamagedError, RunError
from mi_dask.io.rows import Rows
from mi_dask.io.storage import explaining
from mi_dask.numeric import Array, Total
from mi_dask.runtime.checks import Requirements, check_here
from mi_dask.runtime.journal import Journal, journalled
from mi_dask.runtime.progress import Progress

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_FAN_IN = 8
_POLL_SECONDS = 2
_PATIENCE_SECONDS = 300  # without any worker


@dataclass
class Tasks:
    """Tasks take handles to stored arrays and return little. Any of them can be repeated."""

    client: Client | None  # None runs them here, one after another
    progress: Progress
    requirements: Requirements | None = None
    raise_if_stopped: Callable[[], None] = lambda: None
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

    def total(self, label: str, columns: Sequence[Rows], passes: int) -> Total:
        """The `Total` over the blocks of `columns`, shown as one step for all its `passes`."""
        blocks = columns[0].blocks()
        self.progress.start(label, passes * len(blocks))

        def add_up(share: Callable[..., Array]) -> Array:
            sums: list[Array] = self._run(
                label, partial(_share_of, share, columns), blocks, operator.add
            )
            return sums[0]

        return add_up

    def _run(
        self,
        label: str,
        function: Callable[[_Item], _Result],
        items: Sequence[_Item],
        combine: Callable[[_Result, _Result], _Result] | None,
        costs: Sequence[float] | None = None,
    ) -> list[_Result]:
        # Bound, so that Dask does not search the items for keys and tasks of its own.
        calls: list[Callable[[], _Result]] = [partial(function, item) for item in items]
        if self.client is None or not calls:
            results = (call() for call in calls)
            return [reduce(combine, results)] if combine else list(results)
        if self._journal:
            entries = self._journal.next_step(len(calls))
            calls = [partial(journalled, c, entry) for c, entry in zip(calls, entries, strict=True)]

        prefix = re.sub(r"\W+", "_", label) + "-" + uuid.uuid4().hex
        costs = costs or [1] * len(items)
        mean_cost = sum(costs) / len(costs)
        shares = {f"{prefix}-{number:08}": cost / mean_cost for number, cost in enumerate(costs)}
        try:
            return self._compute(self.client, calls, shares, combine)
        except KilledWorker as error:
            raise RunError(
                f"workers kept dying while {label}, last {error.last_worker.address}, probably for "
                "lack of memory. Give each more, or use fewer; finished work is kept."
            ) from error
        except (CancelledError, CommClosedError, ClosedClientError) as error:
            raise RunError(f"the scheduler was lost while {label}. Run again to resume.") from error

    def _compute(
        self,
        client: Client,
        calls: list[Callable[[], _Result]],
        shares: dict[str, float],
        combine: Callable[[_Result, _Result], _Result] | None,
    ) -> list[_Result]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a model, sent once
            futures = client.map(
                partial(_perform, self.requirements), calls, key=list(shares), retries=1
            )
        results = list(futures)
        while combine and len(results) > 1:
            groups = [results[start : start + _FAN_IN] for start in range(0, len(results), _FAN_IN)]
            results = [client.submit(reduce, combine, group, pure=False) for group in groups]
        try:
            self._wait(client, futures, shares, results)
            return list(client.gather(results))
        except BaseException:
            if client.status == "running":
                with suppress(OSError):
                    client.cancel(results)
            raise

    def _wait(
        self,
        client: Client,
        futures: list[Future[Any]],
        shares: dict[str, float],
        results: list[Future[Any]],
    ) -> None:
        """Raises the first failure at once. Empties `futures`, so that workers can drop shares."""
        ended: SimpleQueue[Future[Any]] = SimpleQueue()
        remaining = len(futures)
        while futures:
            futures.pop().add_done_callback(ended.put)
        for result in results:
            result.add_done_callback(ended.put)  # only to wake the loop
        staffed = time.monotonic()
        # A result counts as lost when its worker leaves, until Dask has computed it again.
        while remaining or not all(result.status == "finished" for result in results):
            self.raise_if_stopped()
            try:
                arrived = [ended.get(timeout=_POLL_SECONDS)]
            except Empty:
                if client.status != "running":
                    raise CancelledError from None
                if client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > _PATIENCE_SECONDS:
                    raise RunError(
                        "the cluster lost all its workers. Run again to resume."
                    ) from None
                arrived = results
            else:
                staffed = time.monotonic()
                if share := shares.pop(str(arrived[0].key), None):
                    remaining -= 1
                    self.progress.advance(share)
            for future in arrived:
                if future.status in ("error", "cancelled"):
                    future.result()


def _perform(requirements: Requirements | None, call: Callable[[], _Result]) -> _Result:
    try:
        if requirements:
            check_here(requirements)
        with explaining(requirements.status.parent if requirements else None):
            return call()
    except DamagedError:
        raise
    except MemoryError:
        raise RunError(f"worker {get_worker().address} ran out of memory. Use fewer.") from None
    except RunError as error:
        raise RunError(f"worker {get_worker().address}: {error}") from None


def batches(items: Sequence[_Item], most: int = 64) -> list[Sequence[_Item]]:
    """Groups of small items: enough to share out, yet each worth a task."""
    size = min(max(len(items) // 32, 1), most)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _share_of(share: Callable[..., Array], columns: Sequence[Rows], block: slice) -> Array:
    return share(*(column[block] for column in columns))
