"""A run: a folder of stages, each of which is computed once and found again by its fingerprint."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from upath import UPath

from mi_dask.errors import DamagedError
from mi_dask.runtime.folder import stage_folders
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.journal import Journal
from mi_dask.runtime.status import Monitor
from mi_dask.runtime.tasks import Tasks
from mi_dask.source import code_digest
from mi_dask.store import storage
from mi_dask.store.holds import RECORD, remove_unless_held
from mi_dask.store.manifest import FOLDER_NAME, folders_in
from mi_dask.store.models import stored_manifest, write_manifest
from mi_dask.store.rows import all_complete, arrays_among, is_intact

Facts = dict[str, Any]

SCRATCH = "scratch"  # a stage's subfolder that goes when the stage ends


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
    monitor: Monitor
    started: float = field(default_factory=time.perf_counter)
    overwrites: bool = False  # whether the user lets it drop what it holds
    stages: list[Stage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    def stage(
        self,
        name: str,
        inputs: object,
        build: Callable[[UPath], Facts],
        *,
        in_model: bool = False,
    ) -> Stage:
        """Have `build` fill a folder, unless it already has for these `inputs`.

        `inputs` is a JSON value holding all that the result depends on, apart from the code and
        the seed.
        """
        home = self.folder / ("model" if in_model else "stages")
        folder = home / f"{name}-{fingerprint([code_digest(), self.seed, inputs])}"
        if met := next((stage for stage in self.stages if stage.folder == folder), None):
            return met
        reused = bool(record := _record_of(folder))
        if reused and in_model:  # nothing later may read it, and so notice damage
            arrays = [folder / name for name in arrays_among(_files(folder))]
            reused = all(self.tasks.map(f"checking {name}", is_intact, arrays))
        if reused:
            self.tasks.progress.say(f"{name}: reused")
        else:
            self.before_replacing()
            record = self._build(folder, build)
        storage.remove(folder / SCRATCH)
        self.monitor.status.stages.append(name)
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
            self.monitor.status.skipped = len(self.skipped)
            self.tasks.progress.warn(f"skipped {name}: {reason}")

    def before_replacing(self) -> None:
        """Stop if the job was cancelled or taken over. Call it before changing finished files."""
        self.monitor.confirm()

    def stored_model(self) -> Facts:
        return stored_manifest(self.folder)

    def publish_model(self, job: str, content: Facts) -> None:
        self.before_replacing()
        write_manifest(self.folder / "model", job, content)

    def drop_superseded(self) -> None:
        """Delete other versions of this job's stages, and what neither model nor reader needs."""
        self.before_replacing()
        current = {stage.folder for stage in self.stages}
        current |= {self.folder / "model" / name for name in folders_in(self.stored_model())}
        names = {stage.name for stage in self.stages}
        for folder in stage_folders(self.folder):
            replaced = folder.parent.name == "model" or folder.name.rpartition("-")[0] in names
            if replaced and folder not in current:
                remove_unless_held(folder)

    def forget(self, damaged: str) -> None:
        """Have the next run rebuild the stage that holds a damaged array."""
        self.before_replacing()
        for folder in stage_folders(self.folder):
            if damaged.startswith(storage.redact(folder)):
                storage.remove(folder / SCRATCH / "journal")
                storage.remove(folder)

    def _build(self, folder: UPath, build: Callable[[UPath], Facts]) -> Facts:
        """Build a stage, going on from the journal of an earlier try if there is one."""
        started, journal = time.perf_counter(), Journal(folder / SCRATCH / "journal", self.folder)
        resumed = bool(storage.file_sizes(journal.folder)) and not (folder / RECORD).exists()
        if not resumed:
            storage.remove(journal.folder)  # first, so that it never vouches for half a folder
            storage.remove(folder)
        with self.tasks.keeping(journal):
            facts = build(folder)
        self.before_replacing()
        # Other damage shows when a later stage reads the chunk.
        if (resumed or folder.parent.name == "model") and not all_complete(folder, _files(folder)):
            storage.remove(journal.folder)
            if resumed:
                return self._build(folder, build)
            raise DamagedError(storage.redact(folder))
        # Through JSON, so that facts look the same whether fresh or reused.
        record = {"facts": json.loads(json.dumps(facts)), "files": _inventory(folder)}
        record["seconds"] = round(time.perf_counter() - started, 2)
        storage.write_json(folder / RECORD, record)
        return record


def is_finished(folder: UPath) -> bool:
    """Tell whether a stage's folder is whole. The feature cache has no record, and only exists."""
    return bool(_record_of(folder)) if FOLDER_NAME.fullmatch(folder.name) else folder.exists()


def _record_of(folder: UPath) -> Facts:
    """Return a stage's record, which is empty unless all the stage's files are there."""
    record = storage.read_json(folder / RECORD)
    return record if isinstance(record, dict) and record.get("files") == _inventory(folder) else {}


def _files(folder: UPath) -> dict[str, int]:
    """List a stage's files, without what a file manager or a stray task may have left."""
    return {
        name: size
        for name, size in storage.file_sizes(folder).items()
        if name != RECORD
        and not name.startswith(SCRATCH)
        and not name.endswith(".partial")
        and not name.rpartition("/")[2].startswith(".")
    }


def _inventory(folder: UPath) -> dict[str, int]:
    """Summarise a stage's files, in a way that changes when a chunk is deleted or cut short."""
    sizes = _files(folder).values()
    return {"count": len(sizes), "bytes": sum(sizes)}
