"""A dry run says what the run then does, for every batch command."""

import os

import numpy as np
import pytest
from support import computed, manifold, write_scenes, write_textures

import mi_dask
from mi_dask.cli.main import COMMANDS
from mi_dask.inputs.arrays import UserArray
from mi_dask.inputs.listing import ImageFile
from mi_dask.settings.common import BatchSettings

CHEAP = {"images": "images", "source": "lbp"}
RANKED = {"images": "images", "train": "pairs.csv", "features": "phog"}
# A command, its settings, a change to them, and the first stage that the change computes again.
CASES = [
    ("sr", {"train": "scenes", "test": "tests", "patches": 3000}, {"manifold": "lle"}, "metric"),
    ("sr", {"train": "scenes", "method": "anchored", "patches": 999}, {"patches": 1000}, "layer-1"),
    ("graph", {"array": "rows.npy", "neighbors": 3}, {"distance": "unit"}, "rows"),
    ("features", {"images": "images", "features": "lbp"}, {"features": "lbp,phog"}, "features"),
    ("imitate", CHEAP | {"target": "phog", "sample": 20, "relearn": True}, {"seed": 1}, "features"),
    (
        "evaluate",
        CHEAP | {"target": "phog", "labels": "folders", "method": "target,source"},
        {"repeats": 2},
        "scores",
    ),
    ("duplicates", {"run": "index", "against": "scenes"}, {"neighbors": 3}, "graph"),
    ("rank", RANKED, {"cost": 1}, "rankers"),
    (
        "rank",
        RANKED | {"source": "lbp", "test": "test.csv", "method": "global"},
        {"cost": 1},
        "rankers",
    ),
]


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scenes(tmp_path / "scenes", range(5))
    write_scenes(tmp_path / "tests", [9])
    names = [
        str(p.relative_to(tmp_path / "images"))
        for p in sorted(write_textures(tmp_path / "images", range(24)).rglob("*.png"))
    ]
    for table, gaps in [("pairs.csv", range(1, 9)), ("test.csv", [9])]:
        lines = [
            f"a,{a},{b},more\n" for gap in gaps for a, b in zip(names, names[gap:], strict=False)
        ]
        (tmp_path / table).write_text("attribute,left,right,relation\n" + "".join(lines))
    np.save("rows.npy", manifold(21_000, 4))
    return [path for path in tmp_path.rglob("*") if path.is_file()]


def actions(command, settings):
    return [
        (one.name, action) for one, action in command.plan(settings).stages if action != "write"
    ]


def test_every_batch_command_has_a_case():
    batch = {kind.command for kind in COMMANDS if issubclass(kind, BatchSettings)}
    assert batch == {"upscale", *(case[0] for case in CASES)}


@pytest.mark.parametrize(("name", "options", "change", "first"), CASES)
def test_the_plan_is_what_then_runs(inputs, client, tmp_path, name, options, change, first):
    (kind,) = (kind for kind in COMMANDS if kind.command == name)
    command, settings = getattr(mi_dask, kind.function or name), kind(**options, out="run")
    if name == "duplicates":
        mi_dask.imitate(mi_dask.ImitateSettings(**CHEAP, target="phog", out="index"), client)
    plan = command.plan(settings)
    assert not (tmp_path / "run").exists()
    command(settings, client)
    report = mi_dask.read_report("run")
    names = [stage["name"] for stage in report.stages]
    assert [(one.name, action) for one, action in plan.stages if action != "write"] == [
        (stage, "compute") for stage in names
    ]

    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    changed = kind(**options | change, out="run")
    with pytest.MonkeyPatch.context() as patch:
        for owner, reader in [(ImageFile, "read_bytes"), (UserArray, "stream")]:
            if name != "sr":  # which checks by content that its model would lose no image
                patch.setattr(owner, reader, None)
        assert actions(command, settings) == [(stage, "reuse") for stage in names]
        foreseen = [stage for stage, action in actions(command, changed) if action == "compute"]
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before
    command(changed, client)
    redone = computed(mi_dask.read_report("run"))
    assert redone[0] == first
    assert redone == foreseen

    for path in inputs:
        os.utime(path, (1, 1))
    assert {action for _, action in actions(command, changed)} == {"reuse if unchanged"}


def test_the_plan_foresees_sizes_and_notices_a_lost_chunk(inputs, client, tmp_path):
    settings = mi_dask.SrSettings(train="scenes", test="tests", patches=3000, out="run")
    foreseen = sum(stage.disk for stage, _ in mi_dask.sr.plan(settings).stages)
    stored = sum(stage["bytes"] for stage in mi_dask.sr(settings, client).stages)
    assert foreseen == pytest.approx(stored, rel=0.5)
    next(tmp_path.glob("run/stages/regressors-*/regressors/c.*")).unlink()
    assert [name for name, action in actions(mi_dask.sr, settings) if action != "reuse"] == [
        "regressors"
    ]


def test_upscale_plans_its_outputs_and_writes_none(inputs, cascade, tmp_path, monkeypatch):
    def planned(**options):
        settings = mi_dask.UpscaleSettings(images="scenes", out="large", **options)
        return [(stage.name, action) for stage, action in mi_dask.upscale.plan(settings).stages]

    monkeypatch.setenv("MI_DASK_CACHE", str(tmp_path / "cache"))
    assert planned() == [("built-in model", "write"), ("outputs", "write")]
    assert planned(model=cascade.report.folder) == [("outputs", "write")]
    assert not (tmp_path / "cache").exists()
    assert not (tmp_path / "large").exists()
