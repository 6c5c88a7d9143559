import os
from pathlib import Path
from types import SimpleNamespace

import dask
import pytest
import untidy
from hypothesis import Phase, settings
from support import write_scenes

from mi_dask import UpscaleSettings, sr, upscale
from mi_dask.runtime.cluster.connection import connect
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Job, open_run
from mi_dask.runtime.pipeline import Step
from mi_dask.settings.sr import SrSettings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    phases=[Phase.generate],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def client():
    """A real cluster of two worker processes, started as the commands start theirs."""
    with connect(SrSettings(workers=2), None) as started:
        own = started.security  # so that a command can name this cluster by its address
        tls = {"ca-file": own.tls_ca_file, "client.cert": own.tls_client_cert}
        tls["client.key"] = own.tls_client_key
        with dask.config.set({f"distributed.comm.tls.{name}": pem for name, pem in tls.items()}):
            yield started


@pytest.fixture
def run(client, tmp_path):
    chosen = SrSettings(out=tmp_path / "run")
    with open_run(Job(run_folder(chosen), [], Step(print)), chosen, client, None) as opened:
        yield opened


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("MI_DASK_DATA", default)).resolve()
    if not folder.is_dir():
        pytest.skip("set MI_DASK_DATA to the folder of public data sets")
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Folders of drawn images to train and to test on."""
    root = tmp_path_factory.mktemp("scenes")
    return write_scenes(root / "train", range(6)), write_scenes(root / "shapes", range(6, 8))


@pytest.fixture(scope="session")
def cascade(client, scenes, tmp_path_factory):
    """A small x3 run of the methods that train in layers."""
    methods = "bicubic,anchored,cascade,ensemble"
    options = {"train": scenes[0], "test": scenes[1], "patches": 40_000, "method": methods}
    report = sr(SrSettings(**options, out=tmp_path_factory.mktemp("cascade")), client)
    return SimpleNamespace(options=options, report=report)


@pytest.fixture(scope="session")
def toured(client, tmp_path_factory):
    """Every command, as run on an untidy folder."""
    root = tmp_path_factory.mktemp("tour")
    names = untidy.write_folder(root)
    before = {path: path.read_bytes() for path in root.rglob("*.*")}
    commands = untidy.commands(root, root / "images").items()
    results = {name: untidy.run(client, name, words, root / name) for name, words in commands}
    return SimpleNamespace(root=root, names=names, before=before, results=results)


@pytest.fixture
def enlarge(cascade, tmp_path):
    """Runs `upscale` with that model, into the folder `out`."""

    def run(images, client=None, **changes):
        options = {"model": cascade.report.folder, "out": tmp_path / "out"} | changes
        return upscale(UpscaleSettings(images=images, **options), client)

    return run
