"""Readers finish on the model that they opened, and what nobody reads is deleted."""

import json
import pickle
import subprocess
import sys
import time
import uuid
from pathlib import Path

import numpy as np
import pytest
from support import scene
from upath import UPath

from mi_dask import ImageIndex, Progress, RunError, Upscaler, UpscaleSettings, upscale
from mi_dask.inputs.feature_specs import parse_features
from mi_dask.ranking.model import RankModel
from mi_dask.runtime.run import Run
from mi_dask.runtime.status import Monitor, Status
from mi_dask.runtime.tasks import Tasks
from mi_dask.store import holds, models, storage
from mi_dask.superres.model import open_model

IMAGE = scene(0)[:9, :9] / np.float32(255)
READERS = {
    "index": ("imitate", ImageIndex, lambda index: index.search(index.points_of([3]))[1]),
    "ranker": ("rank", RankModel, lambda model: model.ranker(model.attributes[0]).weights),
    "examples": ("sr", lambda run: Upscaler(run, "jor-mi"), lambda one: one.enlarge(IMAGE)),
    "layers": ("sr", lambda run: open_model(run, "anchored"), lambda m: m.load().enlarge(IMAGE)),
    "features": (
        "features",
        lambda run: parse_features([run]),
        lambda f: f[0].array.read(np.s_[0:9]),
    ),
}


def copied(run, place):
    for name in storage.file_sizes(UPath(run)):
        if not name.startswith(("stages", "status")):
            storage.write_atomically(place / name, Path(run, name).read_bytes())
    return place


def retrain(folder):
    """End as a job does, with every folder of the model under a new name."""
    run = Run(folder, Tasks(None, Progress()), 0, Monitor(folder, Status("sr", "x"), Progress()))
    text = json.dumps(run.stored_model())
    for name in models.folders_in(run.stored_model()):
        new = name[:-16] + uuid.uuid4().hex[:16]
        copied_from, text = folder / "model" / name, text.replace(name, new)
        for file in storage.file_sizes(copied_from):
            content = storage.read_bytes(copied_from / file)
            storage.write_atomically(folder / "model" / new / file, content)
    storage.remove(folder / "features.zarr")
    run.publish_model(json.loads(text)["job"], json.loads(text))
    run.drop_superseded()


def versions(run):
    folders = {name.split("/")[0] for name in storage.file_sizes(run / "model") if "/" in name}
    return -(-len(folders) // len(models.folders_in(models.stored_manifest(run))))


@pytest.mark.parametrize(("job", "opened", "ask"), READERS.values(), ids=READERS)
def test_a_reader_outlasts_several_retrainings(toured, tmp_path, job, opened, ask):
    run = copied(toured.root / job, UPath(tmp_path))
    expected, reader = ask(opened(str(toured.root / job))), opened(str(run))
    for _ in range(2):
        retrain(run)
    assert versions(run) == 2
    np.testing.assert_array_equal(ask(reader), expected)
    del reader
    retrain(run)
    assert versions(run) == 1


@pytest.mark.parametrize("receiver", ["worker", "driver", "scheduler"])
def test_a_model_that_was_sent_is_held_only_where_it_is_needed(toured, tmp_path, receiver):
    run = copied(toured.root / "sr", UPath(tmp_path))
    sent = pickle.loads(pickle.dumps(open_model(str(run), "jor-mi")))
    if receiver == "worker":
        sent.load()
    elif receiver == "driver":
        holds.take_received_holds()
    retrain(run)
    assert sent.folders[0].exists() == (receiver != "scheduler")


def test_a_job_on_a_cluster_lets_go_when_it_ends(toured, client, tmp_path):
    run, image = copied(toured.root / "sr", UPath(tmp_path / "run")), toured.root / "images/a/0.png"

    class Retraining(Progress):
        def start(self, label, total):
            retrain(run)

    settings = UpscaleSettings(images=image, model=str(run), out=tmp_path / "large")
    assert upscale(settings, client, Retraining()).rows == [("0.png", "0.png", "written")]
    wait_until(lambda: retrain(run) or versions(run) == 1, tries=20)


def test_a_reader_in_another_process_holds_until_it_is_killed(toured, tmp_path):
    run = copied(toured.root / "imitate", UPath(tmp_path))
    code = "import sys, mi_dask; index = mi_dask.ImageIndex(sys.argv[1]); print(); input()"
    words = [sys.executable, "-u", "-c", code, tmp_path]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        retrain(run)
        assert versions(run) == 2
        reader.kill()
    retrain(run)
    assert versions(run) == 1


def test_a_model_that_is_replaced_while_it_is_opened_is_opened_anew(toured, tmp_path, monkeypatch):
    run = copied(toured.root / "imitate", UPath(tmp_path))

    def late(folders):
        monkeypatch.undo()
        retrain(run)
        return holds.Hold(folders)

    monkeypatch.setattr(models, "Hold", late)
    assert len(ImageIndex(str(run))) == len(toured.names)


@pytest.fixture
def remote(toured):
    run = copied(toured.root / "imitate", UPath(f"memory://{uuid.uuid4().hex}/run"))
    yield run
    storage.remove(run)


def expire(run):
    for lease in (run / "model").glob("*.lease"):
        storage.write_json(lease, time.time() - 25 * 3600)


def wait_until(condition, tries=3000):
    for _ in range(tries):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def test_an_object_store_keeps_a_replaced_model_for_a_day(remote):
    index = ImageIndex(str(remote))
    for _ in range(2):
        retrain(remote)
    index.points_of([0])
    expire(remote)
    retrain(remote)
    assert (versions(remote), len(list((remote / "model").glob("*.lease")))) == (2, 1)
    with pytest.raises(RunError, match="Open the model again"):
        index.points_of([0])


@pytest.mark.parametrize("may_write", [True, False])
def test_a_reader_of_an_object_store_lasts_longer_than_that(remote, monkeypatch, may_write):
    monkeypatch.setattr(holds, "_RENEWAL_SECONDS", 0.02)
    retrain(remote)
    expire(remote)
    first = next((remote / "model").glob("*.lease")).with_suffix("")
    if not may_write:
        monkeypatch.setattr(holds, "_renew", lambda _: 1 / 0)
    rows = holds.Hold([first]).rows(first, "points")
    copies = rows.hold._copies
    expected, lease = rows[:], first.with_suffix(".lease")
    wait_until(lambda: copies or storage.read_json(lease) > time.time() - 3600)
    holds.remove_unless_held(first)
    assert first.exists() == may_write
    np.testing.assert_array_equal(rows[:], expected)
    np.testing.assert_array_equal(rows.at(np.array([1])), expected[1:2])
    del rows
    wait_until(lambda: not any(copy.exists() for copy in copies.values()))
