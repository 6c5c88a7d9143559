"""The model of photographs, which is trained on first use and kept in the user's cache."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from upath import UPath

from mi_dask.caches import can_write, fallback_cache, home_cache
from mi_dask.errors import InputError, RunError
from mi_dask.inputs.listing import built_in_photographs
from mi_dask.runtime.folder import stage_folders
from mi_dask.runtime.pipeline import RUN, Step
from mi_dask.runtime.progress import Progress
from mi_dask.runtime.run import Run, Stage
from mi_dask.runtime.status import Status, monitoring
from mi_dask.runtime.tasks import Tasks
from mi_dask.source import code_digest
from mi_dask.store import storage
from mi_dask.store.holds import remove_unless_held
from mi_dask.superres.model import StoredModel, open_model

_PATCHES = 3_000_000
_OTHERS_KEPT = 1  # models of other code, so that two installs can share a cache


def find_built_in(scale: int, method: str | None) -> tuple[UPath, StoredModel | None]:
    """Return the folder that has the model or would get it, and the model if it is trained."""
    name = f"photographs-{code_digest(__name__)}-x{scale}"
    for cache in _caches():
        model = _stored(folder := cache / name, method)
        if model or not storage.is_local(cache) or can_write(Path(cache.path)):
            break
    return folder, model


def built_in_model(scale: int, method: str | None, threads: int, progress: Progress) -> StoredModel:
    folder, model = find_built_in(scale, method)
    if model:
        return model
    with storage.explaining_store_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):  # whoever comes second waits, and finds it done
            if not _stored(folder, method):
                progress.say(f"training the built-in x{scale} model, once, into {folder}")
                _train(folder, scale, threads, progress)
                _drop_others(folder, scale)
    return open_model(str(folder), method)


def _caches() -> Iterator[UPath]:
    """Yield where to look, in order. A cache that cannot be written may still hold the model."""
    if chosen := os.environ.get("MI_DASK_CACHE"):
        yield storage.locate(chosen)
    if home := home_cache():
        yield UPath(home)
    yield UPath(fallback_cache())


def _stored(folder: UPath, method: str | None) -> StoredModel | None:
    with suppress(InputError, RunError, PermissionError):
        (model := open_model(str(folder), method)).load()
        return model
    return None


def _drop_others(own: UPath, scale: int) -> None:
    """Delete the oldest models that other code trained, unless somebody uses them."""
    others = [path for path in own.parent.glob(f"photographs-*-x{scale}") if path != own]
    with suppress(OSError):  # a shared cache holds other users' too
        for folder in sorted(others, key=lambda path: -path.stat().st_mtime)[_OTHERS_KEPT:]:
            with suppress(OSError), FileLock(f"{folder}.lock", timeout=0):
                for layer in stage_folders(folder):
                    remove_unless_held(layer)
                if not stage_folders(folder):
                    storage.remove(folder)


def _train(folder: UPath, scale: int, threads: int, progress: Progress) -> None:
    # These are slow to import, and needed once.
    from mi_dask.superres.cascade.layers import ADDING_UP, layer_count, layer_steps, served_by
    from mi_dask.superres.dataset.lumas import read_lumas
    from mi_dask.superres.methods.degradation import Degradation

    count = layer_count(["cascade"])
    with monitoring(
        folder, Status("sr", "built-in"), _AsOneStep(progress, ADDING_UP, count)
    ) as monitor:
        run = Run(folder, Tasks(None, monitor, threads=threads), 0, monitor)
        try:
            planes = Step(read_lumas, RUN, "images", built_in_photographs())
            layers = layer_steps(planes, Degradation(scale), _PATCHES, count, run.seed)
            Step(_publish, RUN, scale, served_by(layers)).execute(run)
        finally:
            storage.remove(folder / "stages")
        run.drop_superseded()


def _publish(run: Run, scale: int, methods: dict[str, list[Stage]]) -> None:
    names = {
        method: [one.identity for one in layers] for method, layers in methods.items() if layers
    }
    run.publish_model(
        "sr", {"scale": scale, "methods": names, "ranges": dict.fromkeys(names, "tight")}
    )


class _AsOneStep(Progress):
    """Show one bar for the whole training, which moves with its `count` steps of one `label`."""

    def __init__(self, inner: Progress, label: str, count: int) -> None:
        self._inner, self._label, self._share = inner, label, 0.0
        inner.start("training", count)

    def start(self, label: str, total: int) -> None:
        self._share = 1 / total if label.endswith(self._label) else 0

    def advance(self, share: float) -> None:
        if self._share:
            self._inner.advance(share * self._share)
