"""Which images `sr` learns from and which it scores. None is ever both."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import zip_longest
from operator import attrgetter
from typing import Self

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.inputs.listing import (
    ImageFile,
    ImageSet,
    built_in_photographs,
    folders_of,
    list_images,
    list_together,
)
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.run import Run
from mi_dask.settings.sr import SrSettings
from mi_dask.superres.dataset.lumas import Plane, read_lumas
from mi_dask.superres.dataset.matching import match_lr_hr
from mi_dask.superres.dataset.pairs import join_pairs
from mi_dask.superres.methods.quality import smallest_side

_HELD_OUT_SHARE, _MOST_HELD_OUT = 5, 20
_MOST_TRAINING_PIXELS = 2_000_000_000  # 8 GB as luma, and over 1e10 patches


@dataclass(frozen=True)
class SrImages:
    train: ImageSet
    tests: dict[str, ImageSet]
    train_small: ImageSet | None  # in the order of their large images, under the same names
    tests_small: dict[str, ImageSet]

    @classmethod
    def named_in(cls, settings: SrSettings) -> Self:
        train = list_together(settings.train) if settings.train else built_in_photographs()
        tests: dict[str, ImageSet] = {}
        uses: Counter[str] = Counter()
        tests_small = {}
        listed = zip_longest(map(list_images, settings.test), map(list_images, settings.test_small))
        for images, small in dict.fromkeys(listed):
            uses[images.name] += 1
            name = images.name + (f" ({uses[images.name]})" if uses[images.name] > 1 else "")
            tests[name] = images
            if small:
                tests_small[name] = match_lr_hr(images, small)
        small = (
            match_lr_hr(train, list_together(settings.train_small))
            if settings.train_small
            else None
        )
        return cls(train, tests, small, tests_small)

    @property
    def folders(self) -> list[UPath]:
        sets = self.train, self.train_small, *self.tests.values(), *self.tests_small.values()
        return folders_of([file for one in sets if one for file in one.files])

    @property
    def for_training(self) -> list[ImageFile]:
        """Return the training files, large and small, that are not also named as tests."""
        tests = *self.tests.values(), *self.tests_small.values()
        scored = {str(file) for one in tests for file in one.files}
        files = (file for one in (self.train, self.train_small) if one for file in one.files)
        return [file for file in files if str(file) not in scored]

    def read(self, run: Run, settings: SrSettings) -> tuple[list[Plane], dict[str, list[Plane]]]:
        """The training planes, and the test planes of each data set."""
        tests = {}
        for name, images in self.tests.items():
            planes = read_lumas(run, "test-images", images, given=settings.data_range)
            planes = _paired(run, "small-test-images", planes, self.tests_small.get(name), settings)
            tests[name] = _scorable(run, name, planes, settings.scale)
        if tests and not settings.learned:
            return [], tests

        planes = read_lumas(
            run, "images", self.train, _MOST_TRAINING_PIXELS, given=settings.data_range
        )
        planes = _paired(run, "small-images", planes, self.train_small, settings)
        tests = tests or {"held-out": _hold_out(run, planes, settings.scale)}
        scored = {(plane.digest, plane.page) for test in tests.values() for plane in test}
        training = [plane for plane in planes if (plane.digest, plane.page) not in scored]
        if not training and settings.learned:
            raise InputError(
                "every training image is also a test image. Give --test other images, "
                "or leave it out and give --train at least two."
            )
        if self.tests and (both := len(planes) - len(training)):
            run.note(f"left {both} test images out of training.")
        return training, tests


def _paired(
    run: Run, stage: str, planes: list[Plane], small: ImageSet | None, settings: SrSettings
) -> list[Plane]:
    if small is None:
        return planes
    names = {plane.file for plane in planes}
    needed = replace(small, files=tuple(file for file in small.files if file.name in names))
    smalls = read_lumas(run, stage, needed, given=settings.data_range)
    found = {(plane.file, plane.page): plane for plane in smalls}
    pages, small_pages = Counter(plane.file for plane in planes), Counter(file for file, _ in found)
    if odd := next((file for file, count in small_pages.items() if count != pages[file]), None):
        raise InputError(f"{odd} has {pages[odd]} pages, and its small one {small_pages[odd]}.")
    pairs = [(one, found[one.file, one.page]) for one in planes if one.file in small_pages]
    return join_pairs(run, pairs, settings.scale)


def _scorable(run: Run, name: str, planes: list[Plane], scale: int) -> list[Plane]:
    side = smallest_side(scale)
    if small := [plane.name for plane in planes if min(plane.shape) < side]:
        message = f"too small to score at x{scale} (under {side} pixels a side): {', '.join(small)}"
        if len(small) == len(planes):
            raise InputError(f"all of {name} is {message}.")
        run.note(f"{message}.")
    return [plane for plane in planes if min(plane.shape) >= side]


def _hold_out(run: Run, planes: list[Plane], scale: int) -> list[Plane]:
    planes = _scorable(run, "the training set", planes, scale)
    # Pages of one file are alike, so they are parted only if there is no other file.
    unit = attrgetter("digest" if len({plane.digest for plane in planes}) > 1 else "identity")
    units = sorted(set(map(unit, planes)), key=lambda one: fingerprint([run.seed, one]))
    chosen = set(units[: min(-(-len(units) // _HELD_OUT_SHARE), _MOST_HELD_OUT)])
    return list({plane.identity: plane for plane in planes if unit(plane) in chosen}.values())
