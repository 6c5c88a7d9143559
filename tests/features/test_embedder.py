"""Tiny random models in folders, beside what each gives for what its own processor prepares."""

import json
from dataclasses import replace

import numpy as np
import pytest
from skimage import data as photographs

from mi_dask import InputError
from mi_dask.features.picture import Picture
from mi_dask.inputs.feature_specs import parse_features

pytestmark = pytest.mark.slow

LAYERS = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
}
VIT = LAYERS | {"image_size": 32, "patch_size": 8}
TOWERS = {"vision_config": VIT, "text_config": LAYERS}
STAGES = {"hidden_sizes": [8, 8, 8, 16], "depths": [1, 1, 1, 1]}
SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2, "image_size": 32}
EFFICIENT = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
SQUARE = {"size": {"height": 32, "width": 32}}
CROPPED = {"size": {"shortest_edge": 32}, "crop_size": 32}


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def save(transformers, tmp_path):
    """Writes a model and its processor to `tmp_path`, and returns both."""
    import torch

    def write(architecture="ViTModel", config=VIT, processor="ViT", usage=SQUARE, seed=0):
        torch.manual_seed(seed)
        kind = getattr(transformers, architecture)
        model = kind(kind.config_class(**config)).eval()
        for tensor in model.parameters():  # the usual start leaves some outputs near zero
            torch.nn.init.normal_(tensor, std=0.3)
        prepare = getattr(transformers, f"{processor}ImageProcessor")(**usage)
        for part in (model, prepare):
            part.save_pretrained(tmp_path)
        return model, prepare

    return write


def recipe_of(folder):
    return parse_features([str(folder)])[0].recipe


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def pooled(model, inputs):
    return model(**inputs).pooler_output


def projected(model, inputs):
    return model(**inputs).image_embeds


def beside_text(model, inputs):
    return model.get_image_features(**inputs).pooler_output


def classified(model, inputs):
    """What the classifier is given."""
    given = []
    model.classifier.register_forward_pre_hook(lambda _, arguments: given.extend(arguments))
    model(**inputs)
    return given[0]


def unmasked(model, inputs):
    model.config.mask_ratio = 0.0
    return model.vit(**inputs).last_hidden_state[:, 0]


