"""Features from pretrained Hugging Face models, run on a GPU where there is one."""

import hashlib
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from mi_dask.errors import InputError, RunError, missing_extra
from mi_dask.features.picture import Picture
from mi_dask.features.sift import max_pyramid
from mi_dask.numeric import Array

RESNET = "microsoft/resnet-50"
USUAL_SIDE = 224

_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}
_LOADING = threading.Lock()
_LOADED: dict[tuple[str, type], tuple[object, "Network"]] = {}


class Network(ABC):
    """A network computes features with a pretrained image model.

    It sees the whole image, squeezed into its input size: cropping would hide the borders.
    """

    def __init__(self, name: str) -> None:
        try:
            import torch
            import transformers
        except ImportError as error:
            raise missing_extra(name, "deep", "`--source none` needs no extra. ") from error
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._torch, self._transformers = torch, transformers
        try:
            self._load(name)
        except MemoryError:
            raise
        except Exception as error:  # each architecture and file format fails in its own way
            reason = first_sentence(error)
            remedy = "Check its name" if isinstance(error, OSError) else "Choose another"
            raise InputError(
                f"{name} is neither a file nor a Hugging Face image model that can be used: "
                f"{reason}. {remedy}, or give its features as an array."
            ) from error
        self._model: Any = self._model.to("cuda" if torch.cuda.is_available() else "cpu")

    @cached_property
    def digest(self) -> str:
        """Return a hash that tells one version of the model from another."""
        settings, tensors = self._identity()
        digest = hashlib.sha256(settings.encode())
        for tensor in tensors:
            digest.update(tensor.detach().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    @property
    def reads_text(self) -> bool:
        """Return whether it can embed words in the space of its images."""
        return False

    def rows(self, pictures: Sequence[Picture]) -> Array:
        """Return the features of the pictures, as (pictures, width)."""
        return self.outputs(pictures)

    def outputs(self, pictures: Sequence[Picture]) -> Array:
        """Return the model's output for each picture, stacked along the first axis."""
        if self._model.device.type != "cpu":
            try:
                return self._forward(pictures)
            except self._torch.cuda.OutOfMemoryError as error:
                raise RunError(
                    "the GPU is full. Every worker loads the network: use fewer."
                ) from error
        # Batches gain nothing on one core, and would make a row's rounding depend on its batch.
        return np.stack([p.shared(self, lambda p=p: self._forward([p])[0]) for p in pictures])  # type: ignore[misc]

    @abstractmethod
    def _load(self, name: str) -> None:
        """Set `_model`, on the CPU. Any error becomes the reason why the model is refused."""

    @abstractmethod
    def _identity(self) -> tuple[str, list[Any]]:
        """Return the settings and the tensors that make up the digest."""

    @abstractmethod
    def _forward(self, pictures: Sequence[Picture]) -> Array: ...


class Backbone(Network):
    """A backbone pools a network's last hidden state, which suits those with built-in names.

    Recipes of edition 1 use it for every network, so neither its rows nor its digest may change.
    """

    def rows(self, pictures: Sequence[Picture]) -> Array:
        outputs = self.outputs(pictures)
        if outputs.ndim == 4:  # (images, channels, rows, columns)
            return np.asarray(outputs.mean(axis=(2, 3)))
        if outputs.ndim == 3:  # (images, tokens, channels)
            has_summary = any("cls_token" in name for name, _ in self._model.named_parameters())
            return np.asarray(outputs[:, 0] if has_summary else outputs.mean(axis=1))
        return outputs

    def class_maps(self, pictures: Sequence[Picture]) -> Array:
        """Return each class's activation map, max-pooled over a spatial pyramid.

        The result is (pictures, regions * classes).
        """
        layer = self._model.classifier[-1]
        weights, biases = (part.detach().cpu().numpy() for part in (layer.weight, layer.bias))
        maps = self.outputs(pictures).transpose(0, 2, 3, 1) @ weights.T + biases
        return np.array([np.maximum(max_pyramid(one), 0) for one in maps])

    def _load(self, name: str) -> None:
        library = self._transformers
        auto = library.AutoModelForImageClassification if name == RESNET else library.AutoModel
        model = auto.from_pretrained(name, trust_remote_code=False, dtype=self._torch.float32)
        usage = _IMAGENET | library.ImageProcessingMixin.get_image_processor_dict(name)[0]
        if usage.get("do_normalize") is False:
            usage |= {"image_mean": 0, "image_std": 1}
        if getattr(model.config, "mask_ratio", 0):  # a masked autoencoder hides patches at random
            model.config.mask_ratio = 0.0
        self._model = model.eval()
        self._bands = [2, 1, 0] if usage.get("do_flip_channel_order") else [0, 1, 2]
        size = usage.get("crop_size") if usage.get("do_center_crop") else usage.get("size")
        sizes = list(size.values()) if isinstance(size, dict) else [size or USUAL_SIDE]
        self._side = int(min(sizes))
        self._mean, self._deviation = (np.array(usage[key], np.float32) for key in _IMAGENET)

    def _identity(self) -> tuple[str, list[Any]]:
        # The pooler is unused here, and random if the file has none.
        used = [tensor for name, tensor in self._model.named_parameters() if "pooler" not in name]
        return repr((self._side, self._mean, self._deviation)), used

    def _forward(self, pictures: Sequence[Picture]) -> Array:
        pixels = np.stack([picture.rgb(self._side, self._side) for picture in pictures])
        batch = self._torch.from_numpy((pixels[..., self._bands] - self._mean) / self._deviation)
        batch = batch.permute(0, 3, 1, 2).to(self._model.device)
        with self._torch.inference_mode():
            if hasattr(self._model, "get_image_features"):  # trained beside text, as CLIP is
                output = self._model.get_image_features(pixel_values=batch)
                output = getattr(output, "pooler_output", output)
            else:
                output = self._model.base_model(pixel_values=batch).last_hidden_state
        return np.asarray(output.cpu().numpy())


def first_sentence(error: Exception) -> str:
    """Return the start of a library's long message, without its full stop."""
    return re.split(r"\.?(\n|$)|\. ", str(error).strip())[0] or type(error).__name__


_Kind = TypeVar("_Kind", bound=Network)


def network(name: str, kind: type[_Kind]) -> _Kind:
    """Return a network, loading it once a process and again if its folder's files change."""
    files = sorted(path for path in Path(name).glob("*") if path.is_file())
    version = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)]
    with _LOADING:
        if (name, kind) not in _LOADED or _LOADED[name, kind][0] != version:
            _LOADED[name, kind] = version, kind(name)
        return cast(_Kind, _LOADED[name, kind][1])
