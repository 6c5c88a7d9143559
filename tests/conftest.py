import os
from pathlib import Path

import pytest
from hypothesis import settings
from support import write_scenes

from mi_dask.runtime.cluster import connect
from mi_dask.runtime.folder import run_folder
from mi_dask.runtime.job import Job, open_run
from mi_dask.settings.sr import SrSettings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def client():
    """A real cluster of two worker processes, started as the commands start theirs."""
    with connect(SrSettings(workers=2), None) as started:
        yield started


@pytest.fixture
def run(client, tmp_path):
    chosen = SrSettings(out=tmp_path / "run")
    with open_run(Job(run_folder(chosen), [], print, []), chosen, client, None) as opened:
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
