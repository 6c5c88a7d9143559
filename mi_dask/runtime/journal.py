"""The results of an unfinished stage's tasks, so that resuming repeats none that had ended."""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from upath import UPath

from mi_dask.io import storage


@dataclass
class Journal:
    """Steps are known by their number: a stage repeats them in the same order."""

    folder: UPath
    steps: int = 0

    def next_step(self, tasks: int) -> list[UPath]:
        """Each task's entry."""
        self.steps += 1
        return [self.folder / f"{self.steps}-{number}-of-{tasks}" for number in range(tasks)]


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
        storage.write_whole(entry, json.dumps([result]).encode())
    return result
