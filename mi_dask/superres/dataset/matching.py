"""Finding the small image that was recorded with each large one, by their names."""

import posixpath
import re
import unicodedata
from dataclasses import replace

from mi_dask.errors import InputError
from mi_dask.inputs.listing import ImageSet

_SIZE_MARK = re.compile(r"([ _-]?(x[234]|[234]x)|[ _-](lr|hr|gt|low|high|small|large))+$")
_MISSING_SHOWN = 5


def match_lr_hr(large: ImageSet, small: ImageSet) -> ImageSet:
    """Return the small images in the order of the large ones, and under their names."""
    if len(large.files) == len(small.files) == 1:
        return replace(small, files=(replace(small.files[0], name=large.files[0].name),))
    for key in (str, _stem, _unmarked):
        by_key = {key(file.name): file for file in small.files}
        wanted = [key(file.name) for file in large.files]
        is_clear = len(by_key) == len(small.files) and len(set(wanted)) == len(wanted)
        if is_clear and by_key.keys() >= set(wanted):
            renamed = (replace(by_key[key(file.name)], name=file.name) for file in large.files)
            return replace(small, files=tuple(renamed))
    if missing := [file.name for file in large.files if _unmarked(file.name) not in by_key]:
        raise InputError(
            f"{len(missing)} images in {large.name} have none of the same name in {small.name}: "
            f"{', '.join(missing[:_MISSING_SHOWN])}."
        )
    raise InputError(f"names in {large.name} and {small.name} match in several ways. Rename them.")


def _stem(name: str) -> str:
    return unicodedata.normalize("NFC", posixpath.splitext(name)[0]).casefold()


def _unmarked(name: str) -> str:
    """Strip a name's marks of size, so that 0801x2.png and 0801_HR.tif are both 0801."""
    return _SIZE_MARK.sub("", _stem(name))
