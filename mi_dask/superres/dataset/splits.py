"""Which images `sr` learns from and which it scores. None is ever both."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import zip_longest
from operator import attrgetter
from typing import NamedTuple, Self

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
from mi_dask.runtime.pipeline import RUN, Estimate, Step, given
from mi_dask.runtime.run import Run
from mi_dask.settings.sr import Range, SrSettings
from mi_dask.superres.dataset.lumas import Plane, read_lumas
from mi_dask.superres.dataset.matching import match_lr_hr
from mi_dask.superres.dataset.pairs import join_pairs
from mi_dask.superres.methods.quality import smallest_side

_ONE_HELD_OUT_IN, _MOST_HELD_OUT = 5, 20
_MOST_TRAINING_PIXELS = 2_000_000_000  # 8 GB as luma, and over 1e10 patches


class Split(NamedTuple):
    training: list[Plane]
    tests: dict[str, list[Plane]]  # by the name of their data set


@dataclass(frozen=True)
class SrImages:
    """This lists the image files that the settings name."""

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
        train_small = None
        if settings.train_small:
            train_small = match_lr_hr(train, list_together(settings.train_small))
        return cls(train, tests, train_small, tests_small)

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

    def split_step(self, settings: SrSettings) -> Step[Split]:
        """Return the steps that decode the images, and part the training planes from the tests."""

        def decoded(
            name: str, large: ImageSet, small: ImageSet | None, most: float
        ) -> Step[list[Plane]]:
            data_range, stages = settings.data_range, [Estimate(f"small-{name}")]
            planes = Step(
                read_lumas, RUN, name, given(large), most, data_range, stages=[Estimate(name)]
            )
            if small is None:
                return planes
            arguments = stages[0].name, planes, given(small), settings.scale, data_range
            return Step(_paired, RUN, *arguments, stages=stages)

        tests = [
            decoded("test-images", images, self.tests_small.get(name), math.inf)
            for name, images in self.tests.items()
        ]
        planes = None
        if settings.learned or not tests:
            planes = decoded("images", self.train, self.train_small, _MOST_TRAINING_PIXELS)
        names = given(list(self.tests))
        return Step(_split, RUN, planes, tests, names, settings.scale, bool(settings.learned))


def _split(
    run: Run,
    planes: list[Plane] | None,
    sets: list[list[Plane]],
    names: list[str],
    scale: int,
    learns: bool,
) -> Split:
    tests = {name: _scorable(run, name, own, scale) for name, own in zip(names, sets, strict=True)}
    if planes is None:
        return Split([], tests)
    tests = tests or {"held-out": _hold_out(run, planes, scale)}
    scored = {(plane.digest, plane.page) for test in tests.values() for plane in test}
    training = [plane for plane in planes if (plane.digest, plane.page) not in scored]
    if not training and learns:
        raise InputError(
            "every training image is also a test image. Give --test other images, "
            "or leave it out and give --train at least two."
        )
    if names and (both := len(planes) - len(training)):
        run.note(f"left {both} test images out of training.")
    return Split(training, tests)


def _paired(
    run: Run, stage: str, planes: list[Plane], small: ImageSet, scale: int, data_range: Range
) -> list[Plane]:
    names = {plane.file for plane in planes}
    needed = replace(small, files=tuple(file for file in small.files if file.name in names))
    smalls = read_lumas(run, stage, needed, given=data_range)
    found = {(plane.file, plane.page): plane for plane in smalls}
    pages, small_pages = Counter(plane.file for plane in planes), Counter(file for file, _ in found)
    if odd := next((file for file, count in small_pages.items() if count != pages[file]), None):
        raise InputError(f"{odd} has {pages[odd]} pages, and its small one {small_pages[odd]}.")
    pairs = [(one, found[one.file, one.page]) for one in planes if one.file in small_pages]
    return join_pairs(run, pairs, scale)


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
    chosen = set(units[: min(-(-len(units) // _ONE_HELD_OUT_IN), _MOST_HELD_OUT)])
    return list({plane.identity: plane for plane in planes if unit(plane) in chosen}.values())
