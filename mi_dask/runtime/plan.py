"""What a dry run says of each stage, from a note that earlier runs left of their steps."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from upath import UPath

from mi_dask.runtime.folder import STEPS
from mi_dask.runtime.identity import describe, fingerprint
from mi_dask.runtime.pipeline import Estimate, Step
from mi_dask.runtime.run import Stage, is_finished
from mi_dask.source import code_digest
from mi_dask.store import storage

_WORKER_BYTES = 400_000_000  # Python and the libraries, before any data
_ZARR_METADATA = ("/zarr.json", "/.zarray", "/.zgroup")


@dataclass(frozen=True)
class Plan:
    """A plan says what a batch command would do.

    Attributes
    ----------
    folder : str
        The run's folder.
    stages : list of (Estimate, str)
        Each stage's `name`, its expected `disk`, `scratch` and `memory` in bytes, and its action:
        "compute", "reuse", "reuse if unchanged", or "write" for an output.
    """

    folder: str
    stages: list[tuple[Estimate, str]]

    @property
    def disk(self) -> float:
        """The most bytes that the run holds at any time."""
        held = peak = 0.0
        for stage, _ in self.stages:
            held += stage.disk
            peak = max(peak, held + stage.scratch)
        return peak

    @property
    def memory(self) -> float:
        """The most bytes that a worker with one thread needs."""
        return _WORKER_BYTES + max((stage.memory for stage, _ in self.stages), default=0)


class StepLog:
    """Record the stages that each finished step stored, and the versions that its input files had.

    Only dry runs rely on it. A run decides by each stage's fingerprint, which covers contents.
    """

    def __init__(self, folder: UPath, last: Step[Any], inputs: Sequence[UPath], seed: int) -> None:
        self._folder, self._steps, self._noted = folder, last.steps(), 0
        self._keys = {
            step: fingerprint([code_digest(), seed, step.key])
            for step in self._steps
            if not all(stage.is_output for stage in step.stages)
        }
        files = [_versions_in(path) for path in inputs if self._keys]
        self._inputs = describe((last.inputs(), files))
        self._entries: dict[str, Any] = storage.read_json(folder / STEPS) or {}

    def plan(self) -> Plan:
        stages = [(stage, self._action(step)) for step in self._steps for stage in step.stages]
        return Plan(storage.redact(self._folder), stages)

    def note(self, step: Step[Any], stages: Sequence[Stage]) -> None:
        """Record a finished step, given all the stages of the run so far."""
        own, self._noted = stages[self._noted :], len(stages)
        if step in self._keys:
            names = [f"{stage.folder.parent.name}/{stage.folder.name}" for stage in own]
            self._entries[self._keys[step]] = {"inputs": self._inputs, "stages": names}
            storage.write_json(self._folder / STEPS, self._entries)

    def _action(self, step: Step[Any]) -> str:
        if step not in self._keys:
            return "write"
        entry = self._entries.get(self._keys[step])
        if not entry or not all(is_finished(self._folder / name) for name in entry["stages"]):
            return "compute"
        return "reuse" if entry["inputs"] == self._inputs else "reuse if unchanged"


def _versions_in(path: UPath) -> list[object]:
    """Return the name, size and time of a file, of a folder's files, or of a Zarr store's."""
    if path.protocol in ("http", "https"):  # whose listings tell neither
        return [uuid.uuid4().hex]
    files = path.fs.find(path.path, maxdepth=1, detail=True)
    if any(name.endswith(_ZARR_METADATA) for name in files):
        files = path.fs.find(path.path, detail=True)
    return [[name, *map(found.get, ("size", "mtime", "ETag"))] for name, found in files.items()]
