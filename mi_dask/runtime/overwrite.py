"""Refusing a command that would drop a part of its run's model, unless the user allows that.

What a model learned from decides, and never a stage's fingerprint, which an upgrade changes. A job
asks before it starts, and again once it has the run to itself and knows which images it can read.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.runtime.run import Facts
from mi_dask.settings.runs import ModelSettings
from mi_dask.store.holds import RECORD
from mi_dask.store.manifest import FORMAT, folders_in
from mi_dask.store.models import stored_manifest
from mi_dask.store.storage import explaining_store_errors, read_json, redact

UNRECORDED = "a model that does not record all that it learned from"


@dataclass(frozen=True)
class ExistingModel:
    """This is the model that a command would replace."""

    run: UPath
    manifest: Facts

    @classmethod
    def of(cls, run: UPath, settings: ModelSettings) -> Self | None:
        with explaining_store_errors(run):
            manifest = {} if settings.overwrite else stored_manifest(run)
        if manifest.get("job") != settings.command:
            return None
        model = cls(run, manifest)
        if isinstance(version := manifest.get("format"), int) and version > FORMAT:
            model.refuse(["a model of a later release"])
        return model

    def refuse(self, losses: Iterable[str]) -> None:
        if found := [f"  {loss}" for loss in losses]:
            remedy = "Give another --out to keep that, or --overwrite to drop it."
            raise InputError("\n".join([f"{redact(self.run)} would lose:", *found, remedy]))

    def folder(self, key: str) -> UPath:
        return self.run / "model" / str(self.manifest.get(key))

    def report(self) -> Facts | None:
        """Return the report, if its command made this model. Format 1 says little by itself."""
        report = read_json(self.run / "report.json")
        folders = (self.run / "model" / name for name in folders_in(self.manifest))
        is_own = isinstance(report, dict) and any(is_reported(one, report) for one in folders)
        return report if is_own else None


def is_reported(stage: UPath, report: Facts) -> bool:
    """Return whether the report lists that very stage, which it knows by its size and time."""
    if not isinstance(record := read_json(stage / RECORD), dict):
        return False
    own = stage.name.rpartition("-")[0], record["seconds"], record["files"]["bytes"]
    return any((one["name"], one["seconds"], one["bytes"]) == own for one in report["stages"])


def some_of(lost: int, count: int, things: str, example: str) -> str:
    return f"{lost:,} of {count:,} {things}" + (f", such as {example}" if example else "")
