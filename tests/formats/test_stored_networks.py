"""A stored model computes its queries by the edition of its recipes."""

import json
import shutil
from pathlib import Path

import pytest
from stored_networks import scores_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("network-*.tar.xz")))
def test_a_model_over_a_network_answers_as_it_did(archive, tmp_path):
    pytest.importorskip("transformers")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    for path in tmp_path.rglob("record.json"):
        path.write_text(path.read_text().replace("/example", tmp_path.as_posix()))
    expected = json.loads((tmp_path / "answers.json").read_bytes())
    assert scores_of(tmp_path) == pytest.approx(expected, abs=1e-4)
