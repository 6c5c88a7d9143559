"""Fingerprints and random streams that depend on content alone."""

import hashlib
import json
import pickle
import zlib
from collections.abc import Callable
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np
from pydantic import BaseModel
from upath import UPath

from mi_dask.numeric import Array


def fingerprint(value: object) -> str:
    """Return a short digest of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_of(values: Array) -> str:
    """Return a short digest of an array's type, shape and values."""
    content = np.ascontiguousarray(values)
    return fingerprint([content.dtype.str, content.shape, hashlib.sha256(content.data).hexdigest()])


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def random_stream(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    """Return a generator that depends on its `purpose`, and not on which worker draws from it."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *numbers])


def describe(value: object, run: UPath | None = None) -> str:
    """Return a digest of a call's function and arguments, which is the same in any process.

    Paths inside the `run` count from there, so that a run that was moved still resumes.
    """
    digest = hashlib.sha256()
    _Describer(digest.update, run.path if run else "").dump(value)
    return digest.hexdigest()[:16]


class _Describer(pickle.Pickler):
    """Pickle objects into bytes that are hashed and never loaded."""

    def __init__(self, write: Callable[[bytes], None], run: str) -> None:
        super().__init__(SimpleNamespace(write=write))
        self._run = run
        self.fast = True  # or it would note which equal objects are one and the same

    def reducer_override(self, value: Any) -> Any:
        parts: list[Any]
        if isinstance(value, UPath):
            parts = [value.path.removeprefix(self._run)]
        elif isinstance(value, np.ndarray):
            parts = [digest_of(value)]
        elif isinstance(value, BaseModel):
            parts = [value.model_dump()]
        elif hasattr(value, "__qualname__") and value is not list and type(value) is not MethodType:
            # The stage's fingerprint covers the code behind the name.
            cells = getattr(value, "__closure__", None) or ()
            line = getattr(getattr(value, "__code__", None), "co_firstlineno", 0)
            parts = [getattr(value, name, None) for name in ("__module__", "__qualname__")]
            parts += [line, [c.cell_contents for c in cells], getattr(value, "__defaults__", None)]
        else:
            return NotImplemented
        return list, (parts,)
