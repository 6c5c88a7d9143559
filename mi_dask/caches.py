"""Where machine code and models are cached: always in a folder that no other user can change."""

import atexit
import os
import shutil
import stat
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_dir


def home_cache() -> Path | None:
    """Return the usual cache folder, unless there is no home or strangers can write there."""
    with suppress(OSError, RuntimeError):
        folder = Path(user_cache_dir("mi-dask"))
        found = (_nearest(one).stat() for one in (folder, folder.parent))  # numba's is beside it
        if folder.is_absolute() and all(_is_trusted(one, stat.S_IWOTH) for one in found):
            return folder
    return None


@cache
def fallback_cache() -> Path:
    """Return a private folder among the temporary files, for a user without a home."""
    if sys.platform != "win32":
        folder = Path(tempfile.gettempdir(), f"mi-dask-{os.geteuid()}")
        with suppress(OSError):
            folder.mkdir(0o700, exist_ok=True)
            # Anyone can make that name first, as a folder or as a link.
            found = folder.lstat()
            is_private = stat.S_ISDIR(found.st_mode) and _is_trusted(found, 0o077)
            if is_private and can_write(folder):
                return folder
    folder = Path(tempfile.mkdtemp(prefix="mi-dask-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def can_write(folder: Path) -> bool:
    """Return whether the folder takes new files, or can be made."""
    with suppress(OSError):
        return (nearest := _nearest(folder)).is_dir() and os.access(nearest, os.W_OK | os.X_OK)
    return False


def redirect_library_caches() -> None:
    """Point numba, matplotlib and Hugging Face at the spare folder if no home is writable."""
    if (home := home_cache()) and can_write(home):
        return
    if not (chosen := os.environ.get("NUMBA_CACHE_DIR")) or not can_write(Path(chosen)):
        os.environ["NUMBA_CACHE_DIR"] = str(fallback_cache() / "numba")
    os.environ.setdefault("MPLCONFIGDIR", str(fallback_cache() / "matplotlib"))
    if not (home and home.with_name("huggingface").is_dir()):  # which may hold the networks
        os.environ.setdefault("HF_HOME", str(fallback_cache() / "huggingface"))


def _nearest(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())


def _is_trusted(found: os.stat_result, forbidden: int) -> bool:
    if sys.platform == "win32":
        return True
    return found.st_uid in (0, os.geteuid()) and not found.st_mode & forbidden
