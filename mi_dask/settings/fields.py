"""The kinds of value that options take, read as people type them."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from os import PathLike, fspath
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field

from mi_dask.errors import InputError, unknown

_MULTIPLES = {"k": 10**3, "m": 10**6, "g": 10**9}
_DASH = re.compile(r"(?<=[\d.])\s*[-\N{EN DASH}]\s*")
_RANGE_MARK = re.compile(r"(?<=[\d.])\s*(?:[-:\N{EN DASH}]|to)\s*")
_GROUPED = re.compile(r"\d{1,3}(,\d{3})+")


@dataclass(frozen=True)
class Shown:
    """Describe how an option appears on the command line and in a config file."""

    metavar: str
    is_path: bool = False
    repeats: bool = False
    may_be_name: bool = False  # a path only if there is such a file


def parse_count(value: object) -> int:
    """Parse a whole number written as 5e6, 5000000, 5,000,000 or 5M."""
    text = str(value).strip().lower()
    if _GROUPED.fullmatch(text):
        text = text.replace(",", "")
    multiple = _MULTIPLES.get(text[-1:], 1)
    with suppress(ArithmeticError):  # which decimal's errors are
        number = Decimal(text[:-1] if multiple > 1 else text) * multiple
        if abs(number) < 10**15 and number == int(number):
            return int(number)
    raise ValueError(
        f"{value!r} is not a count. Write a whole number, such as 500000, 5e5 or 500k."
    )


def short_count(count: int) -> str:
    """Format a round count briefly, such as 5000000 as 5e6."""
    digits = str(count).rstrip("0")
    zeros = len(str(count)) - len(digits)
    return f"{digits}e{zeros}" if zeros >= 3 else str(count)


def one_of(kind: str, names: Any) -> BeforeValidator:
    """Return a validator for one of the `names`, a Literal type or a collection, in any case."""
    return BeforeValidator(lambda value: None if value is None else _name(kind, names, value))


def some_of(kind: str, names: Any) -> BeforeValidator:
    """Return a validator for a list of the `names`, which may be separated by commas."""

    def read(value: object) -> tuple[str, ...]:
        parts = split_commas(value) or [""]
        return tuple(dict.fromkeys(_name(kind, names, part) for part in parts))

    return BeforeValidator(read)


def range_within(lowest: float, highest: float) -> BeforeValidator:
    """Return a validator for a number or a range, such as 60-90. It reads zero as None."""

    def read(value: object) -> tuple[float, float] | None:
        if value is None:
            return None
        parts = value if isinstance(value, list | tuple) else _DASH.split(str(value).strip())
        try:
            ends = sorted(map(float, parts))
        except (TypeError, ValueError):
            ends = []
        if len(ends) not in (1, 2) or not all(lowest <= end <= highest for end in ends):
            raise ValueError(
                f"give a number from {lowest} to {highest}, or two with a dash, not {value!r}."
            )
        return (ends[0], ends[-1]) if ends[-1] else None

    return BeforeValidator(read)


def read_data_range(value: object) -> tuple[float, float]:
    """Read the value of white, or those of black and white, as in 4095 or -1024:3071."""
    parts = value if isinstance(value, list | tuple) else _RANGE_MARK.split(str(value).strip())
    with suppress(TypeError, ValueError):
        low, high = map(float, parts if len(parts) > 1 else [0, *parts])
        if -math.inf < low < high < math.inf:
            return low, high
    raise InputError(
        f"{value!r} is not a data range. Give white, such as 4095, or black and white, such as "
        "-1024:3071."
    )


def _name(kind: str, names: Any, value: object) -> str:
    known = get_args(names) or names
    if (name := str(value).strip().lower()) not in known:
        raise unknown(kind, str(value), known)
    return name


def split_commas(value: Any) -> tuple[str, ...]:
    """Split a text, or each text in a list, at commas, and drop empty and repeated items."""
    texts = value if isinstance(value, list | tuple) else [value]
    parts = (part.strip() for text in texts for part in str(text).split(","))
    return tuple(dict.fromkeys(part for part in parts if part))


def _sources(value: object) -> tuple[str, ...]:
    """Read a list of features, in which the single name `none` stands for no feature."""
    names = split_commas(value)
    if [name.lower() for name in names] == ["none"] or value in ((), []):
        return ()
    if not names or "none" in map(str.lower, names):
        raise ValueError("give some features, or none alone.")
    return names


def _texts(value: object) -> tuple[object, ...]:
    texts = tuple(value) if isinstance(value, list | tuple) else (value,)
    if any(isinstance(text, str) and not text.strip() for text in texts):
        raise ValueError("give some words.")
    return texts


def _path(value: object) -> object:
    if value == "":
        raise ValueError("the path is empty.")
    return fspath(value) if isinstance(value, PathLike) else value


def _paths(value: object) -> object:
    return tuple(map(_path, value if isinstance(value, list | tuple) else [value]))


AsPath = BeforeValidator(_path)
Count = Annotated[int, BeforeValidator(parse_count), Field(ge=1), Shown("COUNT")]
Images = Annotated[tuple[str, ...], BeforeValidator(_paths), Shown("IMAGES", True, repeats=True)]
Features = Annotated[
    tuple[str, ...],
    BeforeValidator(split_commas),
    Shown("F,...", True, repeats=True, may_be_name=True),
]
Sources = Annotated[
    tuple[str, ...],
    BeforeValidator(_sources),
    Shown("F,...|none", True, repeats=True, may_be_name=True),
]
Texts = Annotated[tuple[str, ...], BeforeValidator(_texts), Shown("WORDS", repeats=True)]
DataRange = Annotated[
    tuple[float, float] | None,
    BeforeValidator(lambda value: None if value is None else read_data_range(value)),
    Shown("[BLACK:]WHITE"),
]
METHOD_LIST = Shown("M,...", repeats=True)
