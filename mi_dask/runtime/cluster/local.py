"""Finding out where a job will run, without the slow import of Dask's scheduler."""

import sys
from contextlib import suppress
from typing import Any

import dask.config
from dask.system import CPU_COUNT

from mi_dask.settings.common import BatchSettings


def core_count() -> int:
    """Return the number of usable cores, within any limit of the container."""
    return int(CPU_COUNT)


def scheduler_address(settings: BatchSettings) -> str | None:
    configured = None if settings.workers else dask.config.get("scheduler-address", None)
    return settings.scheduler or configured


def default_client(settings: BatchSettings) -> Any:
    """Return Dask's default client, such as a notebook's, unless the settings say where to run."""
    is_open = not (settings.workers or settings.scheduler or settings.scheduler_file)
    if is_open and (distributed := sys.modules.get("distributed")):
        with suppress(ValueError):
            return distributed.default_client()
    return None


def names_cluster(settings: BatchSettings) -> bool:
    """Return whether the settings or Dask's configuration name an existing cluster."""
    return bool(settings.scheduler_file or scheduler_address(settings))
