"""The results of an unfinished stage's tasks, so that resuming repeats none that had ended."""

import hashlib
import io
import json
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np
from upath import UPath

from mi_dask.runtime.identity import digest_of
from mi_dask.store import storage


@dataclass
class Journal:
    """A step is known by its function and its items, and by the steps that prepared the store."""

    folder: UPath
    run: UPath  # paths count from here, so that a run that was moved still resumes
    steps: int = 0
    key: str = ""

    def next_step(self, function: Callable[..., Any], items: Sequence[Any]) -> list[UPath]:
        """Return each task's entry."""
        digest = hashlib.sha256()
        _Describer(digest.update, self.run).dump((self.key, function, list(items)))
        self.steps, self.key = self.steps + 1, digest.hexdigest()[:16]
        if self._earlier.get(self.steps, self.key) != self.key:
            # These tasks will write over what the old ones vouch for.
            for name in storage.file_sizes(self.folder):
                if _step_of(name) >= self.steps:
                    storage.remove(self.folder / name)
            self._earlier.clear()
        return [self.folder / f"{self.steps}-{self.key}-{number}" for number in range(len(items))]

    @cached_property
    def _earlier(self) -> dict[int, str]:
        """Return the key of each step that an earlier try began."""
        names = filter(_step_of, storage.file_sizes(self.folder))
        return {_step_of(name): name.split("-")[1] for name in names}


def _step_of(name: str) -> int:
    return 0 if name.startswith(".") else int(name.partition("-")[0])


class _Describer(pickle.Pickler):
    """Writes the same bytes for equal tasks in any process. Nothing ever loads them."""

    def __init__(self, write: Callable[[bytes], None], run: UPath) -> None:
        super().__init__(SimpleNamespace(write=write))
        self._run = run.path
        self.fast = True  # or it would note which equal objects are one and the same

    def reducer_override(self, value: Any) -> Any:
        parts: list[Any]
        if isinstance(value, UPath):
            parts = [value.path.removeprefix(self._run)]
        elif isinstance(value, np.ndarray):
            parts = [digest_of(value)]
        elif hasattr(value, "__qualname__") and value is not list and type(value) is not MethodType:
            # The stage's fingerprint covers the code behind the name.
            cells = getattr(value, "__closure__", None) or ()
            line = getattr(getattr(value, "__code__", None), "co_firstlineno", 0)
            parts = [getattr(value, name, None) for name in ("__module__", "__qualname__")]
            parts += [line, [c.cell_contents for c in cells], getattr(value, "__defaults__", None)]
        else:
            return NotImplemented
        return list, (parts,)


def journalled(call: Callable[[], Any], entry: UPath) -> Any:
    """Arrays and plain JSON are kept. Other results would need a pickle, and are cheap to redo.

    This also spares the work of a worker that has left, whose results Dask asks for again.
    """
    with suppress(FileNotFoundError, ValueError, EOFError):
        content = storage.read_bytes(entry)
        is_array = content.startswith(np.lib.format.MAGIC_PREFIX)
        return np.load(io.BytesIO(content)) if is_array else json.loads(content)[0]
    result = call()
    if isinstance(result, np.ndarray):
        buffer = io.BytesIO()
        np.save(buffer, result, allow_pickle=False)
        storage.write_whole(entry, buffer.getvalue())
    elif result is None or isinstance(result, float | dict):
        storage.write_whole(entry, content := json.dumps([result]).encode())
        return json.loads(content)[0]  # as a later try will see it, and pass it to its next steps
    return result
