"""The user's own ONNX file, as a model that enlarges."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.networks.session import open_session
from mi_dask.runtime.identity import content_digest
from mi_dask.store.storage import read_bytes, redact
from mi_dask.superres.methods.network.applying import (
    ColourNetwork,
    GreyNetwork,
    channels_of,
    measure,
)

_MOST_BYTES = 2**31 - 1  # of any ONNX file


@dataclass(frozen=True)
class OnnxFile:
    """This holds what trying a file's network showed, so that workers need not try it again."""

    digest: str
    reach: int

    @classmethod
    def examine(cls, path: UPath) -> tuple[Self, int]:
        """Return the file's record and its scale, or refuse it with the reason."""
        if not path.is_file():
            raise InputError(f"{redact(path)} does not exist. Give an ONNX file, or a run.")
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{redact(path)} is over 2 GB, which no ONNX file is.")
        digest = content_digest(content := read_bytes(path))
        try:
            scale, reach = measure(open_session(content, digest))
        except Exception as error:  # onnxruntime's errors have no common class
            reason = str(error).strip().splitlines()[0].rpartition(" : ")[2].rstrip(".")
            raise InputError(f"{redact(path)} cannot enlarge images: {reason}.") from error
        return cls(digest, reach), scale

    def load(self, path: UPath, scale: int) -> GreyNetwork:
        session = _session_of(path, self.digest)
        kind = ColourNetwork if channels_of(session) == 3 else GreyNetwork
        return kind(session, scale, self.reach)


@lru_cache(maxsize=1)
def _session_of(path: UPath, digest: str) -> Any:
    if content_digest(content := read_bytes(path)) != digest:
        raise InputError(f"{redact(path)} changed during the run. Run the command again.")
    return open_session(content, digest)
