"""Checking that each worker has the client's software, and sees its files, before a job."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING

from upath import UPath

from mi_dask.errors import RunError
from mi_dask.source import source_digest
from mi_dask.store.storage import explaining_store_errors, read_json, redact

if TYPE_CHECKING:
    from distributed import Client

# A difference in any of these between machines can change results or stored arrays.
PACKAGES = (
    "mi-dask",
    "dask",
    "imagecodecs",
    "numba",
    "numpy",
    "pi-heif",
    "pillow",
    "pynndescent",
    "pyvips",
    "scikit-image",
    "scikit-learn",
    "scipy",
    "tifffile",
    "zarr",
)

_WORKER_SECONDS = 60


def versions() -> dict[str, str]:
    """Return the versions of Python, of the packages that affect results, and of this source."""
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    installed = {name: metadata.version(name) for name in PACKAGES}
    # Two checkouts share a version number, as does a worker that was started before an upgrade.
    return {"python": python, **installed, "mi-dask source": source_digest()}


@dataclass(frozen=True)
class Requirements:
    """A worker must have these versions, and must see these files."""

    versions: tuple[tuple[str, str], ...]
    status: UPath  # a file that names this very job, so that no stale copy of the run passes
    job: str
    inputs: tuple[UPath, ...]


def check_workers(client: Client, requirements: Requirements) -> None:
    """Raise RunError unless the scheduler and all present workers meet the requirements."""
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError as error:
        raise RunError(
            f"the cluster has had no workers for {_WORKER_SECONDS} s. Start some."
        ) from error
    try:
        client.run_on_scheduler(versions)
    except (ImportError, RuntimeError) as error:
        raise RunError("the scheduler cannot load mi-dask. Install it there too.") from error
    for worker, answer in client.run(_mismatch, requirements, on_error="return").items():
        if isinstance(answer, str):
            raise RunError(f"worker {worker}: {answer}")
        # A worker that is leaving cannot answer, and no task will go to it.
        if isinstance(answer, BaseException) and not isinstance(answer, OSError):
            raise RunError(
                f"worker {worker} cannot run the job ({redact(answer)}). Install the same "
                "mi-dask and extras on it."
            )


def _mismatch(requirements: Requirements) -> str | None:
    """Return why this worker fails the requirements, or None.

    The error is not raised, because Dask would log the arguments, and URLs can hold secrets.
    """
    try:
        check_here(requirements)
    except RunError as error:
        return str(error)
    return None


@cache
def check_here(requirements: Requirements) -> None:
    """Raise RunError unless this process meets the requirements.

    Every task calls this too, for workers that join later. Only a success is cached.
    """
    own = versions()
    for name, wanted in requirements.versions:
        if own.get(name) != wanted:
            raise RunError(
                f"it has {name} {own.get(name)}, and the client {wanted}. Install the same on "
                "both, and restart the workers."
            )
    with explaining_store_errors(requirements.status.parent):
        if (read_json(requirements.status) or {}).get("job") != requirements.job:
            raise RunError(
                f"it cannot see {redact(requirements.status.parent)}. "
                "Give --out a folder or URL that all machines share."
            )
    for path in requirements.inputs:
        with explaining_store_errors(path):
            if not path.exists():
                raise RunError(
                    f"it cannot see {redact(path)}. Put the inputs where all machines can."
                )
