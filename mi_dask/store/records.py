"""Frozen dataclasses of arrays and plain values, stored as Zarr and JSON.

A record is read as the type that the caller names, so a file can never pick the code that runs.
Field names are part of the model format.
"""

from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import TypeAdapter
from upath import UPath

from mi_dask.numeric import Array
from mi_dask.store.models import checking
from mi_dask.store.rows import load, save
from mi_dask.store.storage import read_json, write_json

_Record = TypeVar("_Record")
_VALUES = "record.json"


def save_record(folder: UPath, record: object) -> None:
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

    write_json(folder / _VALUES, plain(record, ""))


def load_record(folder: UPath, kind: type[_Record]) -> _Record:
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

    with checking(folder):
        return cast(_Record, typed(read_json(folder / _VALUES), kind, ""))
