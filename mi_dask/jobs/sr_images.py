"""Which images `sr` learns from and which it scores. None is ever both."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.io.listing import ImageSet, built_in_photographs, folders_of, list_images
from mi_dask.runtime.identity import fingerprint
from mi_dask.runtime.run import Run
from mi_dask.settings.sr import SrSettings
from mi_dask.stages.lumas import Plane, read_lumas
from mi_dask.superres.quality import smallest_side

_HELD_OUT_SHARE, _MOST_HELD_OUT = 5, 20


@dataclass(frozen=True)
class SrImages:
    train: ImageSet
    tests: dict[str, ImageSet]

    @classmethod
    def named_in(cls, settings: SrSettings) -> Self:
        given = [list_images(spec) for spec in settings.train] or [built_in_photographs()]
        files = tuple(file for images in given for file in images.files)
        tests: dict[str, ImageSet] = {}
        uses: Counter[str] = Counter()
        for images in dict.fromkeys(list_images(spec) for spec in settings.test):
            uses[images.name] += 1
            tests[images.name + (f" ({uses[images.name]})" if uses[images.name] > 1 else "")] = (
                images
            )
        return cls(ImageSet(", ".join(images.name for images in given), files), tests)

    @property
    def folders(self) -> list[UPath]:
        return folders_of(
            [file for one in (self.train, *self.tests.values()) for file in one.files]
        )

    def read(self, run: Run, settings: SrSettings) -> tuple[list[Plane], dict[str, list[Plane]]]:
        """The training planes, and the test planes of each data set."""
        tests = {}
        for number, (name, images) in enumerate(self.tests.items(), start=1):
            stage = "test-images" + (f"-{number}" if len(self.tests) > 1 else "")
            tests[name] = _scorable(run, name, read_lumas(run, stage, images), settings.scale)
        if tests and not settings.learned:
            return [], tests

        planes = read_lumas(run, "images", self.train)
        tests = tests or {"held-out": _hold_out(run, planes, settings.scale)}
        scored = {plane.digest for test in tests.values() for plane in test}
        training = [plane for plane in planes if plane.digest not in scored]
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
    digests = sorted({p.digest for p in planes}, key=lambda digest: fingerprint([run.seed, digest]))
    chosen = set(digests[: min(-(-len(digests) // _HELD_OUT_SHARE), _MOST_HELD_OUT)])
    return list({plane.identity: plane for plane in planes if plane.digest in chosen}.values())
