"""A model that has been harmed answers as before or is refused, and never runs what it holds."""

import json
import pickle
import shutil
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr
from support import scene

from mi_dask import ImageIndex, InputError, RunError, Upscaler
from mi_dask.inputs.arrays import open_array
from mi_dask.ranking.model import RankModel
from mi_dask.superres.model import _cached_layer

HERE = Path(__file__).parent


def rank(run):
    model = RankModel(run)
    lefts, rights = model.embed(np.arange(2 * model.width).reshape(2, -1))[:, None]
    return model.margins("bright", lefts, rights, None)


def search(run):
    index = ImageIndex(run)
    return index.search(index.embed(np.arange(index.width)))[1]


def enlarge(run, method):
    _cached_layer.cache_clear()  # or only the first question would read a layer's files
    return Upscaler(run, method, threads=1).enlarge(scene(0)[:12, :12] / 255)


# The archive, the job, the question, and the folder of the model that the answer depends on.
QUESTIONS = {
    "rank": ("format-1", "rank", rank, "rankers-*"),
    "imitate": ("format-1", "imitate", search, "index-*"),
    "jor": ("format-1", "sr", lambda run: enlarge(run, "jor-mi"), "index-jor-mi-*"),
    "anchored": ("layers-1", "sr", lambda run: enlarge(run, "anchored"), "layer-1-*"),
}


def harmed(path):
    content = path.read_bytes()
    yield content[: len(content) // 2]
    yield pickle.dumps(print)
    if path.suffix != ".json":
        yield bytes([content[0] ^ 1]) + content[1:]
    elif isinstance(values := json.loads(content), dict):
        yield b"[]"
        for key in values if path.name != "zarr.json" else ["shape", "codecs"]:
            yield json.dumps(values | {key: [[7]]}).encode()


@pytest.mark.parametrize(("archive", "job", "ask", "read"), QUESTIONS.values(), ids=QUESTIONS)
def test_no_harm_to_any_file_changes_the_answer(archive, job, ask, read, tmp_path):
    shutil.unpack_archive(HERE / f"{archive}.tar.xz", tmp_path, filter="data")
    model, expected = tmp_path / job / "model", ask(tmp_path / job)
    files = [
        path
        for number, path in enumerate(sorted(model.rglob("*")))
        if path.is_file() and (path.name != "zarr.json" or number % 4 == 0)
    ]
    refused = set()
    for path in files:
        whole = path.read_bytes()
        for content in list(harmed(path)):
            path.write_bytes(content)
            try:
                np.testing.assert_array_equal(ask(tmp_path / job), expected, str(path))
            except (InputError, RunError):
                refused.add(path)
        path.write_bytes(whole)
    needed = {model / "model.json", *model.glob(f"{read}/**/*")}
    assert refused == {path for path in files if path in needed and path.name != "stage.json"}


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickles_in_arrays_are_never_loaded(tmp_path):
    trap = Trap(tmp_path / "sprung")
    np.save(tmp_path / "x.npy", np.array([[trap]]))
    options = {"shape": (1, 1), "dtype": "f4", "zarr_format": 2, "compressors": numcodecs.Pickle()}
    zarr.create_array(tmp_path / "x.zarr", **options)
    (tmp_path / "x.zarr/0.0").write_bytes(pickle.dumps(trap))
    for name in ("x.npy", "x.zarr"):
        with pytest.raises(InputError, match="pickle"):
            open_array(str(tmp_path / name)).read(slice(0, 1))
    assert not trap.path.exists()
