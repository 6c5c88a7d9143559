"""Which images `sr` learns from and which it scores. None is ever both."""

from collections import Counter
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.io.listing import (
    ImageSet,
    built_in_photographs,
    folders_of,
    list_images,
    list_together,
)
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.run import Run
from mi_dask.settings.sr import SrSettings
from mi_dask.stages.lumas import Plane, read_lumas
from mi_dask.superres.quality import smallest_side

_HELD_OUT_SHARE, _MOST_HELD_OUT = 5, 20
_MOST_TRAINING_PIXELS = 2_000_000_000  # 8 GB as luma, and over 1e10 patches


@dataclass(frozen=True)
class SrImages:
    train: ImageSet
    tests: dict[str, ImageSet]

    @classmethod
    def named_in(cls, settings: SrSettings) -> Self:
        train = list_together(settings.train) if settings.train else built_in_photographs()
        tests: dict[str, ImageSet] = {}
        uses: Counter[str] = Counter()
        for images in dict.fromkeys(list_images(spec) for spec in settings.test):
            uses[images.name] += 1
            tests[images.name + (f" ({uses[images.name]})" if uses[images.name] > 1 else "")] = (
                images
            )
        return cls(train, tests)

    @property
    def folders(self) -> list[UPath]:
        return folders_of(
            [file for one in (self.train, *self.tests.values()) for file in one.files]
        )

    def read(self, run: Run, settings: SrSettings) -> tuple[list[Plane], dict[str, list[Plane]]]:
        """The training planes, and the test planes of each data set."""
        tests = {}
        for name, images in self.tests.items():
            tests[name] = _scorable(
                run, name, read_lumas(run, "test-images", images), settings.scale
            )
        if tests and not settings.learned:
            return [], tests

        planes = read_lumas(run, "images", self.train, _MOST_TRAINING_PIXELS)
        tests = tests or {"held-out": _hold_out(run, planes, settings.scale)}
        scored = {plane.identity for test in tests.values() for plane in test}
        training = [plane for plane in planes if plane.identity not in scored]
        if not training and settings.learned:
            raise InputError(
                "every training image is also a test image. Give --test other images, "
                "or leave it out and give --train at least two."
            )
        if self.tests and (both := len(planes) - len(training)):
            run.note(f"left {both} test images out of training.")
        return training, tests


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
