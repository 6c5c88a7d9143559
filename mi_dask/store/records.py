"""The one way to store a part of a model: a frozen dataclass, as Zarr arrays and JSON.

To store something new, declare a dataclass and call `save_record` and `load_record`. Its fields may
be arrays, plain values, other dataclasses, tuples of one type, or `X | None`. Field names are part
of the model format, and a field that is added later needs a default. An array that tasks write in
parallel is a `Rows` beside the record.

A record is read as the type that the caller names, so a file can never pick the code that runs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import TypeAdapter
from upath import UPath

from mi_dask.errors import DamagedError, InputError
from mi_dask.numeric import Array
from mi_dask.store.rows import load, save
from mi_dask.store.storage import read_json, redact, write_json

_Record = TypeVar("_Record")
_VALUES = "record.json"


def save_record(folder: UPath, record: object, file: str = _VALUES) -> None:
    """Store a dataclass in `folder`: each array under its field's name, and the rest as JSON.

    New records leave out `file`. It serves three older layouts (metric.json, method.json and
    step.json), whose JSON has another name and does not mention the arrays.
    """

    def plain(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            save(folder / name.lstrip("."), value)
            return "array"
        if is_dataclass(value):
            return {
                f.name: plain(getattr(value, f.name), f"{name}.{f.name}") for f in fields(value)
            }
        if isinstance(value, tuple):
            return [plain(item, f"{name}.{place}") for place, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    values = plain(record, "")
    if file != _VALUES:
        values = {key: value for key, value in values.items() if value != "array"}
    write_json(folder / file, values)


def load_record(folder: UPath, kind: type[_Record], file: str = _VALUES) -> _Record:
    """Return the dataclass of type `kind` that `save_record` stored, or raise DamagedError."""

    def typed(value: Any, hint: Any, name: str) -> Any:
        if get_origin(hint) in (Union, UnionType):
            return None if value is None else typed(value, get_args(hint)[0], name)
        if hint == Array:
            return load(folder / name.lstrip("."))
        if get_origin(hint) is tuple:
            inner = get_args(hint)[0]
            return tuple(typed(item, inner, f"{name}.{place}") for place, item in enumerate(value))
        if isinstance(hint, type) and is_dataclass(hint):
            hints = get_type_hints(hint)
            return hint(**{key: typed(value[key], hints[key], f"{name}.{key}") for key in value})
        return TypeAdapter(hint).validate_python(value, strict=True)

    with reporting_damage(folder):
        arrays = {key: "array" for key, hint in get_type_hints(kind).items() if hint == Array}
        values = read_json(folder / file)
        return cast(_Record, typed(values if file == _VALUES else arrays | values, kind, ""))


@contextmanager
def reporting_damage(model: UPath) -> Iterator[None]:
    """Raise DamagedError if the model being read has malformed JSON or arrays that do not fit."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DamagedError(redact(model)) from error
