"""Arrays that stand for the features of a collection."""

import numpy as np
import pytest
import zarr
from support import two_views

from mi_dask import ImitateSettings, SearchSettings, imitate, search

TARGET, SOURCE, _ = two_views(200)


@pytest.mark.parametrize("solver", ["chunked", "eigenfunction"])
def test_a_large_offset_in_float64_changes_no_answer(client, tmp_path, solver):
    def answers(offset):
        files = {name: tmp_path / f"{name}.npy" for name in ("target", "source")}
        np.save(files["target"], TARGET - offset)
        np.save(files["source"], SOURCE + offset)
        options = {"distance": "euclidean", "method": "mi", "solver": solver}
        imitate(ImitateSettings(**files, **options, out=tmp_path / "run"), client)
        return search(SearchSettings(run=tmp_path / "run", images=files["target"], top=3)).rows

    plain, moved = answers(1e3), answers(1e9)
    assert [row[:3] for row in moved] == [row[:3] for row in plain]
    assert [row[3] for row in moved] == pytest.approx([row[3] for row in plain], abs=1e-3)


def test_unwritten_chunks_get_a_notice(client, tmp_path):
    np.save(tmp_path / "target.npy", TARGET[:20])
    zarr.create_array(tmp_path / "half.zarr", shape=(20, 20), chunks=(5, 20), dtype="f4")[:10] = 1
    files = {"target": tmp_path / "target.npy", "source": tmp_path / "half.zarr"}
    report = imitate(ImitateSettings(**files, method="mi", out=tmp_path / "run"), client)
    assert "half.zarr lacks 2 of its 4 chunks" in report.notes[0]
