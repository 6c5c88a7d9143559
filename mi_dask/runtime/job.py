"""A job whose inputs have been checked, and the three things to do with it: run, plan or submit."""

from __future__ import annotations

import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

from upath import UPath

from mi_dask.errors import DamagedError, InputError, RunError
from mi_dask.runtime.cluster.checks import Requirements, check_workers, versions
from mi_dask.runtime.cluster.local import core_count, default_client, names_cluster
from mi_dask.runtime.folder import check_outside, claim, stage_folders
from mi_dask.runtime.pipeline import Step
from mi_dask.runtime.plan import Plan, StepLog
from mi_dask.runtime.progress import Progress
from mi_dask.runtime.run import Run
from mi_dask.runtime.status import ACTIVE, STATUS, Status, monitoring, read_status
from mi_dask.runtime.tasks import Tasks
from mi_dask.settings.common import BatchSettings
from mi_dask.settings.runs import ModelSettings
from mi_dask.store import storage
from mi_dask.store.holds import take_received_holds

if TYPE_CHECKING:
    from distributed import Client

_Settings = TypeVar("_Settings", bound=BatchSettings)
_Outcome = TypeVar("_Outcome")

_INPUTS_PROBED = 4


@dataclass(frozen=True)
class Job(Generic[_Outcome]):
    """A job is a pipeline with its folder. Its paths are absolute, so it can be sent anywhere."""

    folder: UPath
    inputs: Sequence[UPath]  # arrays, and the folders that hold images
    pipeline: Step[_Outcome]  # its last step
    on_threads: bool = False  # whether, unless a cluster is named, this process does the work

    def execute(self, run: Run) -> _Outcome:
        log = StepLog(self.folder, self.pipeline, self.inputs, run.seed)
        if storage.is_local(self.folder) and not stage_folders(self.folder):
            needed, free = log.plan().disk / 1e9, shutil.disk_usage(self.folder.path).free / 1e9
            if free < needed:
                run.monitor.warn(f"this may take {needed:.1f} GB, and {free:.1f} GB are free.")
        return self.pipeline.execute(run, lambda step: log.note(step, run.stages))

    def requirements(self, identity: str) -> Requirements:
        probed = self.inputs[:: -(-len(self.inputs) // _INPUTS_PROBED) or 1]
        return Requirements(
            tuple(versions().items()), self.folder / STATUS, identity, tuple(probed)
        )


class Command(Generic[_Settings, _Outcome]):
    """A batch command wraps a function that checks settings and returns their job."""

    def __init__(self, prepare: Callable[[_Settings], Job[_Outcome]]) -> None:
        self._prepare = prepare
        self.__doc__ = prepare.__doc__

    def __call__(
        self, settings: _Settings, client: Client | None = None, progress: Progress | None = None
    ) -> _Outcome:
        """Run the command to its end.

        Parameters
        ----------
        settings : Settings
            The command's own class of settings, such as `SrSettings` for `sr`.
        client : distributed.Client, optional
            The cluster. By default, the one that the settings name, the current client, or a new
            local one.
        progress : Progress, optional
            The receiver of progress and messages, which otherwise go to the `mi_dask` logger.

        Returns
        -------
        Report or Answer
            The run's report. `upscale` returns a table of its files.
        """
        job = self._checked(settings)
        with open_run(job, settings, client or default_client(settings), progress) as run:
            return job.execute(run)

    def plan(self, settings: _Settings) -> Plan:
        """Return what the command would do. This reads no image or row, and writes nothing.

        Parameters
        ----------
        settings : Settings
            The command's own class of settings, such as `SrSettings` for `sr`.

        Returns
        -------
        Plan
            The stages, with what would be done for each and its expected size.
        """
        job = self._checked(settings)
        with storage.explaining_store_errors(job.folder):
            return StepLog(job.folder, job.pipeline, job.inputs, settings.seed).plan()

    def submit(self, settings: _Settings, client: Client | None = None) -> str:
        """Hand the whole job to an existing cluster, and return at once.

        Parameters
        ----------
        settings : Settings
            The command's own class of settings, such as `SrSettings` for `sr`.
        client : distributed.Client, optional
            The cluster, unless the settings name one.

        Returns
        -------
        str
            The run's folder, which `status` and `cancel` take.
        """
        from mi_dask.runtime.cluster.detach import detach

        client = client or default_client(settings)
        if client is None and not names_cluster(settings):
            raise InputError("--detach needs an existing cluster: give --scheduler.")
        job, status = self._checked(settings), Status(settings.command, uuid.uuid4().hex, "queued")
        with _connect(settings, client) as reached:
            with storage.explaining_store_errors(job.folder):
                claim(job.folder, settings.command)
                with monitoring(job.folder, status, Progress(), ending="queued"):
                    check_workers(reached, job.requirements(status.job))
            detach(reached, partial(_drive, job, settings, status.job), f"mi_dask-{status.job}")
        return storage.redact(job.folder)

    def _checked(self, settings: _Settings) -> Job[_Outcome]:
        with storage.explaining_store_errors():
            job = self._prepare(settings)
        for path in job.inputs:
            check_outside(job.folder, path)
        return job


@contextmanager
def open_run(
    job: Job[_Outcome],
    settings: BatchSettings,
    client: Client | None,
    progress: Progress | None,
    identity: str | None = None,
) -> Iterator[Run]:
    started, status = time.perf_counter(), Status(settings.command, identity or uuid.uuid4().hex)
    is_here = job.on_threads and client is None and not names_cluster(settings)
    with storage.explaining_store_errors(job.folder):
        claim(job.folder, settings.command)
        with (
            monitoring(job.folder, status, progress or Progress()) as monitor,
            storage.explaining_store_errors(job.folder),
            nullcontext() if is_here else _connect(settings, client) as reached,
        ):
            monitor.confirm()
            threads = settings.workers or core_count()
            tasks = Tasks(reached, monitor, None, monitor.raise_if_stopped, threads)
            if reached:
                monitor.say(f"run folder: {storage.redact(job.folder)}")
                tasks.requirements = job.requirements(status.job)
                check_workers(reached, tasks.requirements)
            overwrites = isinstance(settings, ModelSettings) and settings.overwrite
            run = Run(job.folder, tasks, settings.seed, monitor, started, overwrites)
            try:
                yield run
            except DamagedError as error:
                run.forget(error.path)
                raise


def _connect(settings: BatchSettings, client: Client | None) -> AbstractContextManager[Client]:
    from mi_dask.runtime.cluster.connection import connect  # Dask's scheduler is slow to import

    return connect(settings, client)


def _drive(job: Job[_Outcome], settings: BatchSettings, identity: str, client: Client) -> None:
    """Run a detached job. If its worker dies, Dask starts this on another, where it resumes."""
    take_received_holds()
    # The status holds these errors, and nobody is left to raise them to.
    with suppress(InputError, RunError):
        stored = read_status(job.folder)
        if stored and stored.job == identity and stored.state in ACTIVE:  # and not superseded
            with open_run(job, settings, client, None, identity) as run:
                job.execute(run)
