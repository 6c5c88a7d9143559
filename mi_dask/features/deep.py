"""Features of pretrained Hugging Face models, on a GPU where there is one."""

import hashlib
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from mi_dask.errors import InputError, RunError, missing_extra
from mi_dask.features.picture import Picture
from mi_dask.features.sift import max_pyramid
from mi_dask.numeric import Array

RESNET = "microsoft/resnet-50"

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_USUAL_SIDE = 224
_LOADING = threading.Lock()


class Network:
    """Sees the whole image, squeezed into its square: cropping would hide the borders."""

    def __init__(self, name: str, *, with_classifier: bool) -> None:
        try:
            import torch
            import transformers
        except ImportError as error:
            raise missing_extra(name, "deep", "The source sift-llc needs none. ") from error
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        auto: Any = (
            transformers.AutoModelForImageClassification
            if with_classifier
            else transformers.AutoModel
        )
        try:
            model = auto.from_pretrained(name, trust_remote_code=False, dtype=torch.float32)
            usage = _IMAGENET | transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
        except (OSError, ValueError) as error:
            raise InputError(
                f"{name} is neither a file nor a Hugging Face image model that can be loaded: "
                f"{str(error).splitlines()[0]}"
            ) from error
        if usage.get("do_normalize") is False:
            usage |= {"image_mean": 0, "image_std": 1}
        if getattr(model.config, "mask_ratio", 0):  # a masked autoencoder hides patches at random
            model.config.mask_ratio = 0
        self._torch, self._bands = (
            torch,
            [2, 1, 0] if usage.get("do_flip_channel_order") else [0, 1, 2],
        )
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = model.eval().to(self._device)
        size = usage.get("crop_size") if usage.get("do_center_crop") else usage.get("size")
        sizes = list(size.values()) if isinstance(size, dict) else [size or _USUAL_SIDE]
        self._side = int(min(sizes))
        self._mean, self._deviation = (np.array(usage[key], np.float32) for key in _IMAGENET)

    def digest(self) -> str:
        """Tells one version of the weights from another."""
        digest = hashlib.sha256(repr((self._side, self._mean, self._deviation)).encode())
        for name, weights in self._model.named_parameters():
            if "pooler" not in name:  # unused here, and random if the file has none
                digest.update(weights.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    def pooled(self, pictures: Sequence[Picture]) -> Array:
        outputs = self.outputs(pictures)
        if outputs.ndim == 4:  # (images, channels, rows, columns)
            return np.asarray(outputs.mean(axis=(2, 3)))
        if outputs.ndim == 3:  # (images, tokens, channels)
            has_summary = any("cls_token" in name for name, _ in self._model.named_parameters())
            return np.asarray(outputs[:, 0] if has_summary else outputs.mean(axis=1))
        return outputs

    def class_maps(self, pictures: Sequence[Picture]) -> Array:
        """The classifier's evidence for every class at every place, pooled over a pyramid."""
        layer = self._model.classifier[-1]
        weights, biases = (part.detach().cpu().numpy() for part in (layer.weight, layer.bias))
        maps = self.outputs(pictures).transpose(0, 2, 3, 1) @ weights.T + biases
        return np.array([np.maximum(max_pyramid(one), 0) for one in maps])

    def outputs(self, pictures: Sequence[Picture]) -> Array:
        if self._device != "cpu":
            try:
                return self._forward(pictures)
            except self._torch.cuda.OutOfMemoryError as error:
                raise RunError(
                    "the GPU is full. Every worker loads the network: use fewer."
                ) from error
        # Batches gain nothing on one core, and would make a row's rounding depend on its batch.
        return np.stack([p.shared(self, lambda p=p: self._forward([p])[0]) for p in pictures])  # type: ignore[misc]

    def _forward(self, pictures: Sequence[Picture]) -> Array:
        pixels = np.stack([picture.rgb(self._side, self._side) for picture in pictures])
        batch = self._torch.from_numpy((pixels[..., self._bands] - self._mean) / self._deviation)
        batch = batch.permute(0, 3, 1, 2).to(self._device)
        with self._torch.inference_mode():
            if hasattr(self._model, "get_image_features"):  # trained beside text, as CLIP is
                output = self._model.get_image_features(pixel_values=batch)
                output = getattr(output, "pooler_output", output)
            else:
                output = self._model.base_model(pixel_values=batch).last_hidden_state
        return np.asarray(output.cpu().numpy())


def network(name: str) -> Network:
    """Loaded once in each process."""
    with _LOADING:
        return _load(name)


@cache
def _load(name: str) -> Network:
    return Network(name, with_classifier=name == RESNET)
