"""A run: a folder of stages, each of which is computed once and found again by its fingerprint."""

import hashlib
import json
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from distributed import Client
from filelock import FileLock, Timeout
from upath import UPath

from mi_dask.errors import DamagedError, InputError, RunError
from mi_dask.io import storage
from mi_dask.numeric import Array
from mi_dask.runtime.cluster import check_workers, connect
from mi_dask.runtime.progress import Progress
from mi_dask.runtime.tasks import Tasks
from mi_dask.settings.common import BatchSettings

Facts = dict[str, Any]

SCRATCH = "scratch"  # a stage's subfolder that goes when the stage ends

_MARKER = "run.json"
_RECORD = "stage.json"
_HOMES = ("stages", "model")
_OWNED = (*_HOMES, _MARKER, "report.json", "report.html", "graph.zarr", "features.zarr")
_STAGE_FOLDER = re.compile(r"[a-z0-9-]+-[0-9a-f]{16}")
_WHERE = {"out", "workers", "scheduler", "scheduler_file"}  # settings that change no result


@dataclass(frozen=True)
class Stage:
    name: str
    folder: UPath
    facts: Facts
    seconds: float
    size: int
    reused: bool

    @property
    def identity(self) -> str:
        """Stands for the stage among the inputs of later ones."""
        return self.folder.name


@dataclass
class Run:
    folder: UPath
    tasks: Tasks
    seed: int
    stages: list[Stage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    started: float = field(default_factory=time.perf_counter)

    def stage(
        self,
        name: str,
        version: int,
        inputs: object,
        build: Callable[[UPath], Facts],
        *,
        in_model: bool = False,
    ) -> Stage:
        """Have `build` fill a folder, unless it already has for these `inputs`.

        `inputs` is a JSON value holding all that the result depends on. Raise `version` with any
        change to the code that changes the result.
        """
        home = self.folder / ("model" if in_model else "stages")
        folder = home / f"{name}-{fingerprint([version, inputs])}"
        if met := next((stage for stage in self.stages if stage.folder == folder), None):
            return met
        record = storage.read_json(folder / _RECORD)
        reused = isinstance(record, dict) and record.get("files") == _inventory(folder)
        if reused:
            self.tasks.progress.say(f"{name}: reused")
        else:
            started = time.perf_counter()
            storage.remove(folder)
            facts = build(folder)
            storage.remove(folder / SCRATCH)
            seconds = round(time.perf_counter() - started, 2)
            # Through JSON, so that facts look the same whether fresh or reused.
            record = {"facts": json.loads(json.dumps(facts)), "files": _inventory(folder)}
            record["seconds"] = seconds
            storage.write_json(folder / _RECORD, record)
        size = record["files"]["bytes"]
        self.stages.append(Stage(name, folder, record["facts"], record["seconds"], size, reused))
        return self.stages[-1]

    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    def note(self, message: str) -> None:
        """Tell the user now, and again in the report."""
        self.notes.append(message)
        self.tasks.progress.warn(message)

    def skip(self, name: str, reason: str) -> None:
        if name not in self.skipped:
            self.skipped[name] = reason
            self.tasks.progress.warn(f"skipped {name}: {reason}")

    def drop_superseded(self) -> None:
        current = {stage.identity for stage in self.stages}
        for home in (self.folder / name for name in _HOMES):
            home.fs.invalidate_cache()
            for folder in list(home.iterdir()) if home.is_dir() else []:
                if _STAGE_FOLDER.fullmatch(folder.name) and folder.name not in current:
                    storage.remove(folder)

    def forget(self, damaged: str) -> None:
        """Have the next run rebuild the stage that holds a damaged array."""
        for stage in self.stages:
            if damaged.startswith(storage.redact(stage.folder)):
                storage.remove(stage.folder / _RECORD)


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_of(values: Array) -> str:
    content = np.ascontiguousarray(values)
    return fingerprint([content.dtype.str, content.shape, hashlib.sha256(content.data).hexdigest()])


def random_stream(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    """Random numbers that depend on what they are for, and not on which worker draws them."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *numbers])


def run_folder(settings: BatchSettings, *words: str) -> UPath:
    """Where the run goes. Default names differ with the settings, so no run replaces another."""
    digest = fingerprint(settings.model_dump(exclude=_WHERE))[:6]
    name = re.sub(r"[^\w.]+", "-", "-".join([settings.command, *words])[:80], flags=re.ASCII)
    return storage.locate(settings.out or f"runs/{name}-{digest}")


def check_outside(folder: UPath, path: UPath) -> None:
    """Refuse an input that lies among the files which a run in `folder` replaces."""
    if any(path.is_relative_to(folder / name) for name in _OWNED):
        raise InputError(f"the run would replace its input {storage.redact(path)}. Change --out.")


@contextmanager
def open_run(
    folder: UPath, settings: BatchSettings, client: Client | None, progress: Progress | None
) -> Iterator[Run]:
    started, progress = time.perf_counter(), progress or Progress()
    with ExitStack() as stack:
        _claim(folder, settings.command)
        if storage.is_local(folder):
            stack.enter_context(_lock(folder))
        progress.say(f"run folder: {storage.redact(folder)}")
        client = stack.enter_context(connect(settings, client))
        check_workers(client, folder / _MARKER)
        run = Run(folder, Tasks(client, progress), settings.seed, started=started)
        try:
            yield run
        except DamagedError as error:
            run.forget(error.path)
            raise
        except OSError as error:
            where = storage.redact(error.filename or folder)
            raise RunError(
                f"{where}: {storage.redact(error.strerror or error)}. "
                "Finished stages are kept: fix this and run the command again."
            ) from error


def _claim(folder: UPath, command: str) -> None:
    """Mark the folder as this command's, unless that would put other files at risk."""
    shown = storage.redact(folder)
    try:
        marker = storage.read_json(folder / _MARKER)
        if isinstance(marker, dict) and "mi-dask" in marker:
            if marker["mi-dask"] != command:
                raise InputError(
                    f"{shown} is a run of `mi-dask {marker['mi-dask']}`. Change --out."
                )
        elif foreign := [name for name in _OWNED if (folder / name).exists()]:
            raise InputError(f"{shown} has a {foreign[0]} that is not mi-dask's. Change --out.")
        else:
            storage.write_json(folder / _MARKER, {"mi-dask": command})
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror or error
        raise InputError(f"cannot write to {shown}: {storage.redact(reason)}.") from error


@contextmanager
def _lock(folder: UPath) -> Iterator[None]:
    # The system releases this lock when its process dies, however it dies.
    lock = FileLock(f"{folder.path}/.run.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout as error:
        raise InputError(f"another job is using {folder}. Wait for it, or change --out.") from error
    try:
        yield
    finally:
        lock.release()


def _inventory(folder: UPath) -> dict[str, int]:
    """Changes when a chunk is deleted or cut short."""
    sizes = [
        size
        for name, size in storage.file_sizes(folder).items()
        if name != _RECORD and not name.rpartition("/")[2].startswith(".")
    ]
    return {"count": len(sizes), "bytes": sum(sizes)}
