"""Write docs/api.md from the package's signatures and docstrings: python docs/make_api.py."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import mi_dask
from mi_dask.runtime.plan import Plan
from mi_dask.runtime.status import Status
from mi_dask.settings.common import BatchSettings, Settings

PAGE = Path(__file__).with_name("api.md")

_INTRODUCTION = """# API reference

This page lists all that `mi_dask` exports. For examples, start with the [Python guide](python.md).
It is made from the docstrings by `python docs/make_api.py`, so edit those and not the page."""

_SETTINGS = """A command's function takes one settings object. Its fields are the command's
options, are given by keyword, and also accept the text that the command line does. A bad value
raises `InputError`."""

_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*)((?:\n +.*)*)", re.MULTILINE)
_NAMED, _UNNAMED = ("Parameters", "Attributes"), ("Returns", "Yields", "Raises")


def make_page() -> str:
    """Return the text of the page."""
    exported = {name: getattr(mi_dask, name) for name in sorted(mi_dask.__all__)}
    classes = {name: one for name, one in exported.items() if inspect.isclass(one)}
    settings = {name: one for name, one in classes.items() if issubclass(one, Settings)}
    groups = {
        "Classes": {name: one for name, one in classes.items() if name not in settings},
        "Functions": {name: one for name, one in exported.items() if name not in classes},
        "Settings": settings,
    }
    contents = [
        (title, ", ".join(f"[`{name}`](#{name.lower()})" for name in group))
        for title, group in groups.items()
    ]
    parts = [_INTRODUCTION, _table(("kind", "names"), contents), "## Classes"]
    for name, kind in groups["Classes"].items():
        parts += [f"### {name}", *_class(kind)]
    parts.append("## Functions")
    for name, function in groups["Functions"].items():
        parts += [f"### {name}", _signature(name, function), *_docstring(function.__doc__)]
    command = type(mi_dask.sr)
    parts += ["### Every batch command", *_docstring(inspect.getdoc(command.__call__))]
    parts += [*_methods("command", command), "### The plan of a job", *_docstring(Plan.__doc__)]
    parts += ["### The status of a job", *_docstring(Status.__doc__), "## Settings", _SETTINGS]
    for name, kind in settings.items():
        parts += [f"### {name}", *_settings(kind)]
    parts += ["### Fields of every batch command", _fields(BatchSettings, ())]
    return "\n\n".join(parts) + "\n"


def _class(kind: type) -> Iterator[str]:
    if inspect.isfunction(kind.__init__):
        yield _signature(kind.__name__, kind)
    yield from _docstring(kind.__doc__)
    yield from _methods(kind.__name__, kind)


def _methods(owner: str, kind: type) -> Iterator[str]:
    """Describe the public methods that this package defines, and not those of scikit-learn."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("mi_dask.")]
    for name in dict.fromkeys(name for base in bases for name in vars(base)):
        if not name.startswith("_") and inspect.isfunction(inspect.getattr_static(kind, name)):
            method = getattr(kind, name)
            yield f"#### {owner}.{name}"
            yield _signature(name, method)
            yield from _docstring(inspect.getdoc(method))


def _signature(name: str, function: Callable[..., Any]) -> str:
    """Return the call without annotations, since the docstring gives types and shapes."""
    parameters = inspect.signature(function).parameters.values()
    bare = [one.replace(annotation=one.empty) for one in parameters if one.name != "self"]
    return f"```python\n{name}{inspect.Signature(bare)}\n```"


def _docstring(text: str | None) -> Iterator[str]:
    """Convert a numpydoc docstring to Markdown, with a table for each section of entries."""
    summary, *sections = _SECTION.split(inspect.cleandoc(text or ""))
    yield summary.strip()
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title not in (*_NAMED, *_UNNAMED):
            yield f"**{title}**"
            yield f"```python\n{body.strip()}\n```" if ">>>" in body else body.strip()
            continue
        rows = []
        for heading, meaning in _ENTRY.findall(body):
            name, _, kind = heading.partition(" : ")
            if title in _NAMED:
                rows.append((f"`{name}`", kind, meaning))
            else:
                rows.append((f"`{name}`: {kind}" if kind else name, meaning))
        yield _table((title, "type", "meaning") if title in _NAMED else (title, "meaning"), rows)


def _settings(kind: type[Settings]) -> Iterator[str]:
    function = kind.function or kind.command
    yield f"The settings of [`{function}`](#{function}), and of `mi-dask {kind.command}`."
    yield inspect.cleandoc(kind.__doc__ or "").partition("Example:")[0].strip()
    is_batch = issubclass(kind, BatchSettings)
    common = {name: _field(BatchSettings, name) for name in BatchSettings.model_fields}
    yield _fields(kind, common.values() if is_batch else ())
    if is_batch:
        yield "It also has the [fields of every batch command](#fields-of-every-batch-command)."


def _fields(kind: type[Settings], left_out: Iterable[Sequence[str]]) -> str:
    """Return a table of the fields, with a class's own before those that it inherits."""
    declared = (name for base in kind.__mro__ for name in inspect.get_annotations(base))
    names = [name for name in dict.fromkeys(declared) if name in kind.model_fields]
    rows = [row for name in names if (row := _field(kind, name)) not in left_out]
    return _table(("field", "type", "default", "meaning"), rows)


def _field(kind: type[Settings], name: str) -> tuple[str, ...]:
    field = kind.model_fields[name]
    default = "required" if field.is_required() else f"`{field.default!r}`"
    positional = f"The command's argument {name.upper()}." if name in kind.arguments else ""
    return f"`{name}`", _type(field.annotation), default, field.description or positional


def _type(annotation: Any) -> str:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(inner[0])
    if origin is Literal:
        return "{" + ", ".join(map(repr, inner)) + "}"
    if origin in (Union, UnionType):
        return " or ".join(map(_type, inner))
    if origin is tuple:
        return f"tuple of {_type(inner[0])}"
    return "None" if annotation is NoneType else str(annotation.__name__)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        texts = (" ".join(cell.split()).replace("|", r"\|") for cell in cells)
        return f"| {' | '.join(texts)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


if __name__ == "__main__":
    PAGE.write_text(make_page(), encoding="utf-8")
