"""The default features and text search, with the real networks, which the first run downloads."""

import os
import subprocess
import sys

import pytest
from PIL import Image, ImageOps
from skimage import data as photographs

import mi_dask

pytestmark = pytest.mark.slow

WORDS = {"chelsea": "a cat", "coffee": "a cup of coffee", "rocket": "a rocket", "coins": "coins"}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    pytest.importorskip("transformers")
    root = tmp_path_factory.mktemp("photos")
    for folder in ("whole", "edited"):
        (root / folder).mkdir()
    for name in WORDS:
        (image := Image.fromarray(getattr(photographs, name)())).save(root / f"whole/{name}.png")
        edited = ImageOps.mirror(ImageOps.crop(image, 20)).convert("L").reduce(2)
        edited.save(root / f"edited/{name}.png")
    return root


def test_the_default_model_finds_edited_copies_offline_and_without_torch(client, photos, tmp_path):
    mi_dask.imitate(mi_dask.ImitateSettings(images=photos / "whole", out=tmp_path / "run"), client)
    code = (
        "import sys, mi_dask as m;"
        "s = m.SearchSettings(run=sys.argv[1], images=sys.argv[2], top=1);"
        "assert [q == i for q, _, i, _ in m.search(s).rows] == [True] * 4;"
        "assert not {'torch', 'huggingface_hub', 'onnx', 'distributed'} & set(sys.modules)"
    )
    words = [sys.executable, "-c", code, tmp_path / "run", photos / "edited"]
    subprocess.run(words, check=True, env=os.environ | {"HF_HOME": str(tmp_path / "empty")})


def test_words_find_images_that_the_teacher_never_saw(client, photos, tmp_path):
    seen = {"images": photos / "whole", "source": "siglip", "out": tmp_path / "seen"}
    unseen = {"images": photos / "edited", "model": tmp_path / "seen", "out": tmp_path / "unseen"}
    for options in (seen, unseen):
        assert mi_dask.imitate(mi_dask.ImitateSettings(**options), client).details["reads_text"]
        settings = mi_dask.SearchSettings(run=options["out"], text=list(WORDS.values()), top=1)
        found = {image.removesuffix(".png"): q for q, _, image, _ in mi_dask.search(settings).rows}
        assert found == WORDS
