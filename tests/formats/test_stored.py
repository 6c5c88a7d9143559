"""Runs stored by earlier releases must open, whole, and answer as they did.

The archives hold runs of every job on drawn images, and what each answered when it was made.
A new format gets new archives, from `python tests/stored_runs.py`. Old ones never change.
"""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from stored_runs import answers_of, layered_answers_of, learned_answers_of
from support import scene

from mi_dask import InputError, Upscaler, read_report

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return tmp_path


def test_the_questions_are_those_that_the_archives_answered():
    """Pillow draws the images. If it draws them otherwise, the models are not to blame."""
    assert zlib.crc32(np.array([scene(seed) for seed in (0, 1, 2, 50, 51)])) == 0x3133F469


def test_models_answer_as_they_did(stored):
    expected, found = json.loads((stored / "answers.json").read_bytes()), answers_of(stored)
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, abs=2e-3), name


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("l*-*.tar.xz")))
def test_cascades_networks_and_blends_answer_as_they_did(archive, tmp_path):
    ask = layered_answers_of if archive.name.startswith("layers") else learned_answers_of
    shutil.unpack_archive(archive, tmp_path, filter="data")
    expected = json.loads((tmp_path / "answers.json").read_bytes())
    for name, values in ask(tmp_path).items():
        assert values == pytest.approx(expected[name], abs=2e-3), name


def test_reports_open_whole(stored):
    for job in ("sr", "imitate", "rank"):
        written = json.loads((stored / job / "report.json").read_bytes())
        assert (
            vars(read_report(stored / job)).items()
            >= {key: written[key] for key in written.keys() - {"format"}}.items()
        )


def test_a_foreign_or_later_model_is_refused(stored):
    with pytest.raises(InputError, match=r"`mi-dask rank`\. This needs a run of `mi-dask sr`"):
        Upscaler(stored / "rank")
    (stored / "sr/model/model.json").write_text('{"job": "sr", "format": 999}')
    with pytest.raises(InputError, match="Upgrade mi-dask"):
        Upscaler(stored / "sr")
