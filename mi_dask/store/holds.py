"""Keeping a model's folders for the readers that opened them, after training has replaced it.

In a local run a reader locks them, which needs no right to write and ends with its process. An
object store has no locks. There a replaced folder stays for a day after the time in its lease,
which a reader renews every hour. One that may not write takes a copy of a replaced folder instead.
"""

import atexit
import shutil
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from upath import UPath

from mi_dask.errors import DamagedError, RunError
from mi_dask.numeric import Array
from mi_dask.store import storage
from mi_dask.store.manifest import has_unreadable_manifest
from mi_dask.store.rows import Rows

RECORD = "stage.json"  # every finished folder has it, so it is what readers lock

_LEASE_SECONDS = 24 * 3600
_RENEWAL_SECONDS = 3600.0

_waiting: "weakref.WeakSet[Hold]" = weakref.WeakSet()


class Hold:
    """A reader's hold keeps `folders` from deletion until it is garbage-collected.

    A pickled copy starts to hold when it is first read through, because a scheduler keeps a log of
    its tasks for long after they have ended.
    """

    def __init__(self, folders: Sequence[UPath], at_once: bool = True) -> None:
        self.folders, self._copies = tuple(folders), dict[UPath, UPath]()
        if at_once:
            self._take()
        else:
            _waiting.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hold, (self.folders, False)

    def _take(self) -> None:
        _waiting.discard(self)
        locks, ended = ExitStack(), threading.Event()
        weakref.finalize(self, locks.close)
        weakref.finalize(self, ended.set)
        unlocked = []
        for folder in self.folders:
            try:
                locks.enter_context(_locked(folder, exclusive=False))
            except FileNotFoundError:
                pass  # reading it will say so
            except OSError:
                unlocked.append(folder)
        if unlocked:
            arguments = unlocked, self._copies, ended
            threading.Thread(
                target=_renew_leases, args=arguments, name="mi-dask hold", daemon=True
            ).start()

    @contextmanager
    def reading(self, folder: UPath) -> Iterator[UPath]:
        """Yield the place to read a held folder from."""
        if self in _waiting:
            self._take()
        try:
            yield self._copies.get(folder, folder)
        except DamagedError as error:
            if folder.exists():
                raise
            raise RunError(
                f"{storage.redact(folder)} is gone. Open the model again if it was replaced, and "
                "otherwise run the command that made it."
            ) from error

    def rows(self, folder: UPath, name: str) -> Rows:
        """Open an array that keeps the hold for as long as it is in use."""
        with self.reading(folder) as place:
            rows = Rows.open(place / name)
        return _HeldRows(folder / name, rows.shape, rows.dtype, rows.layout, self)


@dataclass(frozen=True)
class _HeldRows(Rows):
    hold: Hold

    def read_into(self, out: Array, spans: list[slice]) -> Array:
        with self.hold.reading(self.path.parent) as place:
            return Rows.read_into(replace(self, path=place / self.path.name), out, spans)

    def take(self, indices: Array) -> Array:
        with self.hold.reading(self.path.parent) as place:
            return Rows.take(replace(self, path=place / self.path.name), indices)


def take_received_holds() -> None:
    """Start the holds that came in a pickle, in a process that leaves the reading to others."""
    for hold in list(_waiting):
        hold._take()


def retire(folder: UPath) -> None:
    """Start the lease of a folder that the model is about to stop naming, if it needs one."""
    try:
        with suppress(FileNotFoundError), _locked(folder, exclusive=False):
            pass
    except OSError:
        _renew(folder)


def remove_unless_held(folder: UPath) -> None:
    """Delete a folder, unless a reader holds it or an unreadable manifest beside it may name it."""
    lease = storage.read_json(_lease(folder))
    is_leased = isinstance(lease, float) and time.time() < lease + _LEASE_SECONDS
    if is_leased or has_unreadable_manifest(folder.parent):
        return
    with ExitStack() as lock:
        try:
            lock.enter_context(_locked(folder, exclusive=True))
        except BlockingIOError:
            return
        except OSError:
            pass  # it is unfinished, or only a lease could hold it
        storage.remove(folder / RECORD)  # first, so that it never vouches for half a folder
    storage.remove(folder)
    end_lease(folder)


def end_lease(folder: UPath) -> None:
    storage.remove(_lease(folder))


@contextmanager
def _locked(folder: UPath, *, exclusive: bool) -> Iterator[None]:
    """Lock a folder's record for the duration of the context.

    Raise BlockingIOError if an `exclusive` lock is not free, and OSError where there are no locks.
    """
    if sys.platform == "win32" or not storage.is_local(folder):
        raise OSError("there are no shared locks here")
    import fcntl

    # Over NFS, only a file that is open for writing takes an exclusive lock.
    with Path(folder.path, RECORD).open("r+b" if exclusive else "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if exclusive else fcntl.LOCK_SH)
        yield


def _lease(folder: UPath) -> UPath:
    return folder.with_name(f"{folder.name}.lease")


def _renew(folder: UPath) -> None:
    storage.write_json(_lease(folder), time.time())


def _renew_leases(
    folders: Sequence[UPath], copies: dict[UPath, UPath], ended: threading.Event
) -> None:
    """Renew the folders' leases until `ended`, or copy a folder whose lease cannot be written.

    Only a replaced folder has a lease, so reading a current model never writes.
    """
    while not ended.wait(_RENEWAL_SECONDS):
        for folder in set(folders) - copies.keys():
            with suppress(Exception):  # if the store is away, there are many more tries in a day
                if _lease(folder).exists():
                    try:
                        _renew(folder)
                    except Exception:
                        copies[folder] = _copy_of(folder)
    for copy in copies.values():
        shutil.rmtree(copy.path, ignore_errors=True)


def _copy_of(folder: UPath) -> UPath:
    copy = UPath(tempfile.mkdtemp(prefix="mi-dask-"))
    atexit.register(shutil.rmtree, copy.path, ignore_errors=True)
    try:
        storage.copy_folder(folder, copy)
    except Exception:
        shutil.rmtree(copy.path, ignore_errors=True)
        raise
    return copy
