"""Options that several commands share."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mi_dask.errors import InputError, unknown
from mi_dask.registry import BACKENDS, MANIFOLDS
from mi_dask.settings.fields import AsPath, Count, Shown, one_of

SEARCHES = (*BACKENDS, "exact")

Solver = Literal["chunked", "eigenfunction"]
Scaling = Literal["auto", "unit", "weighted"]

LocalFile = Annotated[str | None, AsPath, Shown("FILE", is_path=True)]

MOST_NEIGHBORS = 1000


class Settings(BaseModel):
    """A settings class declares a command, and validates its options.

    Each field is an option, and the field's docstring is its help. The class's docstring is the
    command's help, and its first paragraph is the summary. Redeclaring an inherited field as a
    `ClassVar` removes the option and fixes its value.
    """

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)

    command: ClassVar[str]
    function: ClassVar[str] = ""  # in the Python API, where it is not named after the command
    arguments: ClassVar[tuple[str, ...]] = ()  # fields that are given without their name

    def __init__(self, **values: Any) -> None:
        for name in values:
            if name not in type(self).model_fields:
                raise unknown("option", name, type(self).model_fields)
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(self._explain(error)) from None

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        problem = error.errors()[0]
        cause = problem.get("ctx", {}).get("error")
        if not problem["loc"]:
            return str(cause)
        name = str(problem["loc"][0])
        option = name.upper() if name in cls.arguments else "--" + name.replace("_", "-")
        if problem["type"] == "missing":
            return f"{option} is required. See `mi-dask {cls.command} --help`."
        rule = problem["msg"].replace("Input should", "it must")
        return f"{option}: {cause}" if cause else f"{option}: {rule}, not {problem['input']!r}."


class BatchSettings(Settings):
    """These options set the folder, cluster and seed of a command that runs as a job."""

    out: Annotated[str | None, AsPath, Shown("RUN", is_path=True)] = None
    """The run's folder or URL. By default, one under runs/ named after the settings."""

    workers: Annotated[int | None, Field(ge=1, le=1024), Shown("N")] = None
    """Worker processes of the local cluster. By default one per core, as far as memory allows."""

    scheduler: Annotated[str | None, Shown("ADDRESS")] = None
    """Use this Dask scheduler. DASK_SCHEDULER_ADDRESS does the same."""

    scheduler_file: LocalFile = None
    """Use the Dask scheduler that wrote this scheduler file."""

    tls_ca_file: LocalFile = None
    """The CA certificate of the cluster. By default, that in Dask's configuration."""

    tls_cert: LocalFile = None
    """This client's TLS certificate."""

    tls_key: LocalFile = None
    """This client's private key, unless the certificate's file includes it."""

    seed: Annotated[int, Field(ge=0, lt=2**32), Shown("N")] = 0
    """The seed of every random choice."""

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if sum(bool(way) for way in (self.workers, self.scheduler, self.scheduler_file)) > 1:
            raise ValueError("give only one of --workers, --scheduler and --scheduler-file.")
        return self


class BackendSettings(BatchSettings):
    """These options configure the search for a k-nearest-neighbour graph."""

    graph: Annotated[str | None, one_of("backend", SEARCHES), Shown("|".join(SEARCHES))] = None
    """The backend of the nearest-neighbour search: NN-descent, an IVF search over k-means cells, or
    brute force. By default exact for up to 60,000 rows, and nndescent beyond."""

    recall: Annotated[float, Field(gt=0, le=1), Shown("FRACTION")] = 0.9
    """The fraction of the true nearest neighbours that an approximate graph must contain."""

    part_rows: Annotated[Count, Field(ge=1000)] = 500_000
    """The most rows in a part of the graph's search, on average. A task searches one part, so this
    bounds a worker's memory."""


class MetricSettings(BackendSettings):
    """These options configure Metric Imitation."""

    manifold: Annotated[str, one_of("manifold", MANIFOLDS), Shown("|".join(MANIFOLDS))] = "lap"
    """The graph's weights: Laplacian eigenmaps or locally linear embedding."""

    solver: Annotated[Solver, one_of("solver", Solver)] = "chunked"
    """Chunked is exact. Eigenfunction is approximate and needs no graph."""

    scaling: Annotated[Scaling, one_of("scaling", Scaling)] = "auto"
    """How to scale the metric's eigenvectors. Auto chooses on held-out data."""

    neighbors: Annotated[int | None, Field(ge=1, le=MOST_NEIGHBORS), Shown("K")] = None
    """Nearest neighbours of each row in the source's graph. By default 40 or 5,
    chosen on held-out data."""
