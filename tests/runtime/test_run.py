import os
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
from upath import UPath

from mi_dask import GraphSettings, InputError, RunError, SrSettings
from mi_dask.cli.main import COMMANDS
from mi_dask.errors import DamagedError
from mi_dask.runtime.cluster import checks
from mi_dask.runtime.cluster.checks import check_workers
from mi_dask.runtime.folder import check_outside, run_folder
from mi_dask.runtime.job import Job, open_run
from mi_dask.runtime.pipeline import Step
from mi_dask.store.rows import load, save
from mi_dask.store.storage import redact, write_json


def job_in(folder):
    return Job(UPath(folder), [], Step(print))


def build(folder):
    save(folder / "values", np.arange(5))
    return {"answer": (4, 2)}


def test_a_stage_is_reused_until_its_inputs_change(run):
    stages = [replace(run, stages=[]).stage("a", key, build) for key in "xxy"]
    assert [stage.reused for stage in stages] == [False, True, False]
    assert stages[0].facts == stages[1].facts == {"answer": [4, 2]}


def test_a_stage_is_not_reused_with_another_seed_or_other_code(run, monkeypatch):
    run.stage("a", None, build)
    assert not replace(run, stages=[], seed=1).stage("a", None, build).reused
    monkeypatch.setattr("mi_dask.runtime.run.code_digest", lambda: "upgraded")
    assert not replace(run, stages=[]).stage("a", None, build).reused


def test_an_unfinished_or_incomplete_stage_is_rebuilt(run):
    def fail(folder):
        build(folder)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.stage("a", None, fail)
    stage = run.stage("a", None, build)
    assert not stage.reused
    (stage.folder / ".DS_Store").write_text("litter")
    assert replace(run, stages=[]).stage("a", None, build).reused
    (stage.folder / "values" / "c.0").unlink()
    assert not replace(run, stages=[]).stage("a", None, build).reused
    assert load(stage.folder / "values")[4] == 4


def test_a_stage_found_to_be_damaged_is_rebuilt_next_time(client, tmp_path):
    def read():
        with open_run(job_in(tmp_path), SrSettings(), client, None) as run:
            return load(run.stage("a", None, build).folder / "values")

    read()
    chunk = next(tmp_path.rglob("c.0"))
    chunk.write_bytes(b"\xff" + chunk.read_bytes()[1:])
    with pytest.raises(DamagedError):
        read()
    assert read().tolist() == [0, 1, 2, 3, 4]


def test_only_superseded_stages_are_dropped(run):
    old = run.stage("a", "old", build)
    run.stages.clear()
    new = run.stage("a", "new", build)
    (run.folder / "stages" / "mine.txt").write_text("kept")
    run.drop_superseded()
    assert not old.folder.exists()
    assert {path.name for path in (run.folder / "stages").iterdir()} == {new.identity, "mine.txt"}


def test_a_folder_that_is_not_this_jobs_is_refused(run, client, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for folder, settings, message in [
        (tmp_path, SrSettings(), "not mi-dask's"),
        (tmp_path / "report.html", SrSettings(), "cannot write"),
        (run.folder, GraphSettings(array="a.npy"), "is a run of `mi-dask sr`"),
        (run.folder, SrSettings(), "another job"),
    ]:
        with (
            pytest.raises(InputError, match=message),
            open_run(job_in(folder), settings, client, None),
        ):
            pass
    assert (tmp_path / "report.html").read_text() == "mine"


def test_default_folders_differ_with_results_and_not_with_the_cluster():
    assert run_folder(SrSettings(workers=1)) == run_folder(SrSettings(workers=2))
    assert run_folder(SrSettings(seed=1)) != run_folder(SrSettings(seed=2))


FORMER = {"target": "rich", "source": "resnet50"}  # that release's defaults


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ({"patches": "5e4"}, "sr-f3b3f0"),
        ({"images": "a"}, "features-8d185c"),
        ({"images": "a", "seed": 1} | FORMER, "imitate-9b7bdb"),
        ({"images": "a", "labels": "folders"} | FORMER, "evaluate-89ac38"),
        ({"images": "a", "train": "b.csv"}, "rank-5301e3"),
        ({"array": "a.npy"}, "graph-3757eb"),
    ],
)
def test_default_folders_are_those_of_the_first_release(words, name):
    (kind,) = (kind for kind in COMMANDS if kind.command == name.partition("-")[0])

    class Later(kind):
        novelty: float = 0.5

    allowed = {"overwrite": True} if "overwrite" in kind.model_fields else {}
    assert run_folder(Later(**words, **allowed)).name == name
    assert run_folder(Later(**words, novelty=1)).name != name


def test_results_combine_in_their_order_whichever_ends_first(run):
    def late(number):
        time.sleep(0.2 * (number == 0))
        return [number]

    assert run.tasks.fold("counting", late, range(20)) == list(range(20))


def test_a_task_survives_its_workers_death(run, tmp_path):
    def die_once(flag):
        if not flag.exists():
            flag.touch()
            os._exit(1)
        return "done"

    assert run.tasks.map("dying", die_once, [tmp_path / "flag"]) == ["done"]
    run.tasks.client.wait_for_workers(2)


def test_a_worker_that_cannot_see_the_run_is_named(client):
    job = job_in("memory://only-here")
    write_json(job.folder / "status.json", {"job": "mine"})
    with pytest.raises(RunError, match=r"worker tls://127\.0\.0\.1:\d+: it cannot see"):
        check_workers(client, job.requirements("mine"))


def test_a_worker_with_other_source_under_the_same_version_is_named(run, monkeypatch):
    monkeypatch.setattr(checks, "source_digest", lambda: "edited")
    requirements = job_in(run.folder).requirements(run.monitor.status.job)
    with pytest.raises(RunError, match=r"it has mi-dask source \w+, and the client edited"):
        check_workers(run.tasks.client, requirements)


def test_a_local_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [s for p in processes if p.status() != "zombie" for s in p.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr+et@bucket/a", "s3://bucket/a"),
        ("https://me:p@ss@example.org/b.png?signature=1", "https://example.org/b.png"),
        ("abfs://box/a?sig=1", "abfs://box/a"),
        ("http://example.org:80/icon@2x.png", "http://example.org:80/icon@2x.png"),
        ("s3://bucket/icon@2x.png", "s3://bucket/icon@2x.png"),
    ],
)
def test_secrets_in_urls_are_dropped(url, shown):
    assert redact(f"at {url} now") == f"at {shown} now"


def test_inputs_and_runs_may_be_in_different_stores(tmp_path):
    check_outside(UPath("memory://run"), UPath(tmp_path))
    check_outside(UPath(tmp_path), UPath(tmp_path / "models"))
    with pytest.raises(InputError, match="would replace"):
        check_outside(UPath("memory://run"), UPath("memory://run/model/a.npy"))
