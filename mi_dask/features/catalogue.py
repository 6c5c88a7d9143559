"""The features that have names, and the recipes that compute them again."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mi_dask.features import deep, parts, sift
from mi_dask.features.colour import colour
from mi_dask.features.gist import gist
from mi_dask.features.gradients import HOG_SIZES, hog, phog
from mi_dask.features.lbp import lbp, lbp_pyramid
from mi_dask.features.picture import Picture
from mi_dask.numeric import Array

# Stored models compute their queries by these names: a changed feature needs a new one.
_PLAIN: dict[str, Callable[[Picture], Array]] = {
    "gist": gist,
    "gist320": partial(gist, grid=4),
    "gist512": partial(gist, orientations=(8, 8, 8, 8), grid=4),
    "phog": phog,
    "phog168": partial(phog, levels=3),
    "lbp": lbp,
    "lbp177": partial(lbp_pyramid, margin=-1e-5),  # resizing leaves ripples in a flat area
    "ltp177": partial(lbp_pyramid, margin=8 / 255),  # the upper half of a ternary pattern
    "colour": colour,
    **{name: partial(hog, height=h, width=w, cell=c) for name, (h, w, c) in HOG_SIZES.items()},
}
_WORDS = {"sift-llc": sift.LLC_WORDS, "parts": parts.WORDS}
_NETWORKS = {
    "resnet50": deep.RESNET,
    "object-maps": deep.RESNET,
    "dinov2-small": "facebook/dinov2-small",
}

_WIDTHS = {"gist": 20, "gist320": 320, "gist512": 512, "phog": 40, "phog168": 168, "lbp": 59}
_WIDTHS |= {"lbp177": 177, "colour": 196, "hog": 8100, "hog-shoes": 6732, "parts": 6800}
_WIDTHS |= {"ltp177": 177}
_WIDTHS |= {"sift-llc": 21_504, "resnet50": 2048, "object-maps": 21_000, "dinov2-small": 384}

SETS = {"rich": ("lbp177", "ltp177", "phog168", "gist320", "colour"), "color": ("colour",)}
NAMES = (*_PLAIN, *_WORDS, *_NETWORKS, *SETS)


@dataclass(frozen=True)
class Recipe:
    """A built-in name, or else the name or folder of a Hugging Face model."""

    name: str
    codebook: Array | None = None
    # For parts: the dlib model that finds landmarks, or else how many the user's table gives.
    detector: str | None = None
    points: int = 0
    stamp: str = ""  # the digest when a model was made, to notice that its files have changed

    @property
    def words(self) -> int:
        """The size of the codebook that it needs, if any."""
        return _WORDS.get(self.name, 0)

    @property
    def is_deep(self) -> bool:
        return self.name not in _PLAIN and self.name not in _WORDS

    @property
    def is_histogram(self) -> bool | None:
        """Whether its square roots compare better than its values, where that is known."""
        return None if self.is_deep else True

    def extract(self, pictures: Sequence[Picture]) -> Array:
        if self.name in _PLAIN:
            return np.array([_PLAIN[self.name](picture) for picture in pictures], np.float32)
        if self.codebook is not None:
            return np.array(
                [self._code(picture, self.codebook) for picture in pictures], np.float32
            )
        network = self._network()
        rows = (
            network.class_maps(pictures) if self.name == "object-maps" else network.pooled(pictures)
        )
        return rows.astype(np.float32)

    @property
    def usual_width(self) -> int:
        """Known without computing anything. For another network it is a guess."""
        return _WIDTHS.get(self.name, 1024)

    def width(self) -> int:
        ramp = np.linspace(0, 1, 32 * 32, dtype=np.float32).reshape(32, 32, 1)
        return int(self.extract([Picture(ramp, np.zeros((self.points, 2)))]).shape[1])

    def digest(self) -> str:
        """Differs whenever the rows would. Loads the network, if there is one."""
        if self.is_deep:
            return self._network().digest()
        words = b"" if self.codebook is None else self.codebook.tobytes()
        finder = parts.detector_digest(self.detector) if self.detector else str(self.points)
        return hashlib.sha256(words + finder.encode()).hexdigest()

    def _code(self, picture: Picture, codebook: Array) -> Array:
        if self.name == "sift-llc":
            return sift.sift_llc(picture, codebook)
        found = parts.find_landmarks(picture, self.detector) if self.detector else picture.landmarks
        return parts.parts(picture, codebook, np.asarray(found))

    def _network(self) -> deep.Network:
        return deep.network(_NETWORKS.get(self.name, self.name))
