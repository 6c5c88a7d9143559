"""The catalogue of named features, and the recipes by which stored models compute them again."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from mi_dask.errors import InputError
from mi_dask.features import deep, mobile, parts, sift
from mi_dask.features.embedder import Embedder
from mi_dask.features.picture import Picture
from mi_dask.numeric import Array
from mi_dask.pixels.ranges import RangeRule, Shared, rule_of
from mi_dask.registry import CHEAP_FEATURES, find

_WORDS = {"sift-llc": sift.LLC_WORDS, "parts": parts.WORDS}
_NETWORKS = {
    "resnet50": deep.RESNET,
    "object-maps": deep.RESNET,
    "dinov2-small": "facebook/dinov2-small",
}
_EMBEDDERS = {"siglip": "google/siglip-base-patch16-224"}

# For plans, which neither load a network nor learn a codebook.
_USUAL_WIDTHS = {"sift-llc": 21_504, "parts": 6800, "object-maps": 21_000}
_USUAL_WIDTHS |= {"resnet50": 2048, "dinov2-small": 384, "siglip": 768}
_USUAL_WIDTHS |= {name: variant.width for name, variant in mobile.VARIANTS.items()}

EDITION = 2  # of new recipes

SETS = {"rich": ("lbp177", "ltp177", "phog168", "gist320", "colour"), "color": ("colour",)}


def built_in_names() -> list[str]:
    """Return the names of all built-in features and sets of features."""
    return [*CHEAP_FEATURES, *mobile.VARIANTS, *_WORDS, *_NETWORKS, *_EMBEDDERS, *SETS]


@dataclass(frozen=True)
class Recipe:
    """A recipe holds everything that is needed to compute one feature.

    `name` is a built-in name, or else the name or folder of a Hugging Face model.
    """

    name: str
    codebook: Array | None = None
    # For parts: the dlib model that finds landmarks, or else how many the user's table gives.
    detector: str | None = None
    points: int = 0
    stamp: str = ""  # the digest when a model was made, to notice that its files have changed
    # Stored models compute their queries as they did. Those of format 1 name no edition.
    edition: int = 1
    data_range: tuple[float, ...] = ()  # black and white, if the user gave them
    shared_range: tuple[float, ...] = ()  # or else those of the collection that it first described
    graph: Array | None = None  # the bytes of a mobile network, in ONNX
    reads_text: bool = False  # whether its network embeds words in the same space

    @property
    def range_rule(self) -> RangeRule:
        """Return the rule by which its images get their data range."""
        if self.edition == 1:
            return "type"
        low, high = self.shared_range or (0, 0)
        return rule_of(self.data_range, Shared(low, high) if self.shared_range else "usual")

    @property
    def words(self) -> int:
        """Return the size of the codebook that it needs, or 0."""
        return _WORDS.get(self.name, 0)

    @property
    def is_deep(self) -> bool:
        """Return whether it needs torch."""
        return not (self.name in CHEAP_FEATURES or self.name in _WORDS or self.is_mobile)

    @property
    def is_mobile(self) -> bool:
        return self.name in mobile.VARIANTS

    @property
    def is_histogram(self) -> bool | None:
        """Return whether its square roots compare better than its values, or None if unknown."""
        return None if self.is_deep else not self.is_mobile

    def completed(self) -> "Recipe":
        """Return the recipe with its network fetched, and stamped so that a change shows."""
        lacks_graph = self.is_mobile and self.graph is None
        recipe = replace(self, graph=mobile.fetch_graph(self.name)) if lacks_graph else self
        digest = recipe.digest()
        if self.stamp not in ("", digest):
            raise InputError(f"{self.detector or self.name} has changed since the model was made.")
        return replace(recipe, stamp=digest, reads_text=self.is_deep and self._network().reads_text)

    def extract(self, pictures: Sequence[Picture]) -> Array:
        """Return the features of the pictures, as (pictures, width) in float32."""
        if self.name in CHEAP_FEATURES:
            return np.array(list(map(find(CHEAP_FEATURES, self.name), pictures)), np.float32)
        if self.codebook is not None:
            return np.array([self._code(one, self.codebook) for one in pictures], np.float32)
        if self.graph is not None:
            return mobile.features_of(pictures, self.graph, self.stamp)
        network = self._network()
        if self.stamp and self.stamp != network.digest:
            raise InputError(f"{self.name} changed while it was in use. Run the command again.")
        if self.name == "object-maps":
            return deep.network(deep.RESNET, deep.Backbone).class_maps(pictures).astype(np.float32)
        return network.rows(pictures).astype(np.float32)

    def embed_text(self, texts: Sequence[str]) -> Array:
        """Return the (texts, width) embeddings of a network that `reads_text`."""
        return deep.network(_EMBEDDERS.get(self.name, self.name), Embedder).embed_text(texts)

    @property
    def usual_width(self) -> int:
        """Return the width without loading anything. It is a guess for an unlisted network."""
        if self.name in CHEAP_FEATURES:
            return _cheap_width(self.name)
        return _USUAL_WIDTHS.get(self.name, 1024)

    def width(self) -> int:
        """Return the true width, by extracting the feature from a test image."""
        ramp = np.linspace(0, 1, 32 * 32, dtype=np.float32).reshape(32, 32, 1)
        return int(self.extract([Picture(ramp, np.zeros((self.points, 2)))]).shape[1])

    def digest(self) -> str:
        """Return a hash that changes whenever the features would. It loads any network."""
        if self.is_deep:
            return self._network().digest
        if self.graph is not None:
            return hashlib.sha256(self.graph.data).hexdigest()
        words = b"" if self.codebook is None else self.codebook.tobytes()
        finder = parts.detector_digest(self.detector) if self.detector else str(self.points)
        return hashlib.sha256(words + finder.encode()).hexdigest()

    def _code(self, picture: Picture, codebook: Array) -> Array:
        if self.name == "sift-llc":
            return sift.sift_llc(picture, codebook)
        found = parts.find_landmarks(picture, self.detector) if self.detector else picture.landmarks
        return parts.parts(picture, codebook, np.asarray(found))

    def _network(self) -> deep.Network:
        if self.name in _NETWORKS or self.edition == 1:
            return deep.network(_NETWORKS.get(self.name, self.name), deep.Backbone)
        return deep.network(_EMBEDDERS.get(self.name, self.name), Embedder)


@cache
def _cheap_width(name: str) -> int:
    """Return a cheap feature's width. It is cached because a plan asks at every stage."""
    return Recipe(name).width()
