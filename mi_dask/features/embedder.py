"""A Hugging Face model's own embedding of an image, prepared by the model's own processor."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mi_dask.errors import InputError
from mi_dask.features.deep import USUAL_SIDE, Network, first_sentence
from mi_dask.features.picture import Picture
from mi_dask.numeric import Array

# Where the checkpoint holds no pooler, this is what the architecture's classifier starts from.
_UNPOOLED: dict[tuple[str, ...], Callable[[Any], Any]] = {
    ("deit", "pvt", "vit", "vit_mae", "vit_msn"): lambda out: out.last_hidden_state[:, 0],
    ("cvt",): lambda out: out.cls_token_value[:, 0],
    ("ijepa",): lambda out: out.last_hidden_state.mean(1),
    ("poolformer", "pvt_v2", "segformer", "swiftformer"): (
        lambda out: out.last_hidden_state.mean((2, 3))
    ),
}
# By default the one leaves its pooler out, and the other hides patches at random.
_OPTIONS: dict[str, dict[str, Any]] = {
    "data2vec-vision": {"add_pooling_layer": True},
    "vit_mae": {"mask_ratio": 0.0},
}
_WITHOUT_TASK = re.compile(r"\w+Model(WithProjection)?")
_NOT_SETTINGS = ("_commit_hash", "_name_or_path", "transformers_version")


class Embedder(Network):
    """An embedder is a network that gives the model's own embedding.

    While it loads, it raises ValueError for a model whose embedding is not certain.
    """

    @property
    def reads_text(self) -> bool:
        return hasattr(self._model, "get_text_features")

    def embed_text(self, texts: Sequence[str]) -> Array:
        """Return the (texts, width) embeddings of some words. The end of a long text is cut."""
        # SigLIP pools its last token, and was trained on lower-case text padded to full length.
        length = self._model.config.text_config.max_position_embeddings
        options = {"padding": "max_length", "truncation": True, "max_length": length}
        rows = []
        for text in texts:  # one at a time, so that no text's rounding depends on the others
            tokens = self._tokenizer([text.lower()], return_tensors="pt", **options)
            with self._torch.inference_mode():
                output = self._model.get_text_features(**tokens.to(self._model.device))
            rows.append(_pooled(output).cpu().numpy())
        return np.concatenate(rows)

    @cached_property
    def _tokenizer(self) -> Any:
        try:
            tokenizer = self._transformers.AutoTokenizer.from_pretrained(
                self._name, trust_remote_code=False
            )
        except Exception as error:  # each kind of tokenizer fails in its own way
            reason = first_sentence(error)
            raise InputError(f"the tokenizer of {self._name} cannot be used: {reason}.") from error
        if len(tokenizer) <= len(tokenizer.all_special_tokens):  # as when its files are missing
            raise InputError(f"the tokenizer of {self._name} has no vocabulary.")
        return tokenizer

    def _load(self, name: str) -> None:
        library, self._name = self._transformers, name
        config = library.PretrainedConfig.get_config_dict(name)[0]
        if "pretrained_cfg" in config:
            raise ValueError("it is a checkpoint of timm, and not of transformers")
        self._processor, usage = self._processor_of(name)
        self._settings = [{k: v for k, v in config.items() if k not in _NOT_SETTINGS}, usage]
        missing = self._load_weights(name, config)
        self._fix_size()

        probe = Picture(np.random.default_rng(0).random((32, 32, 3), np.float32))
        output = self._run([probe])
        self._pool: Callable[[Any], Any] = _pooled
        if not _is_finite_row(_pooled(output)):
            kind = self._model.config.model_type
            self._pool = next((f for kinds, f in _UNPOOLED.items() if kind in kinds), _pooled)
        row = self._pool(output)
        if not _is_one_row(row):
            raise ValueError(f"{type(self._model).__name__} has no embedding of a whole image")
        if not _is_finite_row(row):
            raise ValueError(
                f"its checkpoint lacks {len(missing)} weights, such as {min(missing)}"
                if missing
                else "its embedding is not finite"
            )
        if not np.allclose(self._forward([probe]), row.flatten(1), atol=1e-5):
            raise ValueError("its embedding is random")

    def _processor_of(self, name: str) -> tuple[Any, dict[str, Any]]:
        """Return the image processor, and the settings that its file gives."""
        library = self._transformers
        try:
            usage = library.ImageProcessingMixin.get_image_processor_dict(name)[0]
        except OSError as error:
            raise ValueError("no preprocessor_config.json for images can be read there") from error
        if "sampling_rate" in usage:
            raise ValueError("it takes sound")
        try:
            auto = library.AutoImageProcessor
            return auto.from_pretrained(name, trust_remote_code=False, backend="pil"), usage
        except (ImportError, ValueError):
            # DINOv3's processor needs torchvision, only to do what the plainest one does.
            kind = usage.get("image_processor_type")
            is_plain = kind is None or kind.startswith("DINOv3ViT")
            if not (is_plain and usage.keys() >= {"image_mean", "image_std"}):
                raise
            return library.ViTImageProcessor.from_dict(usage), usage

    def _load_weights(self, name: str, config: dict[str, Any]) -> set[str]:
        """Load the model, and return the weights that its checkpoint lacks or has misshapen."""
        library, torch = self._transformers, self._torch
        architecture, kind = (config.get("architectures") or [""])[0], config.get("model_type", "")
        # AutoModel drops a task's head, as it should, but would drop a projection too.
        is_own = _WITHOUT_TASK.fullmatch(architecture) and hasattr(library, architecture)
        model, loading = getattr(library, architecture if is_own else "AutoModel").from_pretrained(
            name,
            trust_remote_code=False,
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **_OPTIONS.get(kind, {}),
        )
        self._model, missing = model.eval(), set(loading["missing_keys"])
        missing |= {key if isinstance(key, str) else key[0] for key in loading["mismatched_keys"]}
        # They were filled at random. As NaN, they show in exactly the outputs that need them.
        for key, tensor in model.state_dict().items():
            if key in missing and tensor.is_floating_point():
                tensor.fill_(torch.nan)
        return missing

    def _fix_size(self) -> None:
        """Find the size that the processor gives, and from then on let it only convert values."""
        sides = np.broadcast_to(getattr(self._model.config, "image_size", None) or USUAL_SIDE, 2)
        inputs = self._prepare([np.zeros((*sides, 3), np.uint8)])
        self._size: tuple[int, int] | None = None
        if "spatial_shapes" in inputs:  # SigLIP 2 takes a whole image in its own proportions
            return
        if "pixel_values" not in inputs or inputs["pixel_values"].shape[:-2] != (1, 3):
            raise ValueError("it does not take one whole image at a time")
        self._size = tuple(inputs["pixel_values"].shape[2:])
        self._processor.do_resize = self._processor.do_center_crop = False

    def _identity(self) -> tuple[str, list[Any]]:
        return json.dumps(self._settings, sort_keys=True), list(self._model.state_dict().values())

    def _forward(self, pictures: Sequence[Picture]) -> Array:
        return np.asarray(self._pool(self._run(pictures)).flatten(1).cpu().numpy())

    def _prepare(self, images: list[Array]) -> Any:
        return self._processor(images, return_tensors="pt", input_data_format="channels_last")

    def _run(self, pictures: Sequence[Picture]) -> Any:
        if self._size:
            images = [picture.rgb(*self._size) * 255 for picture in pictures]
        else:  # a processor resizes only whole levels
            images = [np.rint(p.rgb(*p.pixels.shape[:2]) * 255).astype(np.uint8) for p in pictures]
        model, inputs = self._model, self._prepare(images).to(self._model.device)
        if model.config.model_type == "vit_mae":  # it shuffles patches, which changes the rounding
            order = self._torch.arange(model.embeddings.patch_embeddings.num_patches)
            inputs["noise"] = order.expand(len(images), -1).to(model.device)
        with self._torch.inference_mode():
            return getattr(model, "get_image_features", model)(**inputs)


def _pooled(output: Any) -> Any:
    """Return an output's embedding. Before transformers 5, `get_image_features` gave it bare."""
    if not isinstance(output, dict):
        return output
    return output.get("image_embeds", output.get("pooler_output"))


def _is_one_row(output: Any) -> bool:
    """Return whether the shape is (1, width), or (1, channels, 1, 1) as a CNN's is."""
    shape = tuple(getattr(output, "shape", ()))
    return len(shape) in (2, 4) and shape[0] == 1 and shape[2:] in ((), (1, 1))


def _is_finite_row(output: Any) -> bool:
    return _is_one_row(output) and bool(output.isfinite().all())
