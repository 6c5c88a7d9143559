"""Opening image files of any format as pages, upright and at their own precision."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pyvips
from PIL import Image

from mi_dask.errors import UnreadableError
from mi_dask.inputs.images import jpeg, png
from mi_dask.inputs.images.jpeg2000 import jpeg2000_pages
from mi_dask.inputs.images.page import (
    EXIF,
    ICC,
    XMP,
    Content,
    Page,
    check_pages,
    check_size,
    decoding,
    image_of,
    opened,
    read_content,
    upright_rgb,
)
from mi_dask.inputs.images.signatures import START_BYTES, format_of
from mi_dask.inputs.images.tiff_pages import tiff_pages
from mi_dask.pixels.bands import Bands

_LOADERS = {"avif": "heif"}
_HEADER_BYTES = 1 << 16
# Boxes of an AVIF, with its primaries and transfer, and with its flags of 10 and 12 bits.
_COLOUR_CODES = re.compile(rb"colrnclx\0(.)\0(.)", re.S)
_DEPTH_FLAGS = re.compile(rb"av1C..(.)", re.S)


def pages_of(content: Content) -> Iterator[Page]:
    """Yield the pages or frames of a file, or its one picture."""
    with opened(content) as file:
        if not (start := file.read(START_BYTES)):
            raise UnreadableError("the file is empty")
    if not (name := format_of(start)):
        raise UnreadableError(
            "it is not a JPEG, PNG, TIFF, WebP, BMP, GIF, HEIC, AVIF or JPEG 2000 image"
        )
    with decoding():
        if name == "avif" and b"avis" in start:  # libvips reads only a sequence's still picture
            yield from _animation(content, name)
        else:
            yield from _READERS[name](content)


def pictures_in(content: Content) -> Iterator[tuple[int, Page]]:
    """Yield the pages with their numbers, without those that are reduced copies."""
    return (one for one in enumerate(pages_of(content)) if not one[1].is_overview)


def reduced_jpeg(content: Content, shrink: int) -> Page:
    """Return a JPEG at a half, a quarter or an eighth of its size, which decodes much faster."""
    with decoding():
        return _page(_load(content, "jpeg", shrink=shrink), "jpeg")


def _load(content: Content, name: str, **options: int) -> Any:
    # As bytes, because a name may not be text, and as a source, which reads no options from it.
    source = (
        pyvips.Source.new_from_file(bytes(content))
        if isinstance(content, Path)
        else pyvips.Source.new_from_memory(content)
    )
    loader = getattr(pyvips.Image, f"{_LOADERS.get(name, name)}load_source")
    return loader(source, fail_on="error", **options)


def _page(image: Any, name: str) -> Page:
    image = upright_rgb(image)
    dtype = np.dtype(np.uint16 if image.format == "ushort" else np.uint8)
    shape = image.height, image.width
    return Page(name, shape, image.bands, dtype, Bands.usual(image.bands), lambda: image)


def _jpeg_pages(content: Content) -> Iterator[Page]:
    if jpeg.is_deep(content):  # libvips reads only 8 bits
        yield _page(image_of(imagecodecs.jpeg8_decode(read_content(content))), "jpeg")
        return
    yield _page(_load(content, "jpeg"), "jpeg")
    for frame in jpeg.extra_pictures(content).frames:
        yield _page(_load(frame, "jpeg"), "jpeg")


def _png_pages(content: Content) -> Iterator[Page]:
    still = _page(_load(content, "png"), "png")
    yield from _animation(content, "png", still) if png.is_animated(content) else [still]


def _libvips_pages(name: str, content: Content) -> Iterator[Page]:
    first = _load(content, name)
    count = check_pages(first.get("n-pages") if first.get_typeof("n-pages") else 1)
    check_size(first.width * first.height * count)
    if name == "avif" and (codes := _COLOUR_CODES.search(read_content(content), 0, _HEADER_BYTES)):
        png.set_colour_codes(first := first.copy(), codes[1][0], codes[2][0])
    yield _page(first, name)
    if name == "avif":
        others = (number for number in range(count) if number != first.get("heif-primary"))
        yield from (_page(_load(content, name, page=number), name) for number in others)
    elif count > 1:  # each frame is drawn over the last, so they are decoded in one piece
        frames = _load(content, name, n=-1)
        for top in range(first.height, frames.height, first.height):
            yield _page(frames.crop(0, top, first.width, first.height), name)


def _animation(content: Content, name: str, still: Page | None = None) -> Iterator[Page]:
    """Yield the frames of a PNG or an AVIF, which libvips cannot read."""
    movie: Any = Image.open(BytesIO(read_content(content)), formats=[name.upper()])
    numbers = range(int(bool(movie.info.get("default_image"))), movie.n_frames)
    check_size(movie.width * movie.height * check_pages(len(numbers)))
    mode = ("L" if movie.mode in ("1", "L", "LA") else "RGB") + "A" * movie.has_transparency_data
    metadata = {ICC: movie.info.get("icc_profile"), XMP: movie.info.get("xmp")}
    metadata[EXIF] = movie.info.get("exif")
    bits = 8 * still.dtype.itemsize if still else _avif_bits(read_content(content))

    @cache
    def deep_frames() -> Any:
        """Decode all frames at their full depth, since Pillow keeps only 8 bits."""
        frames = (imagecodecs.apng_decode if still else imagecodecs.avif_decode)(
            read_content(content)
        )
        return frames.reshape(len(numbers), movie.height, movie.width, -1) << 16 - bits

    def decode(place: int) -> Any:
        movie.seek(numbers[place])
        shown = np.asarray(movie.convert(mode))  # which also reads its duration
        samples = deep_frames()[place] if bits > 8 else shown
        image = image_of(samples, metadata)
        if still:
            image = image.copy(xres=still.image.xres, yres=still.image.yres)
        delays = [round(movie.info.get("duration", 0))]
        image.set_type(pyvips.GValue.array_int_type, "delay", delays)
        image.set_type(pyvips.GValue.gint_type, "loop", movie.info.get("loop", 0))
        return image

    yield (first := _page(decode(0), name))
    for place in range(1, len(numbers)):
        yield replace(first, decode=partial(lambda place: upright_rgb(decode(place)), place))


def _avif_bits(content: bytes) -> int:
    found = _DEPTH_FLAGS.search(content, 0, _HEADER_BYTES)
    return {0x40: 10, 0x60: 12}.get(found[1][0] & 0x60, 8) if found else 8


def _bmp_pages(content: Content) -> Iterator[Page]:
    with opened(content) as file, Image.open(file, formats=["BMP"]) as image:
        mode = "L" if image.mode in ("1", "L") else "RGBA" if image.mode == "RGBA" else "RGB"
        across, down = ((dots or 96) / 25.4 for dots in image.info.get("dpi", (0, 0)))
        pixels = np.asarray(image.convert(mode))
    yield _page(image_of(pixels).copy(xres=across, yres=down), "bmp")


def _heic_pages(content: Content) -> Iterator[Page]:
    import pi_heif  # most collections have none

    def decode(picture: Any) -> Any:
        found = picture.info
        metadata = {ICC: found.get("icc_profile"), EXIF: found["exif"], XMP: found.get("xmp")}
        image = image_of(np.asarray(picture)[:, : picture.size[0]], metadata)  # rows are padded
        image.remove("orientation")  # the decoder has applied it
        if coding := found.get("nclx_profile"):
            codes = coding["color_primaries"], coding["transfer_characteristics"]
            png.set_colour_codes(image, *codes)
        return image

    pictures = list(pi_heif.open_heif(read_content(content), convert_hdr_to_8bit=False))
    check_pages(len(pictures))
    check_size(sum(picture.size[0] * picture.size[1] for picture in pictures))
    for picture in sorted(pictures, key=lambda picture: not picture.info["primary"]):
        mode, _, bits = picture.mode.partition(";")
        dtype, bands = np.dtype(np.uint16 if bits else np.uint8), Bands.usual(len(mode))
        is_layered = picture.info["depth_images"] or picture.info.get("aux")
        page = Page("heic", picture.size[::-1], len(mode), dtype, bands, partial(decode, picture))
        yield replace(page, unread=("its depth or gain maps",)) if is_layered else page


_READERS: dict[str, Callable[[Content], Iterator[Page]]] = {
    "jpeg": _jpeg_pages,
    "png": _png_pages,
    "tiff": tiff_pages,
    "bmp": _bmp_pages,
    "heic": _heic_pages,
    "jpeg2000": jpeg2000_pages,
    **{name: partial(_libvips_pages, name) for name in ("webp", "gif", "avif")},
}
