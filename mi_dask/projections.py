"""Each job's stages with their expected bytes, worked out from sizes alone."""

import math
from collections.abc import Sequence

from mi_dask.graphs.building import part_size, search_bytes
from mi_dask.inputs.arrays import UserArray
from mi_dask.inputs.feature_specs import Feature
from mi_dask.neighbors.graph import attempts
from mi_dask.runtime.plan import Estimate
from mi_dask.settings.collections import ImitateSettings
from mi_dask.settings.common import BackendSettings, MetricSettings
from mi_dask.settings.graph import GraphSettings
from mi_dask.settings.ranking import RankSettings
from mi_dask.settings.sr import SrSettings
from mi_dask.simd import padded
from mi_dask.store.rows import Layout
from mi_dask.superres.cascade.layers import layer_count, share_count
from mi_dask.superres.methods.cascade.canvas import block_size
from mi_dask.superres.methods.cascade.fitting import design_of, taps_of

_BATCH_BYTES = 20e6  # for each large pixel of a small one
_PATCH_FEATURES = 30
_NEIGHBORS = 40
_EMBEDDED = 128
_NETWORK_BYTES = 600e6
_BLOCK_COPIES = 6  # that a task holds at once


def of_sr(settings: SrSettings) -> list[Estimate]:
    count, pixels = settings.patches, (3 * settings.scale) ** 2
    block = _block_bytes(count, pixels + _PATCH_FEATURES)
    stages = [Estimate("test-images")] if settings.test else []
    stages += [Estimate("small-test-images")] if settings.test_small else []
    if settings.learned or not settings.test:
        stages += [
            Estimate("images"),
            *([Estimate("small-images")] if settings.train_small else []),
        ]
    if settings.from_examples:
        stored = 4 * count * (pixels + _PATCH_FEATURES + 1)
        stages += [
            Estimate("survey", ("images",)),
            Estimate("patches", ("survey",), stored, stored, block),
        ]
    if any(method.endswith("-mi") for method in settings.learned):
        stages += _metric(settings, "patches", count, pixels, _PATCH_FEATURES)
    if any(method.startswith("jor") for method in settings.learned):
        stages.append(Estimate("regressors", ("patches",), 0, 21e6 * count / 2**17, block))
    for method in settings.from_examples:
        needs = ("patches", "regressors") if method.startswith("jor") else ("patches",)
        if method.endswith("-mi"):
            stages.append(Estimate(f"metric-{method}", (*needs, "metric")))
        kept = 64 if method.startswith("jor") else 4 * (_PATCH_FEATURES + pixels)
        stored = count * (4 * _PATCH_FEATURES + kept)
        stages.append(
            Estimate(f"index-{method}", (*needs, f"metric-{method}"), stored, stored, block)
        )
    for depth in range(layer_count(settings.method)):
        stages.append(_layer(depth, count, settings.scale))
    scored = "test-images" if settings.test else "images"
    needs = (scored, "layer-1") if settings.learned != settings.from_examples else (scored,)
    return stages + [Estimate(f"score-{m}", (f"index-{m}", *needs)) for m in settings.method]


def _layer(depth: int, patches: int, scale: int) -> Estimate:
    design, outputs = design_of(depth), padded(block_size(scale))
    leaves, taps = math.prod(design.tree_shape(patches)), len(taps_of(design, scale)[0])
    weights, sums = 4 * leaves * taps * outputs, 4 * leaves * taps * (taps + outputs)
    memory = depth * weights + 2 * sums + _BATCH_BYTES * scale**2
    after = f"layer-{depth}" if depth else "images"
    return Estimate(f"layer-{depth + 1}", (after,), weights, share_count(patches) * sums, memory)


