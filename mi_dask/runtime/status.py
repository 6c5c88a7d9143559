"""RUN/status.json: how far a job is, and that it is alive and so has the run to itself."""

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
        """Known for certain, which is possible only on the machine that it ran on."""
        here = self.state == "running" and self.host == socket.gethostname()
        return here and not psutil.pid_exists(self.pid)

    @property
    def is_silent(self) -> bool:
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
    """Passes progress on to `inner`, and keeps the status that a thread publishes."""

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
        """Ask the store now. This comes before whatever replaces or deletes files."""
        self._look()
        self.raise_if_stopped()

    def beat(self) -> None:
        if self._look():
            write_status(self._folder, self.status)

    def _look(self) -> bool:
        """Whether the run is still this job's."""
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

    def keep_beating() -> None:
        while not ended.wait(_BEAT_SECONDS):
            with suppress(Exception):  # if the store is away, the job's own work will say so
                monitor.beat()

    with _holding(folder, status):
        heart = threading.Thread(target=keep_beating, name="mi-dask status", daemon=True)
        heart.start()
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
            heart.join()
            with suppress(Exception):
                monitor.beat()


@contextmanager
def _holding(folder: UPath, status: Status) -> Iterator[None]:
    """Publish `status`, unless another job is alive in the folder."""
    busy = InputError(
        f"another job is using {storage.redact(folder)}. Wait for it, cancel it, or change --out."
    )
    if storage.is_local(folder):
        # The system releases this lock when its process dies, however it dies.
        lock = FileLock(f"{folder.path}/.run.lock", thread_local=False)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            raise busy from None
        try:
            write_status(folder, status)
            yield
        finally:
            lock.release()
        return

    # An object store has no locks. A job that beats is alive, and of two that start at once the
    # later writer wins. The other finds out before it deletes or replaces anything.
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
