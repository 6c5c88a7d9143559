"""Accuracy by attribute and method: its rows in report.json, and its table and chart."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mi_dask.numeric import Array
from mi_dask.ranking.methods.accuracy import correctness, resampled_accuracies
from mi_dask.report.page import Section
from mi_dask.report.pictures import Picture, plotting
from mi_dask.report.record import Result, result
from mi_dask.report.tables import Table

_MEAN = "mean of all"


class Outcome(NamedTuple):
    """An outcome holds the margins that a method gave the test pairs of one attribute and split."""

    method: str
    attribute: str
    split: int
    pairs: Array
    margins: Array


def accuracy_results(dataset: str, outcomes: Sequence[Outcome], seed: int) -> list[Result]:
    """Return each method's accuracy: the mean, by attribute and, if there are several, by split."""
    results = []
    for method in dict.fromkeys(outcome.method for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.method == method]
        tests = [(outcome.pairs, correctness(outcome.margins)) for outcome in own]
        values = np.array([correct.mean() for _, correct in tests])
        replicates = resampled_accuracies(tests, seed)
        groups: list[dict[str, Any]] = [{}]
        groups += [{"attribute": name} for name in dict.fromkeys(o.attribute for o in own)]
        if len(splits := dict.fromkeys(outcome.split for outcome in own)) > 1:
            groups += [{"split": number} for number in splits]
        for group in groups:
            members = [
                group.items() <= {"attribute": o.attribute, "split": o.split}.items() for o in own
            ]
            low, high = np.percentile(replicates[:, members].mean(axis=1), [2.5, 97.5]).tolist()
            pairs = sum(len(o.pairs) for o, member in zip(own, members, strict=True) if member)
            value = float(values[members].mean())
            results.append(
                result(dataset, method, "accuracy", value, low=low, high=high, pairs=pairs, **group)
            )
    return results


def accuracy_section(results: Sequence[Result], details: dict[str, Any]) -> Section:
    grid: dict[str, dict[str, Result]] = {}
    for row in sorted(
        (row for row in results if "split" not in row), key=lambda r: "attribute" not in r
    ):
        grid.setdefault(row.get("attribute", _MEAN), {})[row["method"]] = row
    if not grid:
        return Section("Accuracy", "There are too few pairs to estimate it.")
    methods = list(grid[_MEAN])
    rows = [
        [
            name,
            f"{own[methods[0]]['pairs']:,}",
            *("{value:.3f} ({low:.3f} to {high:.3f})".format(**own[m]) for m in methods),
        ]
        for name, own in grid.items()
    ]
    chart = Picture("Accuracy with 95% intervals")
    with plotting(chart, height=1.2 + 0.35 * len(grid)) as axes:
        for number, method in enumerate(methods):
            places = np.arange(len(grid)) + (number - (len(methods) - 1) / 2) * 0.22
            value, low, high = (
                [own[method][key] for own in grid.values()] for key in ("value", "low", "high")
            )
            axes.hlines(places, low, high, color=f"C{number}")
            axes.plot(value, places, "o", markersize=4, label=method)
        axes.set_yticks(range(len(grid)), list(grid), parse_math=False)
        axes.invert_yaxis()
        axes.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    text = "The share of ordered test pairs decided correctly. The 95% intervals resample images."
    if details["held_out"]:
        text += (
            " Test pairs are those among held-out images; the saved model learned from all pairs."
        )
    return Section("Accuracy", text, [Table(["attribute", "pairs", *methods], rows)], {"": [chart]})
