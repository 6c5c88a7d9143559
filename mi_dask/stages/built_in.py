"""The model of photographs, which is trained on first use and kept in the user's cache."""

import os
from contextlib import suppress

from filelock import FileLock
from platformdirs import user_cache_dir
from upath import UPath

from mi_dask.errors import DamagedError, InputError
from mi_dask.io import storage
from mi_dask.io.listing import built_in_photographs
from mi_dask.io.sr_models import StoredModel, open_model
from mi_dask.runtime.progress import Progress
from mi_dask.runtime.run import Run
from mi_dask.runtime.status import Status, monitoring
from mi_dask.runtime.tasks import Tasks

_EDITION = 1  # raise it when training improves
_PATCHES = 3_000_000


def built_in_model(scale: int, method: str | None, threads: int, progress: Progress) -> StoredModel:
    cache = os.environ.get("MI_DASK_CACHE") or user_cache_dir("mi-dask")
    folder = storage.locate(cache) / f"photographs-{_EDITION}-x{scale}"

    def stored() -> StoredModel | None:
        with suppress(InputError, DamagedError):
            (model := open_model(str(folder), method)).load()
            return model
        return None

    if model := stored():
        return model
    with storage.explaining(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):  # whoever comes second waits, and finds it done
            if not stored():
                progress.say(f"training the built-in x{scale} model, once, into {folder}")
                _train(folder, scale, threads, progress)
    return open_model(str(folder), method)


def _train(folder: UPath, scale: int, threads: int, progress: Progress) -> None:
    # These are slow to import, and needed once.
    from mi_dask.stages.layers import ADDING_UP, layer_count, methods_of, train_layers
    from mi_dask.stages.lessons import Course
    from mi_dask.stages.lumas import read_lumas
    from mi_dask.superres.degradation import Degradation

    count = layer_count(["cascade"])
    with monitoring(
        folder, Status("sr", "built-in"), _AsOneStep(progress, ADDING_UP, count)
    ) as monitor:
        run = Run(folder, Tasks(None, monitor, threads=threads), 0, monitor)
        try:
            planes = read_lumas(run, "images", built_in_photographs())
            course = Course.of(planes, Degradation(scale), _PATCHES, run.seed)
            methods = methods_of(train_layers(run, course, count))
        finally:
            storage.remove(folder / "stages")
        names = {method: [one.identity for one in layers] for method, layers in methods.items()}
        run.publish_model("sr", {"scale": scale, "methods": names})
        run.drop_superseded()


class _AsOneStep(Progress):
    """One bar for the whole training, which moves with its `count` steps of one `label`."""

    def __init__(self, inner: Progress, label: str, count: int) -> None:
        self._inner, self._label, self._share = inner, label, 0.0
        inner.start("training", count)

    def start(self, label: str, total: int) -> None:
        self._share = 1 / total if label.endswith(self._label) else 0

    def advance(self, share: float) -> None:
        if self._share:
            self._inner.advance(share * self._share)
