"""Storing and opening super-resolution models: indexes of examples, cascades and networks."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from upath import UPath

from mi_dask.errors import DamagedError, InputError
from mi_dask.metric.solve import Metric
from mi_dask.neighbors.cells import CellIndex
from mi_dask.networks.session import open_session
from mi_dask.numeric import Array
from mi_dask.pixels.ranges import RangeRule, stored_rule
from mi_dask.runtime.identity import digest_of
from mi_dask.settings.sr import METHODS, QUALITIES, SCALES
from mi_dask.simd import aligned_zeros, padded
from mi_dask.store.holds import Hold
from mi_dask.store.models import load_metric, open_manifest, save_metric
from mi_dask.store.records import load_record, reporting_damage, save_record
from mi_dask.store.rows import Rows, load, save
from mi_dask.store.storage import locate, redact, resolve
from mi_dask.superres.methods.cascade.canvas import block_size
from mi_dask.superres.methods.cascade.layers import Cascade, Layer, Router
from mi_dask.superres.methods.jor.examples import ExampleModel
from mi_dask.superres.methods.jor.predictors import predictor_for
from mi_dask.superres.methods.network.applying import GreyNetwork
from mi_dask.superres.methods.network.layers import Layers
from mi_dask.superres.methods.patches import FLAT, FeatureMap
from mi_dask.superres.methods.zoom import Model
from mi_dask.superres.onnx_file import OnnxFile

# The arrays that tasks write, in the order of the cells. The payload keeps its name on disk.
POINTS, PAYLOAD = "points", "memories"
WEIGHTS = "weights"

_ROUTER, _STEP, _METHOD = "router", "step.json", "method.json"
_BEST_FIRST = [name for name in reversed(METHODS) if not METHODS[name].ensemble]  # that is slow
_LOADING = threading.Lock()  # or each thread would load its own copy


@dataclass(frozen=True)
class StoredModel:
    """This handle refers to one method of a model. It is small, so tasks take it as an argument."""

    scale: int
    method: str
    folders: tuple[UPath, ...]
    offered: tuple[str, ...] = ()  # all the methods of its model
    hold: Hold | None = field(default=None, compare=False)  # None for a job's own stages
    data_range: RangeRule = "type"  # how it finds black and white; format 1 knew no other way
    file: OnnxFile | None = None  # for the user's own network, whose path is in `folders`

    @property
    def identity(self) -> list[str]:
        names = [self.file.digest] if self.file else [folder.name for folder in self.folders]
        return [f"x{self.scale}", self.method, *names]

    def load(self) -> Model:
        """Read the method from its folders."""
        if self.file:
            return self.file.load(self.folders[0], self.scale)
        hold = self.hold or Hold(())
        with ExitStack() as stack:
            places = [stack.enter_context(hold.reading(folder)) for folder in self.folders]
            if (method := METHODS[self.method]).network:
                return load_network(places[0], self.scale)
            if not method.searches:
                return replace(load_cascade(self.scale, places), ensemble=method.ensemble)
            with reporting_damage(self.folders[0]):
                rows = (hold.rows(self.folders[0], name) for name in (POINTS, PAYLOAD))
                return load_examples(places[0], *rows)


def open_model(spec: str, wanted: str | None) -> StoredModel:
    """Open a model's `wanted` method, or else the best that it has for everyday use."""
    return _open_file(spec) if spec.lower().endswith(".onnx") else _open_run(spec, wanted)


def open_for_quality(spec: str, quality: str) -> StoredModel:
    """Open the method that serves a quality. A network serves `good` before the cascade does."""
    model = open_model(spec, QUALITIES[quality])
    prefers_network = quality == "good" and "network" in model.offered and model.method != "network"
    return open_model(spec, "network") if prefers_network else model


def _open_file(spec: str) -> StoredModel:
    file, scale = OnnxFile.examine(path := resolve(locate(spec)))
    return StoredModel(scale, "network", (path,), ("network",), None, "tight", file)


