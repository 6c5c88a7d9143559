"""The mobile network: its input, its guard, and its graph against torch on the real weights."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from skimage import data as photographs

from mi_dask import InputError
from mi_dask.features import mobile, mobile_graph
from mi_dask.features.catalogue import Recipe
from mi_dask.features.picture import Picture

CAT = Picture((photographs.chelsea() / 255).astype(np.float32))


@pytest.mark.parametrize("shape", [(300, 451, 3), (1, 1, 1), (2, 512, 3), (160, 90, 1)])
def test_its_input_is_resized_as_pillow_does(shape):
    picture = Picture(np.random.default_rng(0).random(shape, np.float32))
    (planes,) = mobile._planes(picture.pixels, 160)
    np.testing.assert_allclose(planes.transpose(1, 2, 0), picture.rgb(160, 160), atol=1e-5)


def test_a_stored_graph_cannot_read_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.ones(4, np.float32).tofile("private")
    tensor = TensorProto(name="w", dims=[1, 4], data_type=1, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="private")
    pixels, row = (helper.make_tensor_value_info(n, 1, [1, 3, 8, 8]) for n in ("pixels", "row"))
    nodes = [helper.make_node("Identity", ["w"], ["row"])]
    model = helper.make_model(helper.make_graph(nodes, "g", [pixels], [row], [tensor]))
    recipe = Recipe("mobilenet", graph=np.frombuffer(model.SerializeToString(), np.uint8))
    with pytest.raises(InputError, match="refers to other files"):
        recipe.completed().extract([CAT])


def test_a_failed_download_names_the_way_without_one(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(mobile_graph, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"cannot download timm/.*`rich`"):
        Recipe("mobilenet").completed()


def last_layer_by_torch(weights, pixels, strides, swish_from):
    """Follow the paper's table of blocks, with batch normalisation as a layer of its own."""
    import torch
    from torch.nn import functional as F

    w = {name: torch.tensor(values) for name, values in weights.items()}

    def layer(x, conv, norm=None, stride=1):
        kernel, bias = w[f"{conv}.weight"], w.get(f"{conv}.bias")
        x = F.conv2d(
            x, kernel, bias, stride, kernel.shape[2] // 2, 1, x.shape[1] // kernel.shape[1]
        )
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(w[f"{norm}.{part}"] for part in parts)) if norm else x

    x = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    x = F.hardswish(layer(x.permute(2, 0, 1)[None], "conv_stem", "bn1", 2))
    *blocks, last = sorted({name[:10] for name in w if name.startswith("blocks")})
    for number, (b, stride) in enumerate(zip(blocks, strides, strict=True)):
        act = F.hardswish if number >= swish_from else F.relu
        y = act(layer(x, f"{b}.conv_pw", f"{b}.bn1")) if number else x
        y = act(layer(y, f"{b}.conv_dw", f"{b}.bn{2 if number else 1}", int(stride)))
        if f"{b}.se.conv_reduce.bias" in w:
            gate = F.relu(layer(y.mean((2, 3), keepdim=True), f"{b}.se.conv_reduce"))
            y = y * F.hardsigmoid(layer(gate, f"{b}.se.conv_expand"))
        y = (
            layer(y, f"{b}.conv_pwl", f"{b}.bn3")
            if number
            else layer(y, f"{b}.conv_pw", f"{b}.bn2")
        )
        x = x + y if x.shape == y.shape else y
    x = F.hardswish(layer(x, f"{last}.conv", f"{last}.bn1")).mean((2, 3), keepdim=True)
    return F.hardswish(layer(x, "conv_head")).numpy().ravel()


@pytest.mark.slow
@pytest.mark.parametrize("name", mobile.VARIANTS)
def test_the_graph_is_the_network_and_sees_a_cat(name):
    pytest.importorskip("torch")
    size, side, width = mobile.VARIANTS[name]
    table = {"large": ("121211211111211", 6), "small": ("22121111211", 3)}[size]
    weights = mobile_graph.fetch_weights(size)
    expected = last_layer_by_torch(weights, CAT.rgb(side, side), *table)
    scores = weights["classifier.weight"] @ expected + weights["classifier.bias"]
    assert 281 <= scores.argmax() <= 285  # ImageNet's house cats

    (row,) = Recipe(name).completed().extract([CAT])
    assert (row.shape, np.linalg.norm(row)) == ((width,), pytest.approx(1))
    head = row[: len(expected)]
    np.testing.assert_allclose(
        head / np.linalg.norm(head), expected / np.linalg.norm(expected), atol=1e-4
    )
