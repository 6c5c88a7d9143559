"""What a run found, as stored in report.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from os import PathLike, fspath
from statistics import fmean, stdev
from typing import Any

from upath import UPath

from mi_dask.errors import InputError
from mi_dask.store.storage import locate, read_json, redact, write_json

FORMAT = 1

Result = dict[str, Any]

# A result with one of these keys is about a single item. One without is a mean over them.
_ITEMS = {"image", "split", "attribute"}


@dataclass(frozen=True)
class Report:
    command: str
    folder: str
    settings: dict[str, Any]
    versions: dict[str, str]
    seconds: float
    stages: list[dict[str, Any]]
    results: list[Result]
    details: dict[str, Any]
    notes: list[str]
    skipped: dict[str, str]  # the reason, by file

    def value(self, dataset: str, method: str, metric: str) -> float:
        """A mean result."""
        wanted = (dataset, method, metric)
        for row in means(self.results):
            if (row["dataset"], row["method"], row["metric"]) == wanted:
                return float(row["value"])
        raise KeyError(wanted)


@dataclass(frozen=True)
class Answer:
    """What a command without a run of its own prints as CSV."""

    header: tuple[str, ...]
    rows: list[tuple[Any, ...]]
    skipped: dict[str, str]  # the reason, by file
    notes: Sequence[str] = ()  # what else the user is told


def result(dataset: str, method: str, metric: str, value: float, **more: Any) -> Result:
    return {"dataset": dataset, "method": method, "metric": metric, "value": value, **more}


def means(results: Sequence[Result]) -> list[Result]:
    return [row for row in results if not _ITEMS & row.keys()]


def mean_and_each(
    dataset: str, method: str, item: str, scores: Mapping[Any, Mapping[str, float]]
) -> list[Result]:
    """The mean of each metric, and then its value for each `item`."""
    columns = {m: [one[m] for one in scores.values()] for m in next(iter(scores.values()))}

    def spread(values: list[float]) -> dict[str, float]:
        return {"deviation": stdev(values)} if item == "split" and len(values) > 1 else {}

    return [
        *(
            result(dataset, method, m, fmean(values), **spread(values))
            for m, values in columns.items()
        ),
        *(
            result(dataset, method, metric, value, **{item: name})
            for name, one in scores.items()
            for metric, value in one.items()
        ),
    ]


def write_report(folder: UPath, report: Report) -> None:
    write_json(folder / "report.json", {"format": FORMAT, **asdict(report)})


def read_report(run: str | PathLike[str]) -> Report:
    """The report of a finished run."""
    stored = read_json(locate(fspath(run)) / "report.json")
    names = [field.name for field in fields(Report)]
    if not isinstance(stored, dict) or stored.get("format") != FORMAT or names - stored.keys():
        raise InputError(f"{redact(run)} has no report that this release of mi-dask can read.")
    return Report(**{name: stored[name] for name in names})
