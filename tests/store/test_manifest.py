"""Only a manifest that is understood lets a model's folder be deleted."""

import json

import numpy as np
import pytest
from upath import UPath

from mi_dask import Progress
from mi_dask.metric.solve import Metric
from mi_dask.runtime.run import Run
from mi_dask.runtime.status import Monitor, Status
from mi_dask.runtime.tasks import Tasks
from mi_dask.store.holds import RECORD
from mi_dask.store.manifest import FORMAT, MANIFEST, folders_in
from mi_dask.store.models import load_metric, save_metric
from mi_dask.store.storage import read_json, write_json
from mi_dask.superres.methods.patches import FeatureMap
from mi_dask.superres.model import save_examples, save_step

A, B, C = (f"part-{digit * 16}" for digit in "abc")
RANK = {"format": FORMAT, "job": "rank", "folder": A, "methods": ["global"]}
SR = {"format": FORMAT, "job": "sr", "methods": {"bicubic": [], "cascade": [A]}}


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (RANK | {"learned": {"target": [B]}}, {A}),
        ({"format": FORMAT, "job": "features", "folder": A, "rows": B, "features": [C]}, {A, B}),
        (SR | {"training": B}, {A, B}),
        (SR | {"format": 1, "methods": {"bicubic": None, "jor": A, "cascade": [B, C]}}, {A, B, C}),
    ],
)
def test_folders_come_from_the_known_keys(manifest, expected):
    assert folders_in(manifest) == expected


def survivors(run, text):
    model, monitor = run / "model", Monitor(run, Status("sr", "x"), Progress())
    for name in (A, B):
        write_json(model / name / RECORD, {})
    (model / MANIFEST).write_text(text)
    Run(run, Tasks(None, Progress()), 0, monitor).drop_superseded()
    return {name for name in (A, B) if (model / name / RECORD).exists()}


@pytest.mark.parametrize("manifest", [RANK, SR])
def test_only_a_folder_that_is_not_named_is_deleted(tmp_path, manifest):
    assert survivors(UPath(tmp_path), json.dumps(manifest)) == {A}


@pytest.mark.parametrize(
    "manifest",
    [
        [],
        {},
        RANK | {"format": FORMAT + 1},
        RANK | {"job": "another"},
        RANK | {"folder": None},
        RANK | {"folder": "../part"},
        {"format": FORMAT, "job": "rank"},
        SR | {"methods": [A]},
        SR | {"methods": {"cascade": {"layers": [A]}}},
        SR | {"methods": {"cascade": [[7]]}},
        SR | {"training": 7},
    ],
)
def test_an_unknown_or_damaged_manifest_deletes_nothing(tmp_path, manifest):
    assert survivors(UPath(tmp_path), json.dumps(manifest)) == {A, B}


def test_a_truncated_manifest_deletes_nothing(tmp_path):
    assert survivors(UPath(tmp_path), json.dumps(RANK)[:-9]) == {A, B}


def test_the_older_layouts_are_written_as_ever(tmp_path):
    folder, values = UPath(tmp_path), np.eye(2)
    save_metric(folder / "alone", metric := Metric(values, values[0], True))
    save_examples(folder, FeatureMap(2, values, 0.5), values, values[0], metric, None)
    save_step(folder, 0.25)
    stored = {path.name: read_json(path) for path in folder.glob("*.json")}
    assert stored == {
        "method.json": {"scale": 2, "metric": True, "regressors": False, "flat": 0.5},
        "step.json": {"step": 0.25},
    }
    arrays = "projection", "centres", "bounds"
    assert {path.name for path in folder.iterdir() if path.is_dir()} == {*arrays, "metric", "alone"}
    assert read_json(folder / "metric/metric.json") == {"unit_length": True}
    np.testing.assert_array_equal(load_metric(folder / "alone").components, values)
