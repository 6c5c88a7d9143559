"""What docs/architecture.md says a new part takes: a new file, and one line."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import two_views, write_scenes

import mi_dask
from mi_dask.inputs.feature_specs import parse_features
from mi_dask.inputs.listing import list_images
from mi_dask.inputs.pictures import extract
from mi_dask.registry import CHEAP_FEATURES, MANIFOLDS
from mi_dask.settings.sr import METHODS

PARTS = """
import numpy as np

def greys(picture):
    return np.histogram(picture.grey(8, 8), 4, (0, 1))[0] / 64

def even(edges):
    return np.full(edges.squared.shape, 1 / edges.squared.shape[1])
"""
COMMAND = '''
from mi_dask.settings.common import Settings

class TwiceSettings(Settings):
    """Example: mi-dask twice --number 2"""
    command = "twice"
    number: int

def twice(settings):
    from mi_dask.report.record import Answer
    return Answer(("twice",), [(2 * settings.number,)], {})
'''


@pytest.fixture
def parts(tmp_path, monkeypatch):
    (tmp_path / "new_parts.py").write_text(PARTS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(CHEAP_FEATURES, "greys", "new_parts:greys")
    monkeypatch.setitem(MANIFOLDS, "even", "new_parts:even")


@pytest.mark.usefixtures("parts")
def test_a_feature(tmp_path):
    (feature,) = parse_features(["greys"])
    (rows,) = extract([feature.recipe], list_images(str(write_scenes(tmp_path, [0]))).files).rows
    assert (feature.recipe.usual_width, rows.sum()) == (4, 1)


@pytest.mark.usefixtures("parts")
def test_a_manifold():
    assert mi_dask.SrSettings(manifold="Even").manifold == "even"
    views = two_views(100)[:2]
    even, lap = (mi_dask.MetricImitation(10, manifold=m).fit(*views) for m in ("even", "lap"))
    assert 0 < np.abs(even.eigenvalues_[0] - lap.eigenvalues_[0]) < 0.1


def test_a_command(tmp_path):
    source, caches = Path(mi_dask.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(source, tmp_path / "mi_dask", ignore=caches)
    (package / "cli/twice.py").write_text(COMMAND)
    with (package / "__init__.pyi").open("a") as names:
        names.write("from .cli.twice import TwiceSettings as TwiceSettings, twice as twice\n")
    words = [sys.executable, "-m", "mi_dask", "twice", "--number", "21"]
    assert subprocess.check_output(words, cwd=tmp_path).split() == [b"twice", b"42"]


@pytest.mark.parametrize("name", METHODS)
def test_a_method_of_sr_is_a_mix_that_its_model_applies(name):
    method = METHODS[name]
    of_cascade, of_search = (method.layers, method.ensemble), (method.metric, method.regressors)
    assert not any(of_cascade if method.searches else of_search)
