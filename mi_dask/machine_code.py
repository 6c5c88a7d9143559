"""The on-disk cache of compiled loops.

Numba's own cache notices a change only to a function's own file, though a compiled loop holds the
code and the constants of the modules that it imports.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching, config

from mi_dask.caches import redirect_library_caches
from mi_dask.source import source_digest

redirect_library_caches()
config.reload_config()

_Impl: Any = caching.CompileResultCacheImpl
_Cache: Any = caching.FunctionCache


class _Files(_Impl):  # type: ignore[misc]
    """Name the cache's files so that they include the digest of the source.

    The digest is not in numba's index, because numba writes the index first, so another process
    could pair a new index with old code.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.digest = source_digest(function.__module__)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{self.digest}"


class MachineCode(_Cache):  # type: ignore[misc]
    """This numba cache is invalidated by a change to any module that the function imports."""

    _impl_class = _Files

    def save_overload(self, sig: Any, data: Any) -> None:
        """Save compiled code, and delete what other versions of its module's source left.

        A full disk only costs time.
        """
        module, python = self._impl.filename_base.partition(".")[0], sys.version_info
        with suppress(OSError):
            for path in Path(self.cache_path).glob(f"{module}.*.py3{python.minor}*.nb[ic]"):
                if self._impl.digest not in path.name:
                    path.unlink(missing_ok=True)
            super().save_overload(sig, data)
