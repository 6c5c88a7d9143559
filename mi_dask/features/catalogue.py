"""The catalogue of named features, and the recipes by which stored models compute them again."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mi_dask.errors import InputError
from mi_dask.features import deep, parts, sift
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

# For plans, which neither load a network nor learn a codebook.
_USUAL_WIDTHS = {"sift-llc": 21_504, "parts": 6800, "object-maps": 21_000}
_USUAL_WIDTHS |= {"resnet50": 2048, "dinov2-small": 384}

EDITION = 2  # of new recipes

SETS = {"rich": ("lbp177", "ltp177", "phog168", "gist320", "colour"), "color": ("colour",)}


def built_in_names() -> list[str]:
    """Return the names of all built-in features and sets of features."""
    return [*CHEAP_FEATURES, *_WORDS, *_NETWORKS, *SETS]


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
        return self.name not in CHEAP_FEATURES and self.name not in _WORDS

    @property
    def is_histogram(self) -> bool | None:
        """Return whether its square roots compare better than its values, or None if unknown."""
        return None if self.is_deep else True

    def extract(self, pictures: Sequence[Picture]) -> Array:
        """Return the features of the pictures, as (pictures, width) in float32."""
        if self.name in CHEAP_FEATURES:
            return np.array(list(map(find(CHEAP_FEATURES, self.name), pictures)), np.float32)
        if self.codebook is not None:
            return np.array([self._code(one, self.codebook) for one in pictures], np.float32)
        network = self._network()
        if self.stamp and self.stamp != network.digest:
            raise InputError(f"{self.name} changed while it was in use. Run the command again.")
        if self.name == "object-maps":
            return deep.network(deep.RESNET, deep.Backbone).class_maps(pictures).astype(np.float32)
        return network.rows(pictures).astype(np.float32)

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
        return deep.network(self.name, Embedder)


@cache
def _cheap_width(name: str) -> int:
    """Return a cheap feature's width. It is cached because a plan asks at every stage."""
    return Recipe(name).width()
