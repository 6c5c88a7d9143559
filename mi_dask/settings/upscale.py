"""The settings of `upscale`."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from mi_dask.settings.fields import AsPath, Images, Shown, one_of
from mi_dask.settings.runs import ImageSettings

Quality = Literal["fast", "good", "best"]
Format = Literal["png", "tiff", "tif", "jpeg", "jpg", "webp", "bmp", "zarr"]

LARGEST_SCALE, LONGEST_SIDE = 64, 1_000_000

Side = Annotated[int | None, Field(ge=1, le=LONGEST_SIDE), Shown("N")]


class UpscaleSettings(ImageSettings):
    """Enlarge images, keeping their names, formats, depth and metadata.

    Example: mi-dask upscale photos --out large --scale 3
    """

    command = "upscale"
    arguments = ("images",)
    seed: ClassVar[int] = 0  # type: ignore[misc]  # no option: nothing here is random

    images: Annotated[Images, Field(min_length=1)]

    out: Annotated[str, AsPath, Shown("FOLDER", is_path=True)]
    """The folder or URL for the enlarged images. For one image it may be a file's name, whose
    suffix gives the format."""

    scale: Annotated[float | None, Field(ge=1, le=LARGEST_SCALE), Shown("X")] = None
    """How many times to enlarge, such as 1.5, 2 or 8. By default the model's scale, or 2."""

    width: Side = None
    """Enlarge each image to this width in pixels. One that is already as wide keeps its size."""

    height: Side = None
    """Enlarge each image to this height in pixels. One that is already as high keeps its size."""

    quality: Annotated[Quality | None, one_of("quality", Quality)] = None
    """Fast is one layer, good the cascade, and best its mean over 8 orientations. By default good,
    or the nearest that the model has."""

    model: Annotated[str | None, AsPath, Shown("RUN|FILE.onnx", is_path=True)] = None
    """A run of `mi-dask sr`, or a network in ONNX. By default a model of photographs, trained on
    first use."""

    format: Annotated[Format | None, one_of("format", Format)] = None
    """The format of the outputs, where zarr is OME-Zarr. By default, that of each input."""

    workers: Annotated[int | None, Field(ge=1, le=1024), Shown("N")] = None
    """Threads on this machine. By default one per core."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if sum(bool(way) for way in (self.scale, self.width, self.height)) > 1:
            raise ValueError("give only one of --scale, --width and --height.")
        return self
