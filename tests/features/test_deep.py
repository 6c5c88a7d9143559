"""Against real pretrained networks, which the first run downloads."""

import numpy as np
import pytest
from PIL import Image
from skimage import data as photographs

from mi_dask import InputError
from mi_dask.features.catalogue import Recipe
from mi_dask.features.picture import Picture
from mi_dask.io.feature_specs import parse_features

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


def test_a_folder_is_a_model_and_its_weights_are_its_identity(transformers, tmp_path):
    config = transformers.ViTConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=8,
        image_size=32,
    )
    recipes = []
    for folder in (tmp_path / "a", tmp_path / "b"):
        transformers.ViTForImageClassification(config).save_pretrained(folder)
        (folder / "preprocessor_config.json").write_text('{"size": 32}')
        recipes.append(parse_features([str(folder)])[0].recipe)
    assert recipes[0].width() == 16
    assert recipes[0].digest() != recipes[1].digest()


def test_a_folder_without_a_model_is_refused(transformers, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(InputError, match="Hugging Face image model"):
        parse_features([str(tmp_path)])[0].recipe.width()
