from typing import Annotated, Literal

from pydantic import Field

from mi_dask.settings.common import MetricSettings
from mi_dask.settings.fields import METHOD_LIST, Count, Images, Shown, some_of

Method = Literal["bicubic", "neighbors", "neighbors-mi", "jor", "jor-mi"]


class SrSettings(MetricSettings):
    """Learn to enlarge images, and score each method on test images.

    Example: mi-dask sr --train T91 --test Set5 --test Set14 --patches 5e6
    """

    command = "sr"

    train: Images = ()
    """Sharp images to learn from. By default, the photographs inside scikit-image."""

    test: Images = ()
    """Images to score; repeat it for each set. By default, some held out of training."""

    scale: Annotated[int, Field(ge=2, le=4), Shown("2|3|4")] = 3
    """How many times to enlarge."""

    patches: Annotated[Count, Field(ge=100, le=2**31 - 1)] = 500_000
    """Training patches, such as 5e6 or 5M."""

    method: Annotated[tuple[Method, ...], some_of("method", Method), METHOD_LIST] = (
        "bicubic",
        "jor",
        "jor-mi",
    )
    """Any of bicubic, neighbors, neighbors-mi, jor and jor-mi."""

    @property
    def learned(self) -> list[str]:
        """The methods that need training."""
        return [method for method in self.method if method != "bicubic"]
