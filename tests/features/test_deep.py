"""Against real pretrained networks, which the first run downloads."""

import numpy as np
import pytest
from PIL import Image
from skimage import data as photographs

from mi_dask.features.catalogue import EDITION, Recipe
from mi_dask.features.picture import Picture

pytestmark = pytest.mark.slow

CAT = np.asarray(Image.fromarray(photographs.chelsea()).resize((224, 224)), np.float32) / 255


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.mark.parametrize(
    ("name", "model"),
    [("resnet50", "microsoft/resnet-50"), ("dinov2-small", "facebook/dinov2-small")],
)
def test_rows_are_the_networks_pooled_output(transformers, name, model):
    import torch

    pixels = (CAT - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    batch = torch.tensor(pixels.transpose(2, 0, 1)[None], dtype=torch.float32)
    expected = transformers.AutoModel.from_pretrained(model)(batch).pooler_output.detach().ravel()
    np.testing.assert_allclose(Recipe(name).extract([Picture(CAT)])[0], expected, atol=2e-3)


def test_object_maps_respond_to_a_cat(transformers):
    (maps,) = Recipe("object-maps").extract([Picture(CAT)])
    names = transformers.AutoConfig.from_pretrained("microsoft/resnet-50").id2label
    assert maps.shape == (21_000,)
    assert "cat" in names[int(maps[:1000].argmax())]


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("resnet50", "9197ab833f54d614"),
        ("object-maps", "9197ab833f54d614"),
        ("dinov2-small", "52ac43a71b5618fe"),
    ],
)
def test_built_in_networks_keep_the_digests_and_rows_of_the_first_release(
    transformers, name, digest
):
    old, new = Recipe(name), Recipe(name, edition=EDITION)
    assert old.digest()[:16] == new.digest()[:16] == digest
    np.testing.assert_array_equal(*(r.extract([Picture(CAT)]) for r in (old, new)))
