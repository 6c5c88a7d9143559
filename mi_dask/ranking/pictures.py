"""Pictures of what a ranking model has learned."""

import contextlib

import numpy as np

from mi_dask.errors import UnreadableError
from mi_dask.features.gradients import HOG_SIZES, cell_strengths
from mi_dask.inputs.listing import ImageFile
from mi_dask.inputs.pictures import read_picture
from mi_dask.numeric import Array, unit_rows
from mi_dask.ranking.comparisons import ByAttribute
from mi_dask.ranking.model import RankModel
from mi_dask.report.page import Section
from mi_dask.report.pictures import Picture, heat_picture, matrix_picture, thumbnail
from mi_dask.store.storage import locate

_MOST_ATTRIBUTES = 20
_STRIP, _ANALOGIES, _AVERAGED, _SCORED = 8, 3, 200, 5000


def model_sections(
    model: RankModel, unseen: ByAttribute | None, *, imitates: bool
) -> list[Section]:
    """Return the sections of the page that show what the rankers have learned.

    Decisions are shown on `unseen` pairs if there are any, and otherwise on training pairs.
    """
    attributes = model.attributes[:_MOST_ATTRIBUTES]
    weights = np.array([model.ranker(attribute).weights for attribute in attributes])
    sections = [] if imitates else _hog_weights(model, dict(zip(attributes, weights, strict=True)))
    if len(attributes) > 1:
        cosines = unit_rows(weights) @ unit_rows(weights).T
        picture = matrix_picture("The cosine between global rankers' weights", attributes, cosines)
        sections.append(Section("How attributes relate", strips={"": [picture]}))

    rng = np.random.default_rng(0)
    rows = rng.permutation(len(model))[:_SCORED]
    points, strips, decisions = model.points_of(rows), {}, {}
    for attribute in attributes:
        scores = model.ranker(attribute).scores(points)
        steps = np.argsort(scores)[np.unique(np.linspace(0, len(rows) - 1, _STRIP).astype(int))]
        strips[attribute] = [thumbnail(f"{scores[i]:.2f}", model.path_of(rows[i])) for i in steps]
        pairs = (unseen or {}).get(attribute, model.ranker(attribute)).ordered
        label, pictures = _decision(model, attribute, rng.choice(pairs))
        decisions[label] = pictures
    kind = "test" if unseen else "training"
    text = (
        f"A random {kind} pair whose left image has more, then its most analogous training pairs."
    )
    return [
        *sections,
        Section("From least to most", "Evenly spaced in the global ranker's order.", strips=strips),
        Section("Sample decisions", text, strips=decisions),
    ]


def _decision(model: RankModel, attribute: str, pair: Array) -> tuple[str, list[Picture]]:
    left, right = model.points_of(pair[:, None])
    (margin,), ranker = model.margins(attribute, left, right, None), model.ranker(attribute)
    ordered, _ = ranker.search(model.points_of, model.method).find(left, right)
    numbers = ordered[0, :_ANALOGIES]
    captions = ["left", "right"]
    captions += [f"analogy {n + 1}, {s}" for n in range(len(numbers)) for s in ("more", "less")]
    shown = [*pair, *ranker.ordered[numbers].ravel()]
    verdict = "correct" if margin > 0 else "wrong" if margin < 0 else "a tie"
    pictures = [
        thumbnail(text, model.path_of(row)) for text, row in zip(captions, shown, strict=True)
    ]
    return f"{attribute}: {model.method} gives {margin:+.2f}, which is {verdict}", pictures


def _hog_weights(model: RankModel, weights: dict[str, Array]) -> list[Section]:
    widths = [len(scaler.mean) for scaler in model.embedding.scalers]
    assert model.embedding.metric
    blocks = np.split(model.embedding.metric.components, np.cumsum(widths)[:-1])
    sections = []
    for recipe, axes in zip(model.recipes, blocks, strict=True):
        if recipe and recipe.name in HOG_SIZES:
            height, width, cell = HOG_SIZES[recipe.name]
            mean = _mean_image(model, height, width)
            pictures = []
            for name, one in weights.items():
                heat = cell_strengths(axes @ one[: axes.shape[1]], height // cell, width // cell)
                pictures.append(heat_picture(name, mean, heat))
            text = (
                "The global ranker's HOG weights in each cell, over the mean image. Red is large."
            )
            sections.append(Section("Where each ranker looks", text, strips={"": pictures}))
    return sections


def _mean_image(model: RankModel, height: int, width: int) -> Array:
    greys = []
    for path in (model.paths or [])[:: -(-len(model) // _AVERAGED)]:
        with contextlib.suppress(UnreadableError):
            greys.append(read_picture(ImageFile(path, locate(path))).grey(height, width))
    return np.asarray(np.mean(greys or [np.full((height, width), 0.5)], axis=0))