def _open_run(spec: str, wanted: str | None) -> StoredModel:
    folder, manifest, hold = open_manifest(spec, "sr")
    methods, scale = manifest.get("methods"), manifest.get("scale")
    known = [
        m
        for m in (wanted, *_BEST_FIRST)
        if isinstance(methods, dict) and m in methods and m in METHODS
    ]
    if not known or scale not in (1, *SCALES):
        raise DamagedError(redact(folder))
    names = manifest["methods"][known[0]] or []
    folders = tuple(folder / str(name) for name in (names if isinstance(names, list) else [names]))
    if not folders and METHODS[known[0]].is_learned:
        raise DamagedError(redact(folder))
    with reporting_damage(folder):
        rule = stored_rule(manifest.get("ranges", {}).get(known[0], "type"))
    return StoredModel(int(scale), str(known[0]), folders, tuple(manifest["methods"]), hold, rule)


@dataclass(frozen=True)
class _Network:
    layers: Layers  # to train on from
    graph: Array  # the bytes of the same in ONNX, to apply
    reach: int


def save_network(folder: UPath, layers: Layers) -> None:
    from mi_dask.superres.methods.network.graph import reach_of, write_graph  # slow to import

    graph = np.frombuffer(write_graph(layers), np.uint8)
    save_record(folder, _Network(layers, graph, reach_of(layers)))


def load_network(folder: UPath, scale: int) -> GreyNetwork:
    stored = load_record(folder, _Network)
    session = open_session(stored.graph.data, digest_of(stored.graph))
    return GreyNetwork(session, scale, stored.reach)


def network_file(spec: str) -> tuple[bytes, int]:
    """Return the ONNX file of a run's network, and its scale."""
    if (model := _open_run(spec, "network")).method != "network":
        raise InputError(f"{redact(spec)} has no network. Train one with --method network.")
    with (model.hold or Hold(())).reading(model.folders[0]) as folder:
        return load_record(folder, _Network).graph.tobytes(), model.scale


def save_router(folder: UPath, router: Router) -> None:
    save_record(folder / _ROUTER, router)


def load_router(folder: UPath) -> Router:
    """Read a layer's router and validate it, because the compiled loops check no bounds."""
    router = load_record(folder / _ROUTER, Router)
    if not router.is_valid():
        raise DamagedError(redact(folder))
    return replace(router, tree=router.tree.aligned())


@dataclass(frozen=True)
class _Step:
    step: float


def save_step(folder: UPath, step: float) -> None:
    save_record(folder, _Step(step), _STEP)


def load_layer(folder: UPath, scale: int, step: float) -> Layer:
    router, stored = load_router(folder), Rows.open(folder / WEIGHTS)
    shape = len(router.tree), len(router.taps), padded(block_size(scale))
    if stored.shape != shape or router.taps[:, 2].max() > scale**2:
        raise DamagedError(redact(folder))
    return Layer(router, stored.read_into(aligned_zeros(shape), [slice(0, len(stored))]), step)


def load_cascade(scale: int, folders: Sequence[UPath]) -> Cascade:
    steps = [(folder, load_record(folder, _Step, _STEP).step) for folder in folders]
    with _LOADING:
        return Cascade(scale, [_cached_layer(folder, scale, step) for folder, step in steps])


# A folder's name and its step tell it from any other, and many tasks need the same layers.
_cached_layer = lru_cache(maxsize=8)(load_layer)


@dataclass(frozen=True)
class _Examples:
    scale: int
    projection: Array
    centres: Array
    bounds: Array
    metric: bool  # whether the folder holds one
    regressors: bool  # likewise
    flat: float = FLAT


def save_examples(
    folder: UPath,
    feature_map: FeatureMap,
    centres: Array,
    bounds: Array,
    metric: Metric | None,
    regressors: Array | None,
) -> None:
    """Store all of an example-based method but its points and payload, which tasks write."""
    if metric is not None:
        save_metric(folder / "metric", metric)
    if regressors is not None:
        save(folder / "regressors", regressors)
    scale, projection, flat = feature_map
    optional = metric is not None, regressors is not None
    save_record(folder, _Examples(scale, projection, centres, bounds, *optional, flat), _METHOD)


def load_examples(folder: UPath, points: Rows, payload: Rows) -> ExampleModel:
    """Read an example-based method.

    The training patches stay in the store, and are streamed for each batch of queries.
    """
    stored = load_record(folder, _Examples, _METHOD)
    return ExampleModel(
        stored.scale,
        stored.projection,
        load_metric(folder / "metric") if stored.metric else None,
        CellIndex(stored.centres, stored.bounds, points.forward_reader(), sign_invariant=True),
        predictor_for(load(folder / "regressors") if stored.regressors else None),
        payload.unique_rows,
        stored.flat,
    )
