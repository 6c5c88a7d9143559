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
    """A report holds the results of a batch command, as stored in its run's report.json.

    Attributes
    ----------
    command : str
        The command that was run.
    folder : str
        The run's folder or URL.
    settings : dict
        The command's settings, by field.
    versions : dict of str to str
        The versions of Python and of the packages that affect results.
    seconds : float
        The job's wall time.
    stages : list of dict
        An entry for each stage, with its `name`, `seconds` and `bytes`.
    results : list of dict
        Rows with `dataset`, `method`, `metric` and `value`. A row that also has `image`, `split`
        or `attribute` is about that one item. The others are means.
    details : dict
        Further facts, which depend on the command.
    notes : list of str
        What else the user was told.
    skipped : dict of str to str
        The reason why each skipped file could not be used.
    """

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
        """Return one mean result.

        Parameters
        ----------
        dataset, method, metric : str
            The row of `results`, such as "held-out", "cascade" and "psnr".

        Returns
        -------
        float
            The mean over the images, splits or attributes.

        Raises
        ------
        KeyError
            If the report has no such result.
        """
        wanted = (dataset, method, metric)
        for row in means(self.results):
            if (row["dataset"], row["method"], row["metric"]) == wanted:
                return float(row["value"])
        raise KeyError(wanted)


@dataclass(frozen=True)
class Answer:
    """An answer is the table that a command without a run of its own prints as CSV.

    Attributes
    ----------
    header : tuple of str
        The names of the columns.
    rows : list of tuple
        The rows, each as long as the header.
    skipped : dict of str to str
        The reason why each skipped file could not be used.
    notes : sequence of str
        What else the user is told.
    """

    header: tuple[str, ...]
    rows: list[tuple[Any, ...]]
    skipped: dict[str, str]  # the reason, by file
    notes: Sequence[str] = ()  # what else the user is told


def result(dataset: str, method: str, metric: str, value: float, **more: Any) -> Result:
    """Return one row of a report's results."""
    return {"dataset": dataset, "method": method, "metric": metric, "value": value, **more}


def means(results: Sequence[Result]) -> list[Result]:
    """Return the results that are means, and not those of one image, split or attribute."""
    return [row for row in results if not _ITEMS & row.keys()]


def mean_and_each(
    dataset: str, method: str, item: str, scores: Mapping[Any, Mapping[str, float]]
) -> list[Result]:
    """Return a result for the mean of each metric, and then one for each `item`'s value."""
    columns = {m: [one[m] for one in scores.values()] for m in next(iter(scores.values()))}
    rows = []
    for metric, values in columns.items():
        spread = {"deviation": stdev(values)} if item == "split" and len(values) > 1 else {}
        rows.append(result(dataset, method, metric, fmean(values), **spread))
    for name, one in scores.items():
        rows += [result(dataset, method, m, value, **{item: name}) for m, value in one.items()]
    return rows


def write_report(folder: UPath, report: Report) -> None:
    write_json(folder / "report.json", {"format": FORMAT, **asdict(report)})


def read_report(run: str | PathLike[str]) -> Report:
    """Read the report of a finished run.

    Parameters
    ----------
    run : str or path
        The run's folder or URL.

    Returns
    -------
    Report
        What the run's command returned.

    Raises
    ------
    InputError
        If the run has no report that this release can read.
    """
    stored = read_json(locate(fspath(run)) / "report.json")
    names = [field.name for field in fields(Report)]
    if not isinstance(stored, dict) or stored.get("format") != FORMAT or names - stored.keys():
        raise InputError(f"{redact(run)} has no report that this release of mi-dask can read.")
    return Report(**{name: stored[name] for name in names})
