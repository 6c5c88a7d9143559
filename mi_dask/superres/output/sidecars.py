"""The small files that lie beside an image and place it on the map."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from upath import UPath

from mi_dask.errors import UnreadableError
from mi_dask.inputs.listing import ImageFile
from mi_dask.superres.methods.sizes import Stretch

_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_RPC = re.compile(
    rf"""\b((?:line|samp)_?(off|scale)(?:set)?(?:\s*[=:]\s*|">))({_NUMBER})""", re.IGNORECASE
)
_CONTROL_POINT = re.compile(rf'\b((?:Pixel|Line)=")({_NUMBER})')
_TRANSFORM = re.compile(r"(?<=<GeoTransform>)[^<]*")
_NO_DATA = re.compile(rf"<NoDataValue[^>]*>\s*({_NUMBER})")
_STALE = re.compile(r'<Histograms>.*?</Histograms>|<MDI key="STATISTICS_.*?</MDI>', re.S)


class Sidecars:
    """Find sidecar files, listing each folder of images only once."""

    def __init__(self) -> None:
        self._entries = cache(_entries)

    def of(self, image: ImageFile, output: str) -> Iterator[tuple[ImageFile, str]]:
        """Yield each sidecar of the image, with the name that it needs beside the `output`."""
        assert image.path
        entries = self._entries(image.path.parent)
        for own, wanted in zip(_names(image.path.name), _names(output), strict=True):
            if found := entries.get(own.lower()):
                yield ImageFile(found, image.path.parent / found), wanted


def stated_no_data(sidecars: Iterable[ImageFile]) -> float | None:
    """Return the value that an `.aux.xml` file among these says marks a hole."""
    texts = (one.read_bytes() for one in sidecars if one.name.lower().endswith(".aux.xml"))
    found = _NO_DATA.search(b"".join(texts).decode("latin-1"))
    return float(found[1]) if found else None


def rescaled_sidecar(name: str, content: bytes, stretch: Stretch) -> bytes:
    """Return the content of the sidecar of that `name`, for smaller pixels on the same ground."""
    text = content.decode("latin-1")

    def factor(label: str) -> float:
        return stretch.y if label.lower().startswith("line") else stretch.x

    def camera(found: re.Match[str]) -> str:
        shift = (factor(found[1]) - 1) / 2 if found[2].lower() == "off" else 0
        return found[1] + repr(float(found[3]) * factor(found[1]) + shift)

    def control_point(found: re.Match[str]) -> str:
        return found[1] + repr(float(found[2]) * factor(found[1]))

    def transform(found: re.Match[str]) -> str:
        return ", ".join(map(repr, rescaled_geotransform(found[0].split(","), stretch)))

    try:
        if name.lower().endswith(("w", ".wld")):
            # A world file gives the steps of a pixel, and then the middle of the first.
            words = text.removeprefix("\xef\xbb\xbf").replace(",", ".").split()
            a, d, b, e, x, y = map(float, words)
            a, d, b, e = a / stretch.x, d / stretch.x, b / stretch.y, e / stretch.y
            left, up = (stretch.x - 1) / 2, (stretch.y - 1) / 2
            numbers = a, d, b, e, x - (left * a + up * b), y - (left * d + up * e)
            return "".join(f"{value!r}\n" for value in numbers).encode()
        text = _TRANSFORM.sub(transform, _RPC.sub(camera, _STALE.sub("", text)))
        text = _CONTROL_POINT.sub(control_point, text)
    except ValueError as error:
        raise UnreadableError(f"it does not give a place on the map ({error})") from error
    return text.encode("latin-1")


def rescaled_geotransform(numbers: Iterable[str], stretch: Stretch) -> list[float]:
    """Return GDAL's six coefficients, for smaller pixels on the same ground."""
    factors = (1, stretch.x, stretch.y) * 2
    return [float(number) / factor for number, factor in zip(numbers, factors, strict=True)]


def _names(image: str) -> list[str]:
    """Return the names under which GDAL looks for an image's sidecars."""
    stem, suffix = posixpath.splitext(image)
    world = f"{stem}{suffix[:2]}{suffix[-1:]}w", f"{image}w", f"{stem}.wld"
    camera = f"{stem}.RPB", f"{stem}_RPC.TXT"
    return [*world, f"{stem}.prj", f"{image}.aux.xml", f"{image}.msk", *camera]


def _entries(folder: UPath) -> dict[str, str]:
    with suppress(OSError):  # a web server may list nothing
        names = (posixpath.basename(path) for path in folder.fs.ls(folder.path, detail=False))
        return {name.lower(): name for name in names}
    return {}
