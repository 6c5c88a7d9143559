"""Running tasks as Dask futures, with progress, and naming the cause when the cluster fails."""

from __future__ import annotations

import re
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, get_worker
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError
from distributed.protocol import pickle

from mi_dask.errors import DamagedError, RunError
from mi_dask.runtime.cluster.checks import Requirements, check_here
from mi_dask.runtime.progress import Progress
from mi_dask.runtime.tasks import fold_in_groups
from mi_dask.store.storage import explaining_store_errors

_Result = TypeVar("_Result")
_Function = TypeVar("_Function")

_MOST_SENT = 256 << 20  # bytes of one function's copies that the scheduler may send
_POLL_SECONDS = 2
_PATIENCE_SECONDS = 300  # without any worker


@dataclass(frozen=True)
class Computation:
    client: Client
    progress: Progress
    requirements: Requirements | None
    raise_if_stopped: Callable[[], None]

    def run(
        self,
        label: str,
        function: _Function,
        calls: Sequence[Callable[[_Function], _Result]],
        combine: Callable[[_Result, _Result], _Result] | None,
        costs: Sequence[float] | None,
    ) -> list[_Result]:
        """Run a task for each of the `calls`, and give it the `function` that they all share."""
        prefix = re.sub(r"\W+", "_", label) + "-" + uuid.uuid4().hex
        costs = costs or [1] * len(calls)
        mean_cost = sum(costs) / len(costs)
        weights = {f"{prefix}-{number:08}": cost / mean_cost for number, cost in enumerate(costs)}
        try:
            return self._compute(function, calls, weights, combine)
        except KilledWorker as error:
            raise RunError(
                f"workers kept dying while {label}, last {error.last_worker.address}, probably for "
                "lack of memory. Give each more, or use fewer; finished work is kept."
            ) from error
        except (CancelledError, CommClosedError, ClosedClientError) as error:
            raise RunError(f"the scheduler was lost while {label}. Run again to resume.") from error

    def _compute(
        self,
        function: _Function,
        calls: Sequence[Callable[[_Function], _Result]],
        weights: dict[str, float],
        combine: Callable[[_Result, _Result], _Result] | None,
    ) -> list[_Result]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a model, sent once
            functions = [self._sent(function, len(calls))] * len(calls)
            perform = partial(_perform, self.requirements)
            futures = self.client.map(perform, calls, functions, key=list(weights), retries=1)
        results = list(futures)
        if combine and len(results) > 1:
            merge = partial(self.client.submit, reduce, combine, pure=False)
            results = fold_in_groups(results, merge)
        try:
            self._wait(futures, weights, results)
            return list(self.client.gather(results))
        except BaseException:
            if self.client.status == "running":
                with suppress(OSError):
                    self.client.cancel(results)
            raise

    def _sent(self, function: _Function, tasks: int) -> _Function | Future[_Function]:
        """Send a function once, as a future, since the scheduler would send it with each task.

        With few tasks a thread, Dask would crowd them onto the worker that holds the future.
        """
        is_heavy = tasks * len(pickle.dumps(function)) > _MOST_SENT
        if is_heavy and tasks > 2 * sum(self.client.nthreads().values()):
            return self.client.submit(_same, function, pure=False, retries=1)
        return function

    def _wait(
        self,
        futures: list[Future[Any]],
        weights: dict[str, float],
        results: list[Future[Any]],
    ) -> None:
        """Wait, and raise the first failure. Empty `futures`, so that workers can drop results."""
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
                if self.client.status != "running":
                    raise CancelledError from None
                if self.client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > _PATIENCE_SECONDS:
                    raise RunError(
                        "the cluster lost all its workers. Run again to resume."
                    ) from None
                arrived = results
            else:
                staffed = time.monotonic()
                if weight := weights.pop(str(arrived[0].key), None):
                    remaining -= 1
                    self.progress.advance(weight)
            for future in arrived:
                if future.status in ("error", "cancelled"):
                    future.result()


def _same(function: _Function) -> _Function:
    return function


def _perform(
    requirements: Requirements | None, call: Callable[[_Function], _Result], function: _Function
) -> _Result:
    try:
        if requirements:
            check_here(requirements)
        with explaining_store_errors(requirements.status.parent if requirements else None):
            return call(function)
    except DamagedError:
        raise
    except MemoryError:
        raise RunError(f"worker {get_worker().address} ran out of memory. Use fewer.") from None
    except RunError as error:
        raise RunError(f"worker {get_worker().address}: {error}") from None
