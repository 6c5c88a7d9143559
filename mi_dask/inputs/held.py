"""Images that the caller holds in memory, which are read by the same route as files."""

import io
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image, ImageOps

from mi_dask.errors import InputError
from mi_dask.inputs.listing import ImageFile

_GREY_MODES = ("L", "I", "I;16", "I;16B", "F")


@dataclass(frozen=True)
class HeldImage(ImageFile):
    """A held image is a lossless file that exists only as its bytes."""

    encoded: bytes = b""

    @classmethod
    def of(cls, name: str, image: Any) -> Self:
        """Encode a Pillow image, or (height, width[, 1 to 4 channels]) pixels."""
        import tifffile  # slow to import

        file = io.BytesIO()
        if isinstance(image, Image.Image):
            upright = ImageOps.exif_transpose(image)
            if upright.mode not in _GREY_MODES:
                upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
            upright.save(file, "tiff")
            return cls(name, None, encoded=file.getvalue())
        pixels = np.atleast_3d(array := np.asarray(image))
        is_image = array.ndim in (2, 3) and array.size and pixels.shape[2] <= 4
        if not (is_image and array.dtype.kind in "buif"):
            raise InputError(
                f"{name} is {array.dtype} of shape {array.shape}. Give numbers of shape "
                "(height, width), or (height, width, channels) with up to 4 channels."
            )
        if pixels.dtype.kind == "b":
            pixels = pixels * np.uint8(255)
        bands = pixels.shape[2]
        tifffile.imwrite(
            file,
            pixels[..., 0] if bands == 1 else pixels,
            photometric="rgb" if bands > 2 else "minisblack",
            planarconfig="contig" if bands > 1 else None,
            extrasamples=["unassalpha"] if bands in (2, 4) else None,
        )
        return cls(name, None, encoded=file.getvalue())

    def read_bytes(self) -> bytes:
        return self.encoded
