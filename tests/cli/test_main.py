import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import click
import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from support import computed, manifold, quality_of
from untidy import invoke

from mi_dask import SrSettings, read_report, sr
from mi_dask.cli.main import COMMANDS, main
from mi_dask.runtime.folder import claim
from mi_dask.settings.common import BatchSettings

COMMAND = [sys.executable, "-m", "mi_dask"]


@pytest.mark.parametrize("settings", COMMANDS)
def test_help_has_an_example_and_every_option(settings):
    text = invoke(settings.command, "--help").output
    assert f"Example: mi-dask {settings.command}" in text
    for name in settings.model_fields.keys() - set(settings.arguments):
        assert f"--{name.replace('_', '-')} " in text


@pytest.mark.parametrize("settings", COMMANDS)
def test_help_lists_the_clusters_options_apart(settings):
    cluster = invoke(settings.command, "--help").output.partition("\nCluster options:\n")[2]
    expected = "workers scheduler scheduler-file tls-ca-file tls-cert tls-key detach"
    listed = re.findall(r"^  --([\w-]+)", cluster, re.MULTILINE)
    assert listed == (expected.split() if issubclass(settings, BatchSettings) else [])


def test_help_groups_the_commands_and_shows_each_summary_whole(monkeypatch):
    monkeypatch.setitem(main.commands, "new", click.Command("new", help="Do more.\n\nAt length."))
    text = CliRunner().invoke(main, ["--help"], terminal_width=80).output
    sections = [" ".join(section.split()) for section in text.split("\n\n")]
    for settings in COMMANDS:
        summary = " ".join(settings.__doc__.partition("\n\n")[0].split())
        assert sum(f" {settings.command} {summary}" in section for section in sections) == 1
    assert any(re.match(r"Enlarge images: upscale .* sr ", section) for section in sections)
    assert sections[-1] == "Other commands: new Do more."
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("words", [["--help"], ["sr", "--help"]])
def test_help_loads_no_numerical_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "mi_dask", *words]
    imports = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert "click" in imports
    assert not re.search(r"\| +numpy$", imports, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sr", "--patchs", "5"], "--patches"),
        (["sr", "--patches", "lots"], "not a count"),
        (["sr", "--train", "nowhere"], "nowhere does not exist"),
        (["sr", "--config", "nowhere.toml"], "nowhere.toml"),
        (["graph"], "ARRAY is required"),
        (["upscale", "a", "--out", "b", "--seed", "1"], "No such option"),
        (["features", "a", "--seed", "1"], "No such option"),
        (["evaluate", "a", "--labels", "folders", "--part-rows", "5000"], "No such option"),
    ],
)
def test_a_mistake_gets_one_message_and_no_run(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = invoke(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_command_line_overrides_a_config_on_an_existing_cluster(client, tmp_path):
    np.save(tmp_path / "rows.npy", manifold(50))
    (tmp_path / "job.toml").write_text(
        "array = 'rows.npy'\nout = 'run'\nneighbors = 3\nworkers = 1"
    )
    address = client.scheduler.address
    result = invoke(
        "graph", "--config", tmp_path / "job.toml", "--neighbors", 7, "--scheduler", address
    )
    assert result.exit_code == 0
    assert result.stdout.split() == ["dataset", "method", "recall", "rows", "exact", "1.000"]
    assert read_report(tmp_path / "run").settings["neighbors"] == 7


@pytest.mark.slow
def test_a_killed_run_on_one_worker_resumes_to_the_scores_of_two(client, scenes, tmp_path):
    options = {"train": scenes[0], "patches": 5000, "graph": "cells", "part_rows": 3000}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [*COMMAND, "sr", *flags, "--workers=1", f"--out={tmp_path / 'killed'}"]

    process = psutil.Popen(command)
    while not list(tmp_path.glob("killed/stages/graph-*/scratch/parts")):
        assert process.poll() is None
        time.sleep(0.01)
    children = process.children(recursive=True)
    process.kill()
    process.wait()
    subprocess.run(command, check=True)

    resumed = read_report(tmp_path / "killed")
    undisturbed = sr(SrSettings(**options, out=tmp_path / "whole"), client)
    assert computed(resumed) == computed(undisturbed)[3:]
    assert quality_of(resumed) == quality_of(undisturbed)
    assert not [child for child in children if child.is_running() and child.status() != "zombie"]


def test_an_interrupt_that_a_library_swallows_still_stops_the_job(client, tmp_path, monkeypatch):
    def swallowing(*arguments):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        return claim(*arguments)

    monkeypatch.setattr("mi_dask.runtime.job.claim", swallowing)
    np.save(tmp_path / "rows.npy", manifold(50))
    cluster = "--scheduler", client.scheduler.address, "--out", tmp_path / "run"
    result = invoke("graph", tmp_path / "rows.npy", *cluster)
    assert (result.exit_code, result.stderr.splitlines()[-1][:11]) == (1, "interrupted")
