"""The identity of this package's code, so that other code never reuses what it computed."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def source_digest() -> str:
    """Return a digest of every module of the package."""
    root, digest = Path(__file__).parent, hashlib.sha256()
    for path in sorted(root.rglob("*.py")):
        digest.update(path.relative_to(root).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()[:16]
