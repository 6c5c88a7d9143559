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
    """Return the usual cache folder, if this user can write there and strangers cannot."""
    with suppress(OSError, RuntimeError):
        if (folder := Path(user_cache_dir("mi-dask"))).is_absolute():  # as it is with a home
            nearest = next(path for path in (folder, *folder.parents) if path.exists())
            if can_write(folder) and _is_own(nearest.stat(), stat.S_IWOTH):
                return folder
    return None


@cache
def spare_cache() -> Path:
    """Return a private folder among the temporary files, for a user without a home."""
    if sys.platform != "win32":
        folder = Path(tempfile.gettempdir(), f"mi-dask-{os.geteuid()}")
        with suppress(OSError):
            folder.mkdir(0o700, exist_ok=True)
            # Anyone can make that name first, as a folder or as a link.
            found = folder.lstat()
            if stat.S_ISDIR(found.st_mode) and _is_own(found, stat.S_IRWXG | stat.S_IRWXO):
                return folder
    folder = Path(tempfile.mkdtemp(prefix="mi-dask-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def can_write(folder: Path) -> bool:
    """Return whether the folder takes new files, or can be made."""
    with suppress(OSError):
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
    return False


def house_libraries() -> None:
    """Without a home, name the spare folder to the libraries that would fail for want of one."""
    if home_cache():
        return
    if not (chosen := os.environ.get("NUMBA_CACHE_DIR")) or not can_write(Path(chosen)):
        os.environ["NUMBA_CACHE_DIR"] = str(spare_cache() / "numba")
    os.environ.setdefault("MPLCONFIGDIR", str(spare_cache() / "matplotlib"))
    with suppress(OSError, RuntimeError):
        # A home that cannot be written may well hold networks.
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
        if (found := usual.expanduser().stat()).st_uid == 0 or _is_own(found, stat.S_IWOTH):
            return
    os.environ.setdefault("HF_HOME", str(spare_cache() / "huggingface"))


def _is_own(found: os.stat_result, forbidden: int) -> bool:
    if sys.platform == "win32":
        return True
    return found.st_uid == os.geteuid() and not found.st_mode & forbidden
