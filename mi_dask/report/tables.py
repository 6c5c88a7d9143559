"""The table of scores, the same on the terminal and on the page."""

from collections.abc import Sequence
from typing import NamedTuple

from mi_dask.report.record import Result, means

_DIGITS = {"psnr": 2, "ssim": 4, "seconds": 4, "width": 0}
_TITLES = {"psnr": "PSNR", "ssim": "SSIM", "map": "MAP"}


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # columns of text, before those of numbers


def score_table(results: Sequence[Result]) -> Table:
    """Return the mean results, with a row for each data set and method, and a column a metric."""
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in means(results):
        text = f"{row['value']:.{_DIGITS.get(row['metric'], 3)}f}"
        if "deviation" in row and row["metric"] != "seconds":
            text += f" ± {row['deviation']:.3f}"
        if "low" in row:
            text += f" ({row['low']:.3f} to {row['high']:.3f})"
        cells.setdefault((row["dataset"], row["method"]), {})[row["metric"]] = text
    metrics = list(dict.fromkeys(metric for row in cells.values() for metric in row))
    return Table(
        ["dataset", "method", *(_TITLES.get(metric, metric) for metric in metrics)],
        [[*labels, *(row.get(metric, "") for metric in metrics)] for labels, row in cells.items()],
        labels=2,
    )
