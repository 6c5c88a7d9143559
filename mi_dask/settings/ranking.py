"""The settings of `rank`, `order` and `compare`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mi_dask.settings.collections import Landmarks, SourceSettings
from mi_dask.settings.common import MOST_NEIGHBORS, Settings
from mi_dask.settings.fields import (
    METHOD_LIST,
    AsPath,
    Count,
    Features,
    Images,
    Shown,
    Sources,
    one_of,
    some_of,
)
from mi_dask.settings.runs import ModelSettings, RunFolder

Method = Literal["global", "local", "local-itml"]
Dataset = Literal["osr", "pubfig", "zap50k-1", "zap50k-2", "lfw10"]
Imitation = Literal["mi-kernel", "mi"]

Pairs = Annotated[str | None, AsPath, Shown("PAIRS", is_path=True)]


class RankSettings(SourceSettings, ModelSettings):
    """Learn to rank images by attributes, from a table of compared pairs.

    PAIRS is a CSV with the columns attribute, left, right and relation: two image names, and
    whether the left has more, less or a similar amount.

    Example: mi-dask rank shoes --train pairs.csv --out runs/shoes
    """

    command = "rank"
    arguments = ("images",)

    images: Annotated[str, AsPath, Shown("IMAGES", is_path=True)]

    train: Pairs = None
    """The pairs to learn from."""

    test: Pairs = None
    """The pairs to score. Without them, accuracy is estimated on held-out images."""

    dataset: Annotated[Dataset | None, one_of("data set", Dataset), Shown("NAME")] = None
    """Take the pairs of osr, pubfig, zap50k-1, zap50k-2 or lfw10."""

    annotations: Annotated[str | None, AsPath, Shown("FOLDER", is_path=True)] = None
    """The folder of the data set's .mat files. By default, IMAGES or its parent."""

    features: Annotated[Features, Field(min_length=1)] = ("hog",)
    """What to rank by: names, arrays, or runs of `mi-dask features`."""

    method: Annotated[tuple[Method, ...], some_of("method", Method), METHOD_LIST] = (
        "global",
        "local",
        "local-itml",
    )
    """Global is one RankSVM. Local trains one for each pair, on its analogous pairs. Local-itml
    finds those under a learned ITML metric."""

    cost: Annotated[float, Field(gt=0, le=1e4), Shown("C")] = 0.1
    """RankSVM's regularisation parameter C. Smaller values regularise more."""

    tie_weight: Annotated[float, Field(ge=0, le=1e4), Shown("W")] = 1.0
    """A similar pair's weight in RankSVM, beside an ordered pair's 1. The paper has 0."""

    analogies: Annotated[int, Field(ge=1, le=MOST_NEIGHBORS), Shown("K")] = 100
    """How many analogous pairs each local ranker trains on."""

    components: Annotated[int, Field(ge=1), Shown("N")] = 1200
    """The most principal components to keep, without --source."""

    landmarks: Landmarks = None
    """Facial landmarks for the `parts` feature: a table or a dlib model. By default Debian's."""

    source: Sources = ()
    """Expensive features to imitate first. The model will not need them."""

    unlabelled: Images = ()
    """More images to imitate the source on, beside the training images."""

    sample: Count = 5000
    """How many of the unlabelled images to use."""

    imitation: Annotated[Imitation, one_of("method", Imitation)] = "mi-kernel"
    """The metric that imitates the source: with an RBF kernel layer, or linear."""

    @model_validator(mode="after")
    def _has_pairs(self) -> Self:
        if bool(self.train) == bool(self.dataset) or (self.test and self.dataset):
            raise ValueError("give either --train, with or without --test, or --dataset.")
        if self.unlabelled and not self.source:
            raise ValueError("--unlabelled needs a --source to imitate.")
        return self


class _UseSettings(Settings):
    run: RunFolder

    attribute: Annotated[str | None, Shown("A")] = None
    """Only this attribute. By default, all."""

    landmarks: Landmarks = None
    """The table of facial landmarks, if the model was trained with one."""


class OrderSettings(_UseSettings):
    """Print images from most to least of an attribute, with the global ranker's scores.

    Example: mi-dask order runs/shoes new-shoes --attribute sporty
    """

    command = "order"
    arguments = ("run", "images")

    images: Annotated[Images, Field(min_length=1)]


class CompareSettings(_UseSettings):
    """Print whether the left image has more or less of an attribute than the right.

    In place of LEFT and RIGHT, give one CSV with the columns left, right and optionally attribute.

    Example: mi-dask compare runs/shoes a.jpg b.jpg --attribute sporty
    """

    command = "compare"
    arguments = ("run", "left", "right")

    left: Annotated[str, AsPath, Shown("LEFT", is_path=True)]
    right: Annotated[str | None, AsPath, Shown("[RIGHT]", is_path=True)] = None

    images: Annotated[str | None, AsPath, Shown("IMAGES", is_path=True)] = None
    """Where a table's images are. By default beside it, or else among the model's own."""

    method: Annotated[Method | None, one_of("method", Method)] = None
    """The ranker to use. By default local-itml, local or global: the first that the run has."""
