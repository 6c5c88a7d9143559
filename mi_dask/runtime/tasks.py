"""Running a stage's tasks as Dask futures, with progress and in a fixed order of results."""

import operator
import re
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import partial, reduce
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker

from mi_dask.errors import RunError
from mi_dask.io.rows import Rows
from mi_dask.numeric import Array, Total
from mi_dask.runtime.progress import Progress

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_FAN_IN = 8
_POLL_SECONDS = 5
_PATIENCE_SECONDS = 300  # without any worker


@dataclass(frozen=True)
class Tasks:
    """Tasks take handles to stored arrays and return little. Any of them can be repeated."""

    client: Client
    progress: Progress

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
        if not items:
            return []
        prefix = re.sub(r"\W+", "_", label) + "-" + uuid.uuid4().hex
        costs = costs or [1] * len(items)
        mean_cost = sum(costs) / len(costs)
        shares = {f"{prefix}-{number:08}": cost / mean_cost for number, cost in enumerate(costs)}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a model, sent once
            # Bound, so that Dask does not search the items for keys and tasks of its own.
            calls = [partial(function, item) for item in items]
            futures = self.client.map(operator.call, calls, key=list(shares))
        results = list(futures)
        while combine and len(results) > 1:
            groups = [results[start : start + _FAN_IN] for start in range(0, len(results), _FAN_IN)]
            results = [self.client.submit(reduce, combine, group, pure=False) for group in groups]
        try:
            self._wait(futures, shares)
            return list(self.client.gather(results))
        except KilledWorker as error:
            raise RunError(
                f"workers kept dying while {label}, probably for lack of memory. "
                "Run again with fewer workers; finished stages are kept."
            ) from error
        except CancelledError as error:
            raise RunError(f"the scheduler was lost while {label}. Run again to resume.") from error
        finally:
            if self.client.status == "running":
                self.client.cancel(results)

    def _wait(self, futures: list[Future[Any]], shares: dict[str, float]) -> None:
        """Raises the first failure at once. Empties `futures`, so that workers can drop shares."""
        ended: SimpleQueue[Future[Any]] = SimpleQueue()
        remaining = len(futures)
        while futures:
            futures.pop().add_done_callback(ended.put)
        staffed = time.monotonic()
        while remaining:
            try:
                future = ended.get(timeout=_POLL_SECONDS)
            except Empty:
                if self.client.status != "running":
                    raise CancelledError from None
                if self.client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > _PATIENCE_SECONDS:
                    raise RunError(
                        "the cluster lost all its workers. Run again to resume."
                    ) from None
                continue
            if future.status in ("error", "cancelled"):
                future.result()
            staffed = time.monotonic()
            remaining -= 1
            self.progress.advance(shares[str(future.key)])


def batches(items: Sequence[_Item], most: int = 64) -> list[Sequence[_Item]]:
    """Groups of small items: enough to share out, yet each worth a task."""
    size = min(max(len(items) // 32, 1), most)
    return [items[start : start + size] for start in range(0, len(items), size)]


def _share_of(share: Callable[..., Array], columns: Sequence[Rows], block: slice) -> Array:
    return share(*(column[block] for column in columns))
