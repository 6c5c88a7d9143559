"""The part of the page that compares the methods of `evaluate`."""

from collections.abc import Sequence
from typing import Any

from mi_dask.imitation.report import CHOICE_TITLES, choice_cells
from mi_dask.report.page import Section
from mi_dask.report.pictures import Picture, plotting
from mi_dask.report.record import Result, means
from mi_dask.report.tables import Table


def evaluation_section(results: Sequence[Result], details: dict[str, Any]) -> Section:
    chart = Picture("Mean average precision, with its standard deviation over the splits")
    rows = [row for row in means(results) if row["metric"] == "map"][::-1]
    with plotting(chart) as axes:
        deviations = [row.get("deviation", 0) for row in rows]
        axes.barh([row["method"] for row in rows], [row["value"] for row in rows], xerr=deviations)
        axes.set(xlabel="MAP", xlim=(0, 1))
    choices = [
        [method, str(number), *choice_cells(choice)]
        for method, splits in details["choices"].items()
        for number, choice in enumerate(splits, start=1)
    ]
    text = (
        f"{details['images']:,} images with {details['labels']:,} labels, under the protocol "
        f"{details['protocol']}. Seconds are one core's for all distances between test images, "
        "mapping them included. Settings were chosen without labels or test images."
    )
    tables = [Table(["method", "split", *CHOICE_TITLES], choices, 3)] if choices else []
    return Section("Methods", text, tables, {"": [chart]})
