"""What can be known of where a job runs without importing Dask's scheduler, which is slow."""

import dask.config
from dask.system import CPU_COUNT

from mi_dask.settings.common import BatchSettings


def core_count() -> int:
    """Within any limit of the container."""
    return int(CPU_COUNT)


def scheduler_address(settings: BatchSettings) -> str | None:
    configured = None if settings.workers else dask.config.get("scheduler-address", None)
    return settings.scheduler or configured


def names_cluster(settings: BatchSettings) -> bool:
    return bool(settings.scheduler_file or scheduler_address(settings))
