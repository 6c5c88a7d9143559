import os
import signal
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest
from support import manifold
from upath import UPath

import mi_dask
from mi_dask import GraphSettings, InputError, RunError
from mi_dask.runtime import status
from mi_dask.store.rows import Layout, Rows


def interrupted_stage(run, calls):
    """A stage of four writing tasks, whose first try dies after them."""

    def build(folder):
        rows = Rows.create(folder / "rows", (8,), np.int64, Layout(2, 2))

        def write(block):
            (calls / os.urandom(8).hex()).touch()
            rows.write(block.start, np.arange(8)[block])
            return np.array([block.start])

        total = run.tasks.fold("writing", write, rows.blocks())
        if len(list(calls.iterdir())) == 4 and not (folder / "scratch/died").exists():
            (folder / "scratch/died").touch()
            raise KeyboardInterrupt
        return {"total": int(total[0])}

    calls.mkdir()
    with pytest.raises(KeyboardInterrupt):
        run.stage("long", None, build)
    return build, next(run.folder.glob("stages/long-*"))


@pytest.mark.parametrize(
    ("lost", "repeated"), [(None, 0), ("scratch/journal/1-*-2", 1), ("rows/c.1", 4)]
)
def test_resuming_a_stage_repeats_only_what_was_lost(run, tmp_path, lost, repeated):
    build, folder = interrupted_stage(run, tmp_path / "calls")
    if lost:
        next(folder.glob(lost)).unlink()
    assert run.stage("long", None, build).facts == {"total": 12}
    assert Rows.open(folder / "rows")[0:8].tolist() == list(range(8))
    assert len(list((tmp_path / "calls").iterdir())) == 4 + repeated


def test_status_tells_how_a_job_ended(client, tmp_path):
    asked = mi_dask.StatusSettings(run=tmp_path / "run")
    with pytest.raises(InputError, match="no job"):
        mi_dask.status(asked)
    np.save(tmp_path / "rows.npy", np.full((9, 2), np.nan))
    settings = GraphSettings(array=tmp_path / "rows.npy", out=tmp_path / "run")
    with pytest.raises(InputError):
        mi_dask.graph(settings, client)
    assert (mi_dask.status(asked).state, mi_dask.status(asked).error[:8]) == ("failed", "row 0 of")

    np.save(tmp_path / "rows.npy", manifold(50))
    mi_dask.graph.submit(settings, client)
    while mi_dask.status(asked).state in status.ACTIVE:
        time.sleep(0.1)
    assert (mi_dask.status(asked).state, mi_dask.status(asked).stages) == (
        "done",
        ["rows", "graph"],
    )


def test_a_cancelled_job_records_no_further_stage(run):
    status.request_cancel(run.folder, run.monitor.status)
    with pytest.raises(RunError, match="cancelled"):
        run.stage("next", None, lambda _: {})


def test_in_an_object_store_a_live_job_keeps_its_run_and_a_silent_one_loses_it(monkeypatch):
    monkeypatch.setattr(status, "_BEAT_SECONDS", 0.1)
    folder, progress = UPath("memory://leases/run"), mi_dask.Progress()
    with status.monitoring(folder, status.Status("sr", "first"), progress):
        with (
            pytest.raises(InputError, match="another job"),
            status.monitoring(folder, status.Status("sr", "second"), progress),
        ):
            pass
        assert status.read_status(folder).job == "first"

    silent = status.Status("sr", "silent", host="elsewhere")
    status.write_status(folder, silent)
    with (
        status.monitoring(folder, status.Status("sr", "next"), progress),
        pytest.raises(RunError, match="taken over"),
    ):
        status.Monitor(folder, silent, progress).confirm()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "whole_group"), [(signal.SIGINT, True), (signal.SIGTERM, False)]
)
def test_an_interrupt_leaves_no_process_behind(tmp_path, number, whole_group):
    with (tmp_path / "log").open("wb") as log:
        command = [sys.executable, "-m", "mi_dask", "sr", f"--out={tmp_path}/run"]
        # As at a terminal. A shell's background job would pass on that it ignores the signal.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        process = psutil.Popen(command, stderr=log, start_new_session=True, preexec_fn=heed)
    while not list(tmp_path.glob("run/stages/images-*/stage.json")):
        assert process.poll() is None
        time.sleep(0.05)
    children = process.children(recursive=True)
    (os.killpg if whole_group else os.kill)(process.pid, number)
    assert process.wait(60) == 1
    assert not [child for child in psutil.wait_procs(children, 5)[1] if child.status() != "zombie"]
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert mi_dask.status(mi_dask.StatusSettings(run=tmp_path / "run")).state == "interrupted"
