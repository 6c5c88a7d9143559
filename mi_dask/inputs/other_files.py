"""Telling the user of files that look like images, or lead nowhere, and are passed over."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from upath import UPath

from mi_dask.inputs.images.signatures import START_BYTES, format_of
from mi_dask.store.storage import is_local, redact

# Formats that are not read, and the suffixes of those that are, with something after them.
_IMAGE_LIKE = re.compile(
    r"\.(3fr|arw|cr[23w]|dng|iiq|nef|nrw|orf|pef|raf|raw|rw2|sr[2fw]|x3f"  # cameras
    r"|bif|czi|dcm|dicom|dm[34]|fi?ts|ims|lif|lsm|mr(c|xs)|nd2|ndpi|nii(\.gz)?|oi[bfr]|qptiff"
    r"|scn|stk|svs|vsi|ecw|img|ni?tf|sid"  # microscopes, telescopes and maps
    r"|dds|dib|dpx|eps|exr|hdr|icns|ico|jx[lr]|p[abfgnp]m|pcx|ps[bd]|qoi|ras|sgi|svgz?|tga|xcf"
    r"|(jpe?g|png|tiff?|webp|bmp|gif|heic)([ _~:?!-].*|\.(\d+|bak|part|icloud|gz|crdownload)))$",
    re.IGNORECASE,
)
# Millions of such files may lie beside a collection, and GDAL's are parts of an image.
_NOT_OPENED = (".csv", ".json", ".npy", ".txt", ".xml", ".xmp", ".msk", ".ovr")
_SHOWN = 5


def describe_others(files: Iterable[UPath]) -> tuple[str, ...]:
    """Return notes on those of the `files`, which lack an image's suffix, that could matter."""
    images, links = [], []
    for file in files:
        if is_local(file) and not Path(file.path).exists():
            links.append(file)
        elif _IMAGE_LIKE.search(file.name) or _starts_as_image(file):
            images.append(file)
    kinds = {
        "files that look like images, but whose format or suffix is not read": images,
        "links that lead nowhere": links,
    }
    return tuple(_note(kind, found) for kind, found in kinds.items() if found)


def _starts_as_image(file: UPath) -> bool:
    path = Path(file.path)
    if is_local(file) and not file.name.lower().endswith(_NOT_OPENED) and path.is_file():
        with suppress(OSError), path.open("rb") as content:
            return format_of(content.read(START_BYTES)) is not None
    return False


def _note(kind: str, files: Sequence[UPath]) -> str:
    more = f" and {len(files) - _SHOWN:,} more" if files[_SHOWN:] else ""
    return f"passed over {kind} ({len(files):,}): {', '.join(map(redact, files[:_SHOWN]))}{more}."
