"""The rows that the graph is built from: one point for each distinct image of both sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from upath import UPath

from mi_dask.imitation.provider import Columns, FeatureProvider, derive_rows
from mi_dask.imitation.two_views import FeatureSteps, require_rows
from mi_dask.inputs.feature_specs import Feature
from mi_dask.numeric import Array
from mi_dask.retrieval.duplicates.describing import KEYPOINT_BYTES, Descriptions
from mi_dask.retrieval.duplicates.sets import ImageSets
from mi_dask.runtime.pipeline import RUN, SKIPPED, Estimate, Step, block_bytes, rows_estimate
from mi_dask.runtime.run import Facts, Run
from mi_dask.store.rows import Layout, Rows


class Embedded(NamedTuple):
    identity: str
    points: Rows
    images: Array  # that the points belong to, in ascending order


@dataclass(frozen=True)
class Distinct:
    """Identical images have one row here, or they would fill one another's lists of neighbours."""

    identity: str
    points: Rows
    keypoints: Rows
    images: Array  # of each row


def distinct_step(
    sets: ImageSets, opened: Step[ImageSets], described: Step[Descriptions]
) -> Step[Distinct]:
    """Return the step that stores the distinct images. It is skipped if there is only one."""
    embedded = [Step(_indexed, opened), *([_others_step(sets, opened)] if sets.others else [])]
    shape = described.shape[0], sets.points.shape[1]
    stage = Estimate("distinct", shape[0] * (4 * shape[1] + KEYPOINT_BYTES), 0, block_bytes(*shape))
    return Step(_select, RUN, embedded, described, stages=[stage], shape=shape)


def _indexed(sets: ImageSets) -> Embedded:
    return Embedded(sets.folder.name, sets.points, np.arange(len(sets.points)))


def _others_step(sets: ImageSets, opened: Step[ImageSets]) -> Step[Embedded]:
    target = [Feature(recipe.name, recipe) for recipe in sets.model.recipes if recipe]
    steps, count = FeatureSteps(sets.others, target, []), len(sets.others)
    rows = Step(_extract, steps.provider, stages=steps.cache_estimate(count, 0), shape=(count,))
    columns = steps.columns("target", target, rows)
    stages = [rows_estimate("points", count, sets.points.shape[1])]
    return Step(_embed, RUN, opened, rows, columns, stages=stages)


def _extract(provider: FeatureProvider) -> Array:
    (rows,) = provider.prepare((provider.target, np.arange(len(provider.collection))))
    require_rows(rows, 1, provider.collection)
    return rows


def _embed(run: Run, sets: ImageSets, rows: Array, columns: Columns) -> Embedded:
    stored = derive_rows(run, "points", columns, sets.model.embedding, sets.folder.name)
    return Embedded(*stored, len(sets.indexed) + rows)


def _select(run: Run, embedded: Sequence[Embedded], described: Descriptions) -> Distinct:
    picked = [np.flatnonzero(described.first_twins[one.images] == one.images) for one in embedded]
    images = np.concatenate([one.images[rows] for one, rows in zip(embedded, picked, strict=True)])
    if len(images) < 2:
        return SKIPPED  # type: ignore[no-any-return]
    width, keypoints = embedded[0].points.shape[1], described.keypoints
    sources = {
        "points": [(one.points, rows) for one, rows in zip(embedded, picked, strict=True)],
        "keypoints": [(keypoints, images)],
    }
    layouts = {"points": Layout.of(len(images), 4 * width), "keypoints": keypoints.layout}

    def build(folder: UPath) -> Facts:
        for name, parts in sources.items():
            shape, dtype = (len(images), *parts[0][0].shape[1:]), parts[0][0].dtype
            output = Rows.create(folder / name, shape, dtype, layouts[name])
            work = [(block.start, _within(parts, block)) for block in output.blocks()]
            run.tasks.map(f"collecting the {name}", partial(_copy, output), work)
        return {}

    inputs = [described.stage.identity, [one.identity for one in embedded]]
    stage = run.stage("distinct", inputs, build)
    points, keypoints = (Rows.open(stage.folder / name) for name in sources)
    return Distinct(stage.identity, points, keypoints, images)


def _within(parts: Sequence[tuple[Rows, Array]], block: slice) -> list[tuple[Rows, Array]]:
    """Return the rows of each part that fall into a block, when the parts lie end to end."""
    starts = np.cumsum([0, *(len(rows) for _, rows in parts)])
    return [
        (array, rows[max(block.start - start, 0) : max(block.stop - start, 0)])
        for (array, rows), start in zip(parts, starts, strict=False)
    ]


def _copy(output: Rows, work: tuple[int, list[tuple[Rows, Array]]]) -> None:
    output.write(work[0], np.concatenate([array.take(rows) for array, rows in work[1]]))
