"""What an `sr` model learned from, and what training again would drop of it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Self

from pydantic import BaseModel, ValidationError

from mi_dask.errors import UnreadableError
from mi_dask.inputs.listing import ImageFile
from mi_dask.runtime.folder import stage_folders
from mi_dask.runtime.identity import content_digest, fingerprint
from mi_dask.runtime.overwrite import UNRECORDED, ExistingModel, is_reported, some_of
from mi_dask.runtime.run import Facts, Run
from mi_dask.settings.sr import Range, SrSettings
from mi_dask.store.holds import RECORD
from mi_dask.store.storage import is_local, read_json, write_json
from mi_dask.superres.cascade.layers import layer_count, served_by
from mi_dask.superres.dataset.lumas import Plane
from mi_dask.superres.dataset.splits import SrImages

_FILE = "training.json"


class Training(BaseModel, defer_build=True):
    scale: int
    blur: Range
    noise: Range
    jpeg: Range
    binning: bool = False
    photons: Range = None
    data_range: Range = None
    recorded: bool  # whether the small images were the user's
    patches: int
    seed: int
    holds_out: bool
    files: int | None = None  # that were listed for training alone
    images: dict[str, str] | None = None  # the path of each file that it learned from, by digest

    @classmethod
    def of(cls, settings: SrSettings, images: SrImages, planes: Sequence[Plane] = ()) -> Self:
        large, small = (
            {file.name: str(file) for file in (one.files if one else ())}
            for one in (images.train, images.train_small)
        )
        paths = {plane.digest: large[plane.file] for plane in planes}
        paths |= {plane.small.digest: small[plane.file] for plane in planes if plane.small}
        ways = {"recorded": bool(settings.train_small), "holds_out": not settings.test}
        files = len(images.for_training)
        return cls.model_validate(settings.model_dump() | ways | {"files": files, "images": paths})

    def fingerprint(self, planes: Sequence[Plane]) -> str:
        """Return what tells these patches from others. It is the same in every release."""
        images = {
            "-".join(f"{one.digest}-{one.page}" for one in (plane, plane.small) if one)
            for plane in planes
        }
        degradation = self.scale, self.blur, self.noise, self.jpeg
        unit = [self.data_range] if self.data_range else []
        camera = [self.binning, self.photons] if self.binning or self.photons else []
        return fingerprint([sorted(images), degradation, self.patches, self.seed, *unit, *camera])

    def save(self, run: Run) -> str:
        """Write it into the model, and return the name of its folder."""
        name = f"training-{fingerprint(content := self.model_dump())}"
        run.before_replacing()
        write_json(run.folder / "model" / name / _FILE, content)
        return name


def before_work(model: ExistingModel, settings: SrSettings, images: SrImages) -> Iterator[str]:
    """Yield what would go, as far as that is known before any image is decoded."""
    if not _is_replaced(model, settings):
        return
    if "network" in settings.method and (size := model.manifest.get("network")) not in (
        None,
        settings.network,
    ):
        yield f"its {size} network"
    old, new = _recorded(model), Training.of(settings, images)
    yield from _lost_by_settings(model, old, new)
    if old is None:
        return
    # The workers will read remote files, which need not come here too.
    remote = {str(file) for file in images.for_training if file.path and not is_local(file.path)}
    trusted = {digest for digest, path in (old.images or {}).items() if path in remote}
    yield from _lost_images(old, trusted, images.for_training)
    drawn = (old.patches, old.seed, old.holds_out, old.files or new.files)
    if drawn != (new.patches, new.seed, new.holds_out, new.files):
        yield from _lost_methods(model, settings)


def before_training(
    model: ExistingModel,
    settings: SrSettings,
    images: SrImages,
    planes: tuple[Sequence[Plane], Sequence[Plane]],
    skipped: Collection[str],
) -> Iterator[str]:
    """Yield what would go, given the `planes` to train on and those to score."""
    (training, scored), patches = planes, model.manifest.get("patches")
    if not _is_replaced(model, settings):
        return
    if (new := Training.of(settings, images)).fingerprint(training) == patches:
        return
    yield from _lost_by_settings(model, old := _recorded(model), new)
    if old is None or (old.images is None and old.fingerprint(training) != patches):
        yield UNRECORDED
        return
    # A held-out image is still among those given, and so is one that is spare in a huge set.
    given = [*training, *(() if settings.test else scored)]
    seen = {one.digest for plane in given for one in (plane, plane.small) if one}
    readable = [file for file in images.for_training if str(file) not in skipped]
    tested = {plane.digest for plane in scored} - seen
    yield from _lost_images(old, seen, readable, tested)
    yield from _lost_methods(model, settings)


def _is_replaced(model: ExistingModel, settings: SrSettings) -> bool:
    return bool(settings.learned and model.manifest.get("patches"))


def _lost_by_settings(model: ExistingModel, old: Training | None, new: Training) -> Iterator[str]:
    if (scale := model.manifest.get("scale")) != new.scale:
        yield f"its x{scale} model"
    if old is None:
        return
    for name in ("blur", "noise", "jpeg", "photons"):
        if (had := getattr(old, name)) != getattr(new, name):
            given = "-".join(f"{end:g}" for end in dict.fromkeys(had or ()))
            yield f"a model with --{name} {given}" if had else f"a model without --{name}"
    if old.binning != new.binning:
        yield f"a model {'with' if old.binning else 'without'} --binning"
    if old.data_range not in (None, new.data_range):
        yield "a model with --data-range={:g}:{:g}".format(*old.data_range or ())
    if old.recorded != new.recorded:
        yield f"a model {'with' if old.recorded else 'without'} --train-small"
    if old.patches > new.patches:
        yield f"a model of {old.patches:,} patches, for one of {new.patches:,}"


def _lost_methods(model: ExistingModel, settings: SrSettings) -> Iterator[str]:
    kept = {*settings.method, *served_by(range(layer_count(settings.method)))}
    if lost := [method for method in model.manifest.get("methods", ()) if method not in kept]:
        yield f"the methods that --method leaves out, as the patches change: {', '.join(lost)}"


def _lost_images(
    old: Training, seen: set[str], files: Sequence[ImageFile], barred: Collection[str] = ()
) -> Iterator[str]:
    """Look for each image by its content, so that it may have moved."""
    learned = old.images or {}
    missing = {digest: path for digest, path in learned.items() if digest not in seen}
    paths = set(missing.values())
    for file in sorted(files, key=lambda file: str(file) not in paths):
        if not missing:
            break
        with suppress(UnreadableError):
            if (digest := content_digest(file.read_bytes())) not in barred:
                missing.pop(digest, None)
    if missing:
        lost = some_of(len(missing), len(learned), "training images", min(missing.values()))
        yield f"what its model learned from {lost}"


def _recorded(model: ExistingModel) -> Training | None:
    with suppress(ValidationError):
        if "training" in model.manifest:
            return Training.model_validate(read_json(model.folder("training") / _FILE))
        if report := model.report():
            return _reported(model, report)
    return None


def _reported(model: ExistingModel, report: Facts) -> Training:
    """Work it out for a run of release 0.1.0, from the report and the stages that decoded."""
    digests: dict[str, set[str]] = {"images": set(), "small-images": set(), "test-images": set()}
    for stage in stage_folders(model.run):
        if (name := stage.name.rpartition("-")[0]) in digests and is_reported(stage, report):
            # A later release notes a fifth fact of each page, and may match the time by chance.
            decoded = read_json(stage / RECORD)["facts"].items()
            digests[name] |= {digest for digest, pages in decoded if len(pages[0]) == 4}
    learned = (digests["images"] | digests["small-images"]) - digests["test-images"]
    settings = report["settings"]
    ways = {"recorded": bool(settings["train_small"]), "holds_out": not settings["test"]}
    images = dict.fromkeys(learned, "") if digests["images"] else None
    return Training.model_validate(settings | ways | {"images": images})
