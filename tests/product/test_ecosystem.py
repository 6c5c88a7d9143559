import asyncio
import sys
from importlib import metadata

import fsspec
import numpy as np
import pytest
from distributed import Client
from support import manifold

from mi_dask import GraphSettings, InputError, graph
from mi_dask.features.embedder import Embedder
from mi_dask.features.parts import detector_digest
from mi_dask.store.storage import locate

NEEDS = {
    "deep": ("transformers", lambda: Embedder("any/model")),
    "faces": ("dlib", lambda: detector_digest("any.dat")),
    "s3": ("s3fs", lambda: locate("s3://bucket/key")),
}


@pytest.mark.parametrize("extra", NEEDS)
def test_a_missing_extra_is_named_with_its_install_command(extra, monkeypatch):
    module, use = NEEDS[extra]
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules[fsspec.get_filesystem_class.__module__]._registry, "s3", False)
    with pytest.raises(InputError, match=rf"pip install (?=.*file://).*\[{extra}\]"):
        use()
    assert extra in metadata.metadata("mi-dask").get_all("Provides-Extra")


def test_a_notebooks_client_does_the_work_and_stays_open(tmp_path):
    np.save(tmp_path / "rows.npy", manifold(100))

    async def cell():  # a notebook's code runs inside an event loop
        with Client(processes=False, n_workers=1, dashboard_address=None) as client:
            report = graph(GraphSettings(array=tmp_path / "rows.npy", out=tmp_path / "run"))
            return report, client.status, client.cluster.workers[0].state.executed_count

    report, status, tasks = asyncio.run(cell())
    assert (report.value("rows", "exact", "recall"), status) == (1, "running")
    assert tasks > 0
