"""Starting a local cluster or reaching an existing one, and checking that it can do the job."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT
from upath import UPath

from mi_dask.errors import InputError, RunError
from mi_dask.io.storage import read_json, redact
from mi_dask.settings.common import BatchSettings

# A difference in any of these between machines can change results or stored arrays.
PACKAGES = ("mi-dask", "dask", "numba", "numpy", "pillow", "pynndescent", "scipy", "zarr")

_CONNECT_SECONDS = 15
_WORKER_SECONDS = 60
_WORKER_BYTES = 2 << 30
_LOCAL_CONFIG = {
    # With Dask's own low threshold, every temporary array is paged in afresh.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 128 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
    "distributed.nanny.pre-spawn-environ.VIPS_CONCURRENCY": 1,
    "distributed.worker.profile.enabled": False,
    # pynndescent holds the GIL for a whole part, and a nanny notices a real death anyway.
    "distributed.scheduler.worker-ttl": None,
    "distributed.comm.timeouts.connect": "300s",
}


def versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in PACKAGES}


@contextmanager
def connect(settings: BatchSettings, client: Client | None) -> Iterator[Client]:
    """The caller's client, a cluster named in the settings, or a local one for this job."""
    configured = None if settings.workers else dask.config.get("scheduler-address", None)
    if client is not None:
        yield client
    elif settings.scheduler or settings.scheduler_file or configured:
        address = None if settings.scheduler_file else settings.scheduler or configured
        with _reach(address, settings.scheduler_file) as reached:
            yield reached
    else:
        with (
            dask.config.set(_LOCAL_CONFIG),
            _local_cluster(settings.workers) as cluster,
            Client(cluster, set_as_default=False) as started,
        ):
            yield started


def check_workers(client: Client, marker: UPath) -> None:
    """Every worker must run the same code as the client and see the file `marker`."""
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError as error:
        raise RunError(f"the cluster has had no workers for {_WORKER_SECONDS} s.") from error

    own, expected = versions(), read_json(marker)
    for worker, answer in client.run(_look_around, marker, on_error="return").items():
        if isinstance(answer, BaseException):
            raise RunError(f"worker {worker} cannot run the job: {redact(answer)}")
        theirs, seen = answer
        for name in PACKAGES:
            if theirs[name] != own[name]:
                raise RunError(
                    f"worker {worker} has {name} {theirs[name]}, and this machine has "
                    f"{own[name]}. Install the same version on both."
                )
        if seen != expected:
            raise RunError(
                f"worker {worker} cannot see {redact(marker.parent)}. "
                "Give --out a folder or URL that all machines share."
            )


def _look_around(marker: UPath) -> tuple[dict[str, str], Any]:
    return versions(), read_json(marker)


def _reach(address: str | None, file: str | None) -> Client:
    if file:
        if not isinstance(written := read_json(UPath(file)), dict) or "address" not in written:
            raise InputError(f"{file} is not a Dask scheduler file. Is the scheduler running?")
        address = written["address"]
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot use the scheduler {redact(address)}: {error}") from error
    except OSError as error:
        raise RunError(
            f"no Dask scheduler answers at {redact(address)}. Start it or check the address."
        ) from error


def _local_cluster(workers: int | None) -> LocalCluster:
    return LocalCluster(
        n_workers=workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // _WORKER_BYTES)),
        threads_per_worker=1,
        memory_limit=0,  # tasks leave their data in the store, so Dask has nothing to spill
        # Whoever reaches a scheduler can run code on its workers.
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        silence_logs=logging.CRITICAL,
    )
