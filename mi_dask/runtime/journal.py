"""The results of an unfinished stage's tasks, so that resuming repeats none that had ended."""

import io
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from upath import UPath

from mi_dask.runtime.identity import describe
from mi_dask.store import storage


@dataclass
class Journal:
    """A journal keeps the entries of a stage's rounds of tasks.

    A round is known by its function and its items, and by the rounds that prepared the store.
    """

    folder: UPath
    run: UPath  # paths count from here, so that a run that was moved still resumes
    rounds: int = 0
    key: str = ""

    def next_round(self, function: Callable[..., Any], items: Sequence[Any]) -> list[UPath]:
        """Return each task's entry."""
        self.key = describe((self.key, function, list(items)), self.run)
        self.rounds += 1
        if self._earlier.get(self.rounds, self.key) != self.key:
            # These tasks will write over what the old ones vouch for.
            for name in storage.file_sizes(self.folder):
                if _round_of(name) >= self.rounds:
                    storage.remove(self.folder / name)
            self._earlier.clear()
        return [self.folder / f"{self.rounds}-{self.key}-{number}" for number in range(len(items))]

    @cached_property
    def _earlier(self) -> dict[int, str]:
        """Return the key of each round that an earlier try began."""
        names = filter(_round_of, storage.file_sizes(self.folder))
        return {_round_of(name): name.split("-")[1] for name in names}


def _round_of(name: str) -> int:
    return 0 if name.startswith(".") else int(name.partition("-")[0])


def journalled(call: Callable[[], Any], entry: UPath) -> Any:
    """Keep a task's arrays or plain JSON. Other results need a pickle, and are cheap to redo.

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
        storage.write_atomically(entry, buffer.getvalue())
    elif result is None or isinstance(result, float | dict):
        storage.write_atomically(entry, content := json.dumps([result]).encode())
        return json.loads(content)[0]  # as a later try will see it, and pass it to its next rounds
    return result
