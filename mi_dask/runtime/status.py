"""The file RUN/status.json: a job's progress, and the heartbeat that reserves the run for it."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields

import psutil
from filelock import FileLock, Timeout
from upath import UPath

from mi_dask.errors import InputError, RunError
from mi_dask.runtime.progress import Progress
from mi_dask.store import storage

STATUS, CANCEL = "status.json", "cancel.json"
ACTIVE = ("queued", "running")

_BEAT_SECONDS = 2.0
_BEATS_AWAITED = 5
_SILENT_AFTER = 120  # seconds; allows for clocks that differ, and for a busy process


@dataclass
class Status:
    """A status describes the state of a run's latest job.

    Attributes
    ----------
    command : str
        The command that the job runs.
    job, attempt : str
        Identifiers of the job and of this attempt at it, since Dask may start a job again.
    state : {"queued", "running", "done", "failed", "cancelled", "interrupted"}
        What the job last wrote of itself.
    host : str
        The machine of the process that drives the job.
    pid : int
        That process's id.
    updated : float
        The time of the last heartbeat, in seconds since 1970.
    stages : list of str
        The stages that have finished.
    step : str
        The label of the current step.
    fraction : float
        How much of that step is done, from 0 to 1.
    remaining : float or None
        The estimated seconds until that step ends.
    error : str
        Why the job failed, if it did.
    skipped : int
        The number of files that were skipped.
    """

    command: str
    job: str
    state: str = "running"  # queued, running, done, failed, cancelled or interrupted
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex)  # Dask may start a job again
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    updated: float = 0.0  # seconds since 1970
    stages: list[str] = field(default_factory=list)  # those finished
    step: str = ""
    fraction: float = 0.0  # of the step
    remaining: float | None = None  # seconds, of the step
    error: str = ""
    skipped: int = 0  # files

    @property
    def has_died(self) -> bool:
        """Return whether the job's process is surely gone, which only its own machine can tell."""
        here = self.state == "running" and self.host == socket.gethostname()
        return here and not psutil.pid_exists(self.pid)

    @property
    def is_silent(self) -> bool:
        """Return whether an active job has written no heartbeat for two minutes."""
        return self.state in ACTIVE and time.time() - self.updated > _SILENT_AFTER


class CancelledJobError(RunError):
    pass


def read_status(folder: UPath) -> Status | None:
    stored = storage.read_json(folder / STATUS)
    if not isinstance(stored, dict) or not {"command", "job"} <= stored.keys():
        return None
    return Status(**{f.name: stored[f.name] for f in fields(Status) if f.name in stored})


def write_status(folder: UPath, status: Status) -> None:
    status.updated = time.time()
    storage.write_json(folder / STATUS, asdict(status))


def request_cancel(folder: UPath, status: Status) -> None:
    storage.write_json(folder / CANCEL, {"job": status.job})


class Monitor(Progress):
    """Forward progress to `inner`, and update the status that a thread publishes."""

    def __init__(self, folder: UPath, status: Status, inner: Progress) -> None:
        self.status, self._folder, self._inner = status, folder, inner
        self._total, self._started = 1, time.monotonic()
        self._stop: RunError | None = None

    def start(self, label: str, total: int) -> None:
        self._total, self._started = total, time.monotonic()
        self.status.step, self.status.fraction, self.status.remaining = label, 0.0, None
        self._inner.start(label, total)

    def advance(self, share: float) -> None:
        done = self.status.fraction = min(self.status.fraction + share / self._total, 1)
        self.status.remaining = (time.monotonic() - self._started) * (1 / done - 1)
        self._inner.advance(share)

    def say(self, message: str) -> None:
        self._inner.say(message)

    def warn(self, message: str) -> None:
        self._inner.warn(message)

    def raise_if_stopped(self) -> None:
        if self._stop:
            raise self._stop

    def confirm(self) -> None:
        """Check the store now, and raise RunError if the job was cancelled or taken over.

        Call this before anything that replaces or deletes files.
        """
        self._owns_run()
        self.raise_if_stopped()

    def beat(self) -> None:
        """Write the status as a heartbeat, unless another job has taken over the run."""
        if self._owns_run():
            write_status(self._folder, self.status)

    def _owns_run(self) -> bool:
        """Return whether the run is still this job's, and note any request to cancel it."""
        if (current := read_status(self._folder)) and current.attempt != self.status.attempt:
            self._stop = RunError(f"another job has taken over {storage.redact(self._folder)}.")
            return False
        if storage.read_json(self._folder / CANCEL) == {"job": self.status.job}:
            self._stop = CancelledJobError("cancelled. Run the same command to resume.")
        return True


@contextmanager
def monitoring(
    folder: UPath, status: Status, progress: Progress, ending: str = "done"
) -> Iterator[Monitor]:
    """Hold the run, publish the status while the job lives, and record how it ends."""
    monitor, ended = Monitor(folder, status, progress), threading.Event()

    def send_heartbeats() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with suppress(Exception):  # if the store is away, the job's own work will say so
                monitor.beat()

    with _owning_run(folder, status):
        heartbeat = threading.Thread(target=send_heartbeats, name="mi-dask status", daemon=True)
        heartbeat.start()
        try:
            yield monitor
            status.state = ending
        except BaseException as error:
            endings = {CancelledJobError: "cancelled", KeyboardInterrupt: "interrupted"}
            status.state = endings.get(type(error), "failed")
            if status.state == "failed":
                expected = isinstance(error, InputError | RunError)
                status.error = storage.redact(error if expected else repr(error))
            raise
        finally:
            ended.set()
            heartbeat.join()
            with suppress(Exception):
                monitor.beat()


@contextmanager
def _owning_run(folder: UPath, status: Status) -> Iterator[None]:
    """Publish `status`, unless another job is alive in the folder."""
    busy = InputError(
        f"another job is using {storage.redact(folder)}. Wait for it, cancel it, or change --out."
    )
    if storage.is_local(folder):
        # The system releases this lock when its process dies, however it dies.
        lock = FileLock(f"{folder.path}/.run.lock", thread_local=False)
        try:
            acquired = lock.acquire(timeout=1)
        except Timeout:
            raise busy from None
        with acquired:
            write_status(folder, status)
            yield
        return

    # An object store has no locks. A job with a heartbeat is alive, and of two that start at once
    # the later writer wins. The other finds out before it deletes or replaces anything.
    if other := read_status(folder):
        for _ in range(_BEATS_AWAITED if other.state == "running" and not other.has_died else 0):
            time.sleep(_BEAT_SECONDS)
            if (now := read_status(folder)) and now.state == "running" and now != other:
                raise busy
    write_status(folder, status)
    time.sleep(_BEAT_SECONDS / 4)
    if (now := read_status(folder)) and now.attempt != status.attempt:
        raise busy
    yield
