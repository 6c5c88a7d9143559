"""The settings of `sr`."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from mi_dask.settings.common import MetricSettings
from mi_dask.settings.fields import (
    METHOD_LIST,
    Count,
    Images,
    Shown,
    one_of,
    range_within,
    some_of,
)
from mi_dask.settings.runs import ModelSettings

NetworkSize = Literal["medium", "small", "large"]
Range = tuple[float, float] | None

SCALES, DEFAULT_SCALE = (2, 3, 4), 2
DEGRADATIONS = ("blur", "noise", "jpeg", "binning", "photons")  # the options that make one
QUALITIES = {"fast": "anchored", "good": "cascade", "best": "ensemble"}  # and their methods


class SrMethod(NamedTuple):
    """This says what a method of `sr` is trained and stored with."""

    searches: bool = False  # an index of training patches
    metric: bool = False  # a learned metric for that search
    regressors: bool = False  # JOR's regressors, which the nearest patches elect
    layers: int = 0  # the first so many layers of the cascade
    ensemble: bool = False  # whether it averages over flips and rotations
    network: bool = False  # a convolutional network

    @property
    def is_learned(self) -> bool:
        return self.searches or self.layers > 0 or self.network


# From the worst to the best.
METHODS = {
    "bicubic": SrMethod(),
    "neighbors": SrMethod(searches=True),
    "neighbors-mi": SrMethod(searches=True, metric=True),
    "jor": SrMethod(searches=True, regressors=True),
    "jor-mi": SrMethod(searches=True, metric=True, regressors=True),
    "anchored": SrMethod(layers=1),
    "cascade": SrMethod(layers=5),
    "ensemble": SrMethod(layers=5, ensemble=True),
    "network": SrMethod(network=True),
}


class SrSettings(MetricSettings, ModelSettings):
    """Learn to enlarge images, and score each method on test images.

    Example: mi-dask sr --train T91 --test Set5 --test Set14 --patches 5e6
    """

    command = "sr"

    train: Images = ()
    """Sharp images to learn from. By default, the photographs inside scikit-image."""

    test: Images = ()
    """Images to score; repeat it for each set. By default, some held out of training."""

    scale: Annotated[int, Field(ge=1, le=4), Shown("1|2|3|4")] = 3
    """How many times to enlarge. At 1, a network only removes noise, blur or JPEG blocks."""

    patches: Annotated[Count, Field(ge=100, le=10**11)] = 500_000
    """Training patches, such as 5e6 or 5M. For a network, the small pixels that it is shown; give
    it 4e7 or more."""

    method: Annotated[tuple[str, ...], some_of("method", METHODS), METHOD_LIST] = (
        "bicubic",
        "jor",
        "jor-mi",
    )
    """Any of bicubic, neighbors, neighbors-mi, jor, jor-mi, anchored, cascade, ensemble and
    network. For `mi-dask upscale`, take network, which needs the deep extra, or cascade."""

    network: Annotated[NetworkSize, one_of("size", NetworkSize)] = "medium"
    """The size of the network. A larger one is sharper after long training, and slower to apply."""

    blur: Annotated[Range, range_within(0, 4), Shown("SIGMA")] = None
    """Learn to undo a Gaussian blur of this sigma, in low-resolution pixels; or a range, such as
    0.2-0.8."""

    noise: Annotated[Range, range_within(0, 100), Shown("SIGMA")] = None
    """Learn to remove Gaussian noise of this standard deviation, where the data range counts as
    255; or a range."""

    jpeg: Annotated[Range, range_within(1, 100), Shown("QUALITY")] = None
    """Learn to enlarge JPEG files of this quality; or a range, such as 60-90."""

    binning: bool = False
    """Make each low-resolution pixel the mean of those that it covers, as a camera's binning does.
    By default, images are downscaled by a bicubic filter."""

    photons: Annotated[Range, range_within(1, 10**6), Shown("COUNT")] = None
    """Learn to remove the shot noise of so many photons in a white low-resolution pixel; or a
    range."""

    train_small: Images = ()
    """Recorded low-resolution versions of the training images, aligned and named alike."""

    test_small: Images = ()
    """Recorded low-resolution versions of each --test, in the same order."""

    @model_validator(mode="after")
    def _pairs_fit(self) -> Self:
        if self.train_small and not self.train:
            raise ValueError("--train-small needs --train, with the large images.")
        if (self.train_small or self.test_small) and len(self.test_small) != len(self.test):
            raise ValueError("with recorded pairs, give one --test-small for each --test.")
        if self.train_small and (given := [name for name in DEGRADATIONS if getattr(self, name)]):
            raise ValueError(f"recorded pairs are used as they are. Drop --{given[0]}.")
        return self

    @model_validator(mode="after")
    def _methods_fit(self) -> Self:
        if self.scale == 1 and self.learned != ["network"]:
            raise ValueError("--scale 1 needs --method network, alone or with bicubic.")
        faults = self.blur, self.noise, self.jpeg, self.photons, self.train_small
        if self.scale == 1 and not any(faults):
            raise ValueError(
                "--scale 1 needs something to remove: --noise, --photons, --blur, --jpeg, or "
                "recorded pairs."
            )
        if self.patches >= 2**31 and self.learned != ["network"]:
            raise ValueError(f"--patches: only a network takes more than {2**31 - 1:,}.")
        if self.network != "medium" and "network" not in self.method:
            raise ValueError("--network needs --method network.")
        return self

    @property
    def learned(self) -> list[str]:
        """The methods that need training."""
        return [method for method in self.method if METHODS[method].is_learned]
