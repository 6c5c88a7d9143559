"""Names and random numbers that depend on content alone."""

import hashlib
import json
import zlib

import numpy as np

from mi_dask.numeric import Array


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_of(values: Array) -> str:
    content = np.ascontiguousarray(values)
    return fingerprint([content.dtype.str, content.shape, hashlib.sha256(content.data).hexdigest()])


def content_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def random_stream(seed: int, purpose: str, *numbers: int) -> np.random.Generator:
    """Random numbers that depend on what they are for, and not on which worker draws them."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *numbers])
