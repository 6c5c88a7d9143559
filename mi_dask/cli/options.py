"""Command-line parameters, made from a class of settings."""

import inspect
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from mi_dask.settings.common import BatchSettings, Settings
from mi_dask.settings.fields import Shown, short_count


def parameters_of(settings: type[Settings]) -> Iterator[click.Parameter]:
    """Yield a command's click parameters. They only collect text, which the settings validate."""
    for name in settings.arguments:
        yield _parameter(name, settings.model_fields[name], positional=True)
    # A command's own options come before those that it inherits.
    for name in dict.fromkeys(
        n for owner in settings.__mro__ for n in inspect.get_annotations(owner)
    ):
        if name in settings.model_fields and name not in settings.arguments:
            yield _parameter(name, settings.model_fields[name], positional=False)
    if issubclass(settings, BatchSettings):
        text = "Show the stages, what would be reused, and the projected disk and memory."
        yield click.Option(["--dry-run"], is_flag=True, help=text)
        text = "Submit the whole job to an existing cluster, and return at once."
        yield click.Option(["--detach"], is_flag=True, help=text)
    text = "Read options from this file. The command line overrides it."
    yield click.Option(["--config"], metavar="FILE.toml", help=text)


def shown_as(field: FieldInfo) -> Shown:
    """Return how a field appears: as it declares, or else as the list of its choices."""
    declared = [item for item in field.metadata if isinstance(item, Shown)]
    return declared[-1] if declared else Shown("|".join(_choices(field.annotation)))


def _parameter(name: str, field: FieldInfo, *, positional: bool) -> click.Parameter:
    shown = shown_as(field)
    if positional:
        count = -1 if shown.repeats else 1
        return click.Argument([name], required=False, nargs=count, metavar=shown.metavar)
    text, flag = field.description or "", "--" + name.replace("_", "-")
    if field.annotation is bool:
        # A default of None yields to a config.
        return click.Option([flag], is_flag=True, default=None, help=text)
    if field.default not in (None, ()) and not field.is_required():
        text += f"  [default: {_as_typed(field.default)}]"
    return click.Option([flag], metavar=shown.metavar, multiple=shown.repeats, help=text)


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _as_typed(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(value)
    return short_count(value) if isinstance(value, int) and value >= 100_000 else str(value)
