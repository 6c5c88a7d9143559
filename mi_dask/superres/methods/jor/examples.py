"""Example-based super-resolution, which predicts each patch from its nearest training patches."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mi_dask.metric.solve import Metric
from mi_dask.neighbors.cells import CellIndex
from mi_dask.neighbors.exact import nearest
from mi_dask.numeric import Array, spans_of
from mi_dask.superres.methods import patches
from mi_dask.superres.methods.jor.predictors import Predictor
from mi_dask.superres.methods.jor.sampling import Patches
from mi_dask.superres.methods.resize import enlarge_bicubic

_PROBES = 12
_BATCH = 4096


@dataclass(frozen=True)
class ExampleModel:
    """This model indexes training patches, and its predictor uses a patch's neighbours there."""

    scale: int
    projection: Array
    metric: Metric | None
    index: CellIndex
    predictor: Predictor
    # Given indices of training patches, returns their payload, and each index's row in that.
    fetch_payload: Callable[[Array], tuple[Array, Array]]
    flat: float = patches.FLAT

    @property
    def reach(self) -> int:
        """Return the radius of the receptive field, in small pixels."""
        return patches.PATCH - 1 + patches.MARGIN

    def enlarge(self, small: Array) -> Array:
        """Enlarge (height, width) luma to (height * scale, width * scale)."""
        enlarged = enlarge_bicubic(small, self.scale)
        if min(small.shape) < patches.PATCH:
            return enlarged
        windows = patches.windows_of(small.astype(np.float32))
        features, lengths = patches.describe(windows, self.projection, self.flat)
        blocks = np.zeros((len(features), (patches.PATCH * self.scale) ** 2), np.float32)
        textured = np.flatnonzero(lengths > np.float32(self.flat))
        if len(textured):
            blocks[textured] = self._residuals(features[textured]) * lengths[textured, None]
        enlarged += patches.average_blocks(blocks.reshape(*windows.shape[:2], -1), self.scale)
        return enlarged

    def _residuals(self, features: Array) -> Array:
        found = self.index.search(
            points_of(features, self.metric), self.predictor.neighbors, _PROBES
        )
        return _predict(self.predictor, features, *self.fetch_payload(found.indices))


def points_of(features: Array, metric: Metric | None) -> Array:
    """Map patch `features` (n, width) into the space that is searched."""
    return metric.embed(features) if metric else features


def held_out_psnr(predictor: Predictor, metric: Metric, known: Patches, unseen: Patches) -> float:
    """Return the PSNR of the `unseen` patches' blocks, as predicted from the `known` ones."""
    queries, points = metric.embed(unseen.features), metric.embed(known.features)
    places = nearest(queries, points, predictor.neighbors, sign_invariant=True).indices
    payload = predictor.payload_of(known.features, known.residuals)
    errors = _predict(predictor, unseen.features, payload, places) - unseen.residuals
    return float(-10 * np.log10(np.mean((errors * unseen.lengths[:, None]) ** 2, dtype=float)))


def _predict(predictor: Predictor, features: Array, payload: Array, places: Array) -> Array:
    batches = spans_of(len(features), _BATCH)
    return np.concatenate([predictor.predict(features[b], payload[places[b]]) for b in batches])