@pytest.mark.parametrize(
    ("architecture", "config", "processor", "usage", "own"),
    [
        ("CLIPModel", TOWERS, "CLIP", CROPPED, beside_text),
        ("CLIPVisionModel", VIT, "CLIP", CROPPED, pooled),
        ("CLIPVisionModelWithProjection", VIT, "CLIP", CROPPED, projected),
        ("SiglipVisionModel", VIT, "Siglip", SQUARE, pooled),
        ("Siglip2VisionModel", LAYERS, "Siglip2", {"max_num_patches": 16}, pooled),
        ("BeitForImageClassification", VIT, "Beit", SQUARE | {"crop_size": 32}, classified),
        ("Data2VecVisionForImageClassification", VIT, "ViT", SQUARE, classified),
        ("DINOv3ViTModel", VIT, "ViT", SQUARE, pooled),
        ("ViTMAEForPreTraining", VIT | {"decoder_num_hidden_layers": 1}, "ViT", SQUARE, unmasked),
        ("ViTForImageClassification", VIT, "ViT", SQUARE, classified),
        ("DeiTForImageClassification", VIT, "DeiT", SQUARE | {"crop_size": 32}, classified),
        ("IJepaForImageClassification", VIT, "ViT", SQUARE, classified),
        ("SwinForImageClassification", SWIN, "ViT", SQUARE, classified),
        (
            "ConvNextForImageClassification",
            STAGES,
            "ConvNext",
            {"size": 32, "crop_pct": 1},
            classified,
        ),
        (
            "PvtV2ForImageClassification",
            STAGES | {"num_attention_heads": [1] * 4},
            "Pvt",
            SQUARE,
            classified,
        ),
        ("MobileNetV2Model", {"depth_multiplier": 0.25}, "MobileNetV2", CROPPED, pooled),
        ("MobileViTModel", {}, "MobileViT", CROPPED, pooled),
        ("EfficientNetModel", EFFICIENT, "EfficientNet", SQUARE | {"rescale_offset": True}, pooled),
        ("ViTModel", VIT, "ViT", SQUARE | {"rescale_factor": 0.01}, pooled),
        ("ViTModel", VIT, "ViT", SQUARE | {"do_rescale": False, "do_normalize": False}, pooled),
        (
            "ViTModel",
            VIT | {"image_size": [32, 48]},
            "ViT",
            {"size": {"height": 32, "width": 48}},
            pooled,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rows_are_the_models_own_embedding(
    save, tmp_path, architecture, config, processor, usage, own
):
    model, prepare = save(architecture, config, processor, usage)
    height, width = np.broadcast_to(config.get("image_size", 32), 2)
    image = photographs.chelsea()[::9, ::9][:height, :width]
    expected = own(model, prepare(image, return_tensors="pt")).detach().numpy().ravel()
    (row,) = recipe_of(tmp_path).extract([Picture(image / np.float32(255))])
    np.testing.assert_allclose(row, expected, atol=1e-4 * np.abs(expected).max())


def test_dinov3_needs_no_torchvision(save, tmp_path):
    save("DINOv3ViTModel")
    picture = Picture(photographs.chelsea() / np.float32(255))
    expected = recipe_of(tmp_path).extract([picture])
    usage = {"image_processor_type": "DINOv3ViTImageProcessorFast", "default_to_square": True}
    edit(tmp_path / "preprocessor_config.json", **usage, crop_size=None, do_center_crop=None)
    np.testing.assert_allclose(recipe_of(tmp_path).extract([picture]), expected, atol=1e-5)


def test_the_digest_follows_what_the_rows_follow_and_not_the_folder(
    save, tmp_path, tmp_path_factory
):
    model, prepare = save("ResNetModel", STAGES)
    digests = [recipe_of(tmp_path).digest()]
    for part in (model, prepare):
        part.save_pretrained(elsewhere := tmp_path_factory.getbasetemp() / "elsewhere")
    edit(elsewhere / "config.json", transformers_version="4.56.0")
    assert recipe_of(elsewhere).digest() == digests[0]

    for tensor in (next(model.parameters()), next(model.buffers())):
        tensor.data += 1
        model.save_pretrained(tmp_path)
        digests.append(recipe_of(tmp_path).digest())
    edit(tmp_path / "config.json", hidden_act="gelu")
    digests.append(recipe_of(tmp_path).digest())
    edit(tmp_path / "preprocessor_config.json", rescale_factor=0.01)
    assert len({*digests, recipe_of(tmp_path).digest()}) == 5


def test_a_pooler_that_the_checkpoint_lacks_changes_no_digest(save, tmp_path):
    save("ViTForImageClassification")
    first = recipe_of(tmp_path).digest()
    (tmp_path / "README.md").touch()  # so that it is loaded again
    assert recipe_of(tmp_path).digest() == first


def test_weights_that_change_during_a_run_stop_it(save, tmp_path):
    save()
    recipe = recipe_of(tmp_path)
    stamped = replace(recipe, stamp=recipe.digest())
    assert stamped.width() == 16
    save(seed=1)
    with pytest.raises(InputError, match="changed while it was in use"):
        stamped.width()


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("config.json", {"num_hidden_layers": 2}, "lacks 16 weights"),
        ("config.json", {"intermediate_size": 4}, "lacks 3 weights"),
        ("config.json", {"pretrained_cfg": {}}, "timm"),
        ("config.json", {"model_type": "novel", "architectures": ["NovelModel"]}, "novel"),
        ("config.json", "{}", "Unrecognized"),
        ("model.safetensors", "cut short", "header"),
        ("preprocessor_config.json", {"sampling_rate": 16000}, "sound"),
        ("preprocessor_config.json", {"size": 64}, "size"),
        ("preprocessor_config.json", None, "no preprocessor_config.json"),
    ],
)
def test_a_folder_that_cannot_work_is_refused(save, tmp_path, name, change, reason):
    save()
    if isinstance(change, dict):
        edit(tmp_path / name, **change)
    elif change:
        (tmp_path / name).write_text(change)
    else:
        (tmp_path / name).unlink()
    with pytest.raises(InputError, match=f"Hugging Face image model that can be used: .*{reason}"):
        recipe_of(tmp_path).width()


def test_a_model_without_an_embedding_is_refused(save, tmp_path):
    save("SiglipVisionModel", VIT | {"vision_use_head": False})
    with pytest.raises(InputError, match="SiglipVisionModel has no embedding of a whole image"):
        recipe_of(tmp_path).width()
