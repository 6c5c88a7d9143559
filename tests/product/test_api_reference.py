"""docs/api.md says what the docstrings say, and they describe every public parameter."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

import mi_dask
from mi_dask.settings.common import Settings

DOCS = Path(__file__).parents[2] / "docs"


def public_callables():
    for name in mi_dask.__all__:
        one = getattr(mi_dask, name)
        if inspect.isfunction(one):
            yield one
        elif inspect.isclass(one) and not issubclass(one, Settings | Exception):
            yield one
            for method_name, method in inspect.getmembers(one, inspect.isfunction):
                if not method_name.startswith("_") and method.__module__.startswith("mi_dask."):
                    yield method


def test_the_page_is_up_to_date():
    expected = runpy.run_path(str(DOCS / "make_api.py"))["make_page"]()
    stale = "docs/api.md is stale. Remake it with: python docs/make_api.py"
    assert (DOCS / "api.md").read_text(encoding="utf-8") == expected, stale


@pytest.mark.parametrize("public", [*public_callables()], ids=lambda one: one.__qualname__)
def test_every_parameter_is_described(public):
    headings = re.findall(r"^(\w[\w, ]*) : ", inspect.getdoc(public), re.MULTILINE)
    described = {name for heading in headings for name in heading.split(", ")}
    assert inspect.signature(public).parameters.keys() - {"self"} <= described
