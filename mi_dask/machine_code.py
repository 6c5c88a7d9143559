"""The cache of compiled loops.

Numba's own notices a change only to a function's own file, though a loop holds the code and the
constants of the modules that it imports.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching, config

from mi_dask.caches import house_libraries
from mi_dask.source import source_digest

house_libraries()
config.reload_config()

_Impl: Any = caching.CompileResultCacheImpl
_Cache: Any = caching.FunctionCache


class _Files(_Impl):  # type: ignore[misc]
    """The digest is in the files' names, and not in numba's index.

    Numba writes the index first, so another process could pair a new one with old code.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.digest = source_digest(function.__module__)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}.{self.digest}"


class MachineCode(_Cache):  # type: ignore[misc]
    _impl_class = _Files

    def save_overload(self, sig: Any, data: Any) -> None:
        """Also delete what other source left for this module. A full disk only costs time."""
        module, python = self._impl.filename_base.partition(".")[0], sys.version_info
        with suppress(OSError):
            for path in Path(self.cache_path).glob(f"{module}.*.py3{python.minor}*.nb[ic]"):
                if self._impl.digest not in path.name:
                    path.unlink(missing_ok=True)
            super().save_overload(sig, data)
