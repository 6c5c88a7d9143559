"""The settings of `features`, `imitate`, `evaluate`, `search` and `group`."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from mi_dask.settings.common import MetricSettings, Settings
from mi_dask.settings.fields import (
    METHOD_LIST,
    AsPath,
    Count,
    Features,
    Images,
    Shown,
    Sources,
    Texts,
    one_of,
    some_of,
)
from mi_dask.settings.graph import Distance
from mi_dask.settings.runs import ImageSettings, ModelSettings, RunFolder

Imitation = Literal["auto", "mi", "mi-kernel"]
Method = Literal["target", "source", "mi", "mi-kernel", "regression", "cca", "kiss", "lmnn", "mlr"]
Protocol = Literal["halves", "classes", "instances"]
Dataset = Literal["scene15", "curet", "caltech101", "event8", "holidays", "ukbench"]

SomeImages = Annotated[str | None, AsPath, Shown("[IMAGES]", is_path=True)]
Landmarks = Annotated[str | None, AsPath, Shown("CSV|MODEL.dat", is_path=True)]
MovedTo = Annotated[str | None, AsPath, Shown("FOLDER", is_path=True)]
Sheet = Annotated[str | None, AsPath, Shown("FILE.html", is_path=True)]

# Besides the features, these decide what `imitate` learns.
LEARNING_OPTIONS: tuple[str, ...] = (
    "sample",
    "method",
    "distance",
    "data_range",
    "seed",
    "manifold",
    "solver",
)
LEARNING_OPTIONS += ("scaling", "neighbors", "graph", "recall")


class FeaturesSettings(ModelSettings):
    """Extract features of images, and write them to RUN/features.zarr.

    Other commands take that RUN wherever they take a feature.

    Example: mi-dask features photos --features lbp,resnet50 --out runs/features
    """

    command = "features"
    function = "extract_features"
    arguments = ("images",)
    seed: ClassVar[int] = 0  # type: ignore[misc]  # no option: nothing here is random

    images: Annotated[Images, Field(min_length=1)]

    features: Annotated[Features, Field(min_length=1)] = ("rich",)
    """Cheap: mobilenet, rich, gist, phog, lbp, colour, hog. Expensive: dinov2-small, siglip,
    resnet50, sift-llc, object-maps, or a Hugging Face model's name or folder."""

    landmarks: Landmarks = None
    """Facial landmarks for the `parts` feature: a table or a dlib model. By default Debian's."""


class SourceSettings(MetricSettings):
    """These options belong to a command that imitates source features of the user's choice."""

    distance: Annotated[Distance, one_of("distance", Distance)] = "unit"
    """Unit L2-normalises the source's rows, as for cosine distance. Euclidean takes them as
    they are."""


class TwoViewSettings(SourceSettings):
    """These options name a collection, its target features and its source features."""

    images: SomeImages = None

    target: Annotated[Features, Field(min_length=1)] = ("mobilenet",)
    """The cheap features, such as mobilenet, mobilenet-fast, mobilenet-fine or rich: names, arrays,
    or runs of `mi-dask features`."""

    source: Sources = ("dinov2-small",)
    """The expensive features to imitate. With siglip, the images can be searched by text. With
    none, the target is used as it is."""


class ImitateSettings(TwoViewSettings, ModelSettings):
    """Learn to imitate expensive features with cheap ones, and index a collection.

    Run it again after adding images: it indexes the new ones, and leaves the others as they were.
    Without IMAGES, the target and the source are arrays.

    Example: mi-dask imitate photos --out runs/photos
    """

    command = "imitate"
    arguments = ("images",)

    sample: Annotated[Count, Field(ge=2)] = 5000
    """How many images get the expensive features."""

    method: Annotated[Imitation, one_of("method", Imitation)] = "auto"
    """A linear metric, or one with an RBF kernel layer on top. Auto chooses on held-out images."""

    model: Annotated[str | None, AsPath, Shown("RUN", is_path=True)] = None
    """Index with this run's model as it is. Nothing is learned, and no source is needed."""

    relearn: bool = False
    """Learn the metric again, although the run has one. Every image's embedding changes."""

    @model_validator(mode="after")
    def _frozen(self) -> Self:
        defaults = type(self).model_fields
        for name in ("source", "relearn", *LEARNING_OPTIONS) if self.model else ():
            if name != "seed" and getattr(self, name) != defaults[name].default:
                raise ValueError(
                    f"--model learns nothing, so leave out --{name.replace('_', '-')}."
                )
        return self


