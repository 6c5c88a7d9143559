"""Settings from a TOML file whose keys are the options' names."""

import os
import re
import tomllib
from typing import Any

from upath import UPath

from mi_dask.cli.options import shown_as
from mi_dask.errors import InputError, unknown
from mi_dask.inputs.arrays import is_array_name
from mi_dask.settings.common import Settings
from mi_dask.settings.fields import split_commas
from mi_dask.store.storage import locate, read_text, redact

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")


def read_config(spec: str, settings: type[Settings], overridden: set[str]) -> dict[str, Any]:
    """Read the values that a config file sets, except the `overridden` ones."""
    path = locate(spec)
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        hint = " Write Windows paths in single quotes." if "\\" in str(error) else ""
        raise InputError(f"{redact(path)} is not valid TOML: {error}.{hint}") from error

    values: dict[str, Any] = {}
    for key, value in table.items():
        name = key.strip().lstrip("-").lower().replace("-", "_")
        if name not in settings.model_fields:
            known = (field.replace("_", "-") for field in settings.model_fields)
            raise InputError(f"{redact(path)}: {unknown('key', key, known)}")
        if name in values:
            raise InputError(f"{redact(path)} sets {name} twice. Remove one.")
        if name in overridden:
            continue
        if (shown := shown_as(settings.model_fields[name])).may_be_name:
            items = split_commas(value) if shown.repeats else [str(value)]
            anchored = [_name_or_path(path, item) for item in items]
            value = anchored if shown.repeats else anchored[0]
        elif shown.is_path:
            many = isinstance(value, list)
            value = [_anchor(path, item) for item in value] if many else _anchor(path, value)
        values[name] = value
    return values


def _name_or_path(config: UPath, value: str) -> object:
    is_name = re.fullmatch(r"[\w-]+", value) and not (config.parent / value / "run.json").exists()
    owner = re.fullmatch(r"hf:.+|(\w[\w.-]*)/[\w.-]+", value)
    is_hub_name = (
        owner and not is_array_name(value) and not (config.parent / (owner[1] or value)).exists()
    )
    return value if is_name or is_hub_name else _anchor(config, value)


def _anchor(config: UPath, value: object) -> object:
    """Expand a path's environment variables, and resolve it against the config's folder."""
    if not isinstance(value, str) or not value:
        return value

    def fill(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not os.environ.get(name):
            raise InputError(f"{redact(config)} uses ${name}. Set that environment variable.")
        return os.environ[name]

    text = _VARIABLE.sub(fill, value.replace("\\", "/"))
    # A variable was set in a shell, so a relative path in it starts at the shell's folder.
    stands_alone = _VARIABLE.match(value) or "://" in text or text.startswith(("/", "~"))
    return text if stands_alone else str(config.parent / text)
