"""Starting a local cluster or reaching an existing one."""

import logging
import signal
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, Nanny, Security, SpecCluster
from distributed.system import MEMORY_LIMIT
from distributed.versions import VersionMismatchWarning

from mi_dask.errors import InputError, RunError
from mi_dask.runtime.cluster.local import names_cluster, scheduler_address
from mi_dask.runtime.cluster.nodes import Scheduler, Worker
from mi_dask.settings.common import BatchSettings
from mi_dask.store.storage import locate, read_json, redact

_CONNECT_SECONDS = 15
_WORKER_BYTES = 2 << 30
_LOCAL_CONFIG = {
    # With Dask's own low threshold, or a mapping of its own, every array is paged in afresh.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 30,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_MAX_": 0,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
    "distributed.nanny.pre-spawn-environ.VIPS_CONCURRENCY": 1,
    "distributed.worker.profile.enabled": False,
    # pynndescent holds the GIL for a whole part, and a nanny notices a real death anyway.
    "distributed.scheduler.worker-ttl": None,
    "distributed.comm.timeouts.connect": "300s",
}


@contextmanager
def connect(settings: BatchSettings, client: Client | None) -> Iterator[Client]:
    """Yield the caller's client, or one for the cluster in the settings, or for a new local one."""
    if client is not None:
        yield client
    elif names_cluster(settings):
        with _reach(settings) as reached:
            yield reached
    else:
        with (
            _local_cluster(settings.workers) as cluster,
            Client(cluster, set_as_default=False) as started,
        ):
            started.run(_ignore_interrupts)
            yield started


def _ignore_interrupts() -> None:
    """Ignore the Ctrl-C that a terminal sends to workers too. The client ends them in order."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _reach(settings: BatchSettings) -> Client:
    address = scheduler_address(settings)
    if file := settings.scheduler_file:
        if not isinstance(written := read_json(locate(file)), dict) or "address" not in written:
            raise InputError(f"{redact(file)} is not a Dask scheduler file. Is one running?")
        address = written["address"]
    shown, security = redact(address), _security(settings)
    if security.require_encryption and "://" not in shown:
        address = f"tls://{address}"
    elif shown.startswith("tls://") and not security.tls_ca_file:
        raise InputError(
            f"{shown} needs a certificate. Give --tls-ca-file, --tls-cert and --tls-key."
        )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)  # checked later, and strictly
            return Client(
                address, timeout=_CONNECT_SECONDS, security=security, set_as_default=False
            )
    except (OSError, RuntimeError) as error:
        tls = (
            ", and that it accepts this certificate"
            if security.tls_ca_file
            else ", and whether it needs TLS"
        )
        raise RunError(
            f"cannot connect to a Dask scheduler at {shown}. Check that it runs{tls}."
        ) from error
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot use the scheduler {shown}: {error}") from error


def _security(settings: BatchSettings) -> Any:
    """Return Dask's own TLS configuration, overridden by the options."""
    files = {
        "tls_ca_file": settings.tls_ca_file,
        "tls_client_cert": settings.tls_cert,
        "tls_client_key": settings.tls_key,
    }
    given: dict[str, Any] = {name: locate(file).path for name, file in files.items() if file}
    if missing := [file for file in given.values() if not Path(file).is_file()]:
        raise InputError(f"{missing[0]} does not exist. Give the cluster's TLS files.")
    return Security(require_encryption=True, **given) if given else Security()


@contextmanager
def _local_cluster(workers: int | None) -> Iterator[SpecCluster]:
    # Whoever reaches a scheduler can run code on its workers, and all users reach loopback.
    security = Security.temporary()
    node = {"host": "127.0.0.1", "protocol": "tls://", "security": security, "dashboard": False}
    worker = {
        "worker_class": Worker,
        "nthreads": 1,
        "memory_limit": 0,  # tasks leave their data in the store, so Dask has nothing to spill
        "silence_logs": logging.CRITICAL,
    }
    count = workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // _WORKER_BYTES))
    with (
        _private_folder() as scratch,
        dask.config.set(_LOCAL_CONFIG | {"temporary-directory": scratch}),
        SpecCluster(
            scheduler={"cls": Scheduler, "options": node | {"port": 0}},
            workers={number: {"cls": Nanny, "options": node | worker} for number in range(count)},
            security=security,
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


def _private_folder() -> tempfile.TemporaryDirectory[str]:
    """Return a scratch folder for Dask that only this user can write to.

    Dask imports from its scratch folder, whose usual place any user may have made first.
    """
    if parent := dask.config.get("temporary-directory", None):
        Path(parent).mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="mi-dask-", dir=parent, ignore_cleanup_errors=True)