def of_graph(settings: GraphSettings, array: UserArray) -> list[Estimate]:
    (rows, width), size = array.shape, array.precision.itemsize
    return [
        _rows("rows", "", rows, width * size // 4),
        _graph(settings, "rows", rows, width, settings.neighbors, size),
        Estimate("graph.zarr", ("graph",), (4 + size) * rows * settings.neighbors),
    ]


def of_features(rows: int, features: Sequence[Feature]) -> list[Estimate]:
    return [
        *_extraction((features, rows)),
        _rows("rows", "features", rows, _width(features)),
        Estimate("recipes", ("rows",)),
        _rows("features.zarr", "rows", rows, _width(features)),
    ]


def of_imitate(
    settings: ImitateSettings, rows: int, target: Sequence[Feature], source: Sequence[Feature]
) -> list[Estimate]:
    sample, points = min(rows, settings.sample), 4 * rows * min(_width(target), 2 * _EMBEDDED)
    return [
        *_extraction((target, rows), (source, sample)),
        *_imitation(settings, sample, target, source),
        *([_rows("target", "features", rows, _width(target))] if sample < rows else []),
        Estimate("points", ("embedding", "target"), points, 0, _block_bytes(rows, _width(target))),
        Estimate("index", ("points",), points, points),
    ]


def of_evaluate(rows: int, target: Sequence[Feature], source: Sequence[Feature]) -> list[Estimate]:
    memory = 3 * rows**2 + 16 * rows * (_width(target) + _width(source))
    return [
        *_extraction((target, rows), (source, rows)),
        _rows("source", "features", rows, _width(source)),
        _rows("sample", "features", rows, _width(target)),
        Estimate("scores", ("source", "sample"), memory=memory),
    ]


def of_rank(
    settings: RankSettings,
    rows: int,
    unlabelled: int,
    features: Sequence[Feature],
    source: Sequence[Feature],
) -> list[Estimate]:
    extra, width = min(unlabelled, settings.sample), _width(features)
    space = [Estimate("pca", ("rows",), memory=24 * min(rows, 4000) * width)]
    kept = _EMBEDDED if source else min(settings.components, rows, width)
    return [
        *_extraction((features, rows + extra), (source, rows + extra)),
        _rows("rows", "features", rows, width),
        *(_imitation(settings, rows + extra, features, source) if source else space),
        Estimate(
            "rankers", ("rows", "pca", "embedding"), 4 * kept * (rows + width), 0, 24 * rows * kept
        ),
        *(Estimate(f"score-{method}", ("rankers",)) for method in settings.method),
    ]


def _imitation(
    settings: MetricSettings, rows: int, target: Sequence[Feature], source: Sequence[Feature]
) -> list[Estimate]:
    wide, narrow = _width(source), _width(target)
    return [
        _rows("source", "features", rows, wide),
        _rows("sample", "features", rows, narrow),
        Estimate("choice", ("source", "sample"), memory=30 * min(rows, 6000) * (wide + narrow)),
        _rows("source-rows", "source", rows, wide),
        _rows("target-rows", "choice", rows, min(narrow, 1000)),
        *_metric(settings, "source-rows", rows, wide, min(narrow, 1000)),
        Estimate(
            "embedding",
            ("choice", "metric"),
            8 * min(narrow, 1000) ** 2,
            memory=20 * min(rows, 20_000) * (wide + 1000),
        ),
    ]


def _metric(
    settings: MetricSettings, after: str, rows: int, wide: int, narrow: int
) -> list[Estimate]:
    memory = min(8 * rows * narrow, 1e9)
    metric = Estimate("metric", (after, "graph", "target-rows"), 32 * narrow**2, 0, memory)
    if settings.solver == "eigenfunction":
        return [metric]
    return [_graph(settings, after, rows, wide, settings.neighbors or _NEIGHBORS), metric]


def _graph(
    settings: BackendSettings, after: str, rows: int, width: int, k: int, value_bytes: int = 4
) -> Estimate:
    row_bytes, list_bytes = value_bytes * width, (4 + value_bytes) * k
    if attempts(settings.graph, rows)[0][0] == "exact":
        return Estimate("graph", (after,), rows * list_bytes, 0, _block_bytes(rows, row_bytes // 4))
    part = part_size(rows, row_bytes, k, settings.part_rows)
    copies = 1 if rows <= part else 2 if rows <= 4 * part else 3
    largest = min(rows, 2 * part)
    return Estimate(
        "graph",
        (after,),
        rows * list_bytes,
        rows * copies * (row_bytes + list_bytes),
        largest * search_bytes(row_bytes, k),
    )


def _extraction(*needs: tuple[Sequence[Feature], int]) -> list[Estimate]:
    computed = [
        (feature, rows) for features, rows in needs for feature in features if not feature.array
    ]
    networks = sum(bool(feature.recipe and feature.recipe.is_deep) for feature, _ in computed)
    disk = sum(4 * rows * _width([feature]) for feature, rows in computed)
    return [Estimate("features", (), disk, 0, networks * _NETWORK_BYTES)] if computed else []


def _rows(name: str, after: str, rows: int, width: int) -> Estimate:
    return Estimate(name, (after,), 4 * rows * width, 0, _block_bytes(rows, width))


def _block_bytes(rows: int, width: int) -> float:
    return _BLOCK_COPIES * 4 * width * min(rows, Layout.of(rows, 4 * width).block)


def _width(features: Sequence[Feature]) -> int:
    return sum(
        f.array.shape[1] if f.array else f.recipe.usual_width if f.recipe else 0 for f in features
    )