class EvaluateSettings(TwoViewSettings, ImageSettings):
    """Score metrics on retrieval and clustering, against labels that none of them sees.

    Example: mi-dask evaluate scene15 --labels folders --target lbp
    """

    command = "evaluate"
    arguments = ("images",)
    # No option, since its graphs are built in memory. Default folder names count this value.
    part_rows: ClassVar[int] = 500_000  # type: ignore[misc]

    labels: Annotated[str | None, AsPath, Shown("folders|CSV", True, may_be_name=True)] = None
    """Each image's folder, or a table with the columns image and label."""

    dataset: Annotated[Dataset | None, one_of("data set", Dataset), Shown("NAME")] = None
    """Label IMAGES as one of scene15, curet, caltech101, event8, holidays and ukbench."""

    method: Annotated[tuple[Method, ...], some_of("method", Method), METHOD_LIST] = (
        "target",
        "source",
        "mi",
        "mi-kernel",
    )
    """The metrics to score. There are also the baselines regression, cca, kiss, lmnn and mlr."""

    protocol: Annotated[Protocol | None, one_of("protocol", Protocol)] = None
    """Learn from half the images, classes or objects. By default halves, or the data set's own."""

    repeats: Annotated[int, Field(ge=1, le=1000), Shown("N")] = 5
    """How many random splits to average over."""

    @model_validator(mode="after")
    def _labelled(self) -> Self:
        if bool(self.labels) == bool(self.dataset):
            raise ValueError("give either --labels or --dataset.")
        if not self.images and self.labels in (None, "folders"):
            raise ValueError("IMAGES is required, unless --labels is a table.")
        if not self.source and "method" in self.model_fields_set and self.method != ("target",):
            raise ValueError("with --source none, the only --method is target.")
        return self


class SearchSettings(Settings):
    """Print the images of an indexed collection that are nearest to each query.

    A query is any image, or words if the run's source was siglip. For a collection of arrays,
    it is a row's name or an array of rows.

    Example: mi-dask search runs/photos query.jpg --top 10 --html found.html
    """

    command = "search"
    arguments = ("run", "images")

    run: RunFolder
    images: Annotated[Images, Shown("[IMAGES]", True, repeats=True)] = ()

    text: Texts = ()
    """Words that describe the images to find. Repeat it for several queries."""

    top: Count = 10
    """How many nearest images to print for each query."""

    collection: MovedTo = None
    """Where the indexed images are now, if their folder has moved."""

    html: Sheet = None
    """Also write a contact sheet."""

    @model_validator(mode="after")
    def _has_query(self) -> Self:
        if not (self.images or self.text):
            raise ValueError("give IMAGES to search for, or --text.")
        return self


class GroupSettings(Settings):
    """Cluster an indexed collection, and print each image's group.

    Example: mi-dask group runs/photos --groups 15 --html groups.html
    """

    command = "group"
    arguments = ("run",)

    run: RunFolder

    groups: Annotated[Count | None, Shown("COUNT")] = None
    """How many groups to make. By default, as many as the images fall into most clearly."""

    collection: MovedTo = None
    """Where the indexed images are now, if their folder has moved."""

    seed: Annotated[int, Field(ge=0, lt=2**32), Shown("N")] = 0
    """The seed of every random choice."""

    html: Sheet = None
    """Also write a contact sheet."""
