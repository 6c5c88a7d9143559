"""The commands `status` and `cancel`, which need only a run's folder."""

import time
from dataclasses import replace

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.runtime.status import ACTIVE, Status, read_status, request_cancel, write_status
from mi_dask.settings.runs import CancelSettings, StatusSettings
from mi_dask.store.runs import RUN_SUBFOLDER
from mi_dask.store.storage import locate, redact

_AWAITED_SECONDS = 15


def status(settings: StatusSettings) -> Status:
    """Return the state of a run's latest job, as `mi-dask status` shows it.

    Parameters
    ----------
    settings : StatusSettings
        The run.

    Returns
    -------
    Status
        What the job last wrote to the run's folder.

    Raises
    ------
    InputError
        If no job has been started in the folder.
    """
    return _status_of(_run_in(settings.run))


def cancel(settings: CancelSettings) -> Status:
    """Ask a run's job to stop, as `mi-dask cancel` does, and wait up to 15 seconds for it.

    Parameters
    ----------
    settings : CancelSettings
        The run.

    Returns
    -------
    Status
        The job's state afterwards, which is still "running" if it has not stopped yet.

    Raises
    ------
    InputError
        If no job has been started in the folder.
    """
    folder, deadline = _run_in(settings.run), time.monotonic() + _AWAITED_SECONDS
    if (found := _status_of(folder)).state in ACTIVE:
        request_cancel(folder, found)
    while found.state == "running" and not found.has_died and time.monotonic() < deadline:
        time.sleep(0.5)
        found = _status_of(folder)
    if found.state == "queued" or found.has_died or found.is_silent:  # nobody is there to say so
        write_status(folder, found := replace(found, state="cancelled"))
    return found


def _run_in(spec: str) -> UPath:
    """Return the run's folder, which `upscale` keeps inside its output folder."""
    folder = locate(spec)
    return folder if read_status(folder) else folder / RUN_SUBFOLDER


def _status_of(folder: UPath) -> Status:
    if (found := read_status(folder)) is None:
        raise InputError(
            f"no job has been started in {redact(folder.parent)}. Give a command's --out."
        )
    return found
