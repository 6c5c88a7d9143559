"""The parts of the page that belong to image collections."""

from collections.abc import Sequence
from typing import Any

from mi_dask.report.page import Section
from mi_dask.report.pictures import Picture, plotting, spectrum_picture
from mi_dask.report.record import Result, means
from mi_dask.report.tables import Table

_CHOICE = ("scaling", "neighbors", "ridge", "kernel_neighbors", "kernel_ridge")
_CHOICE_TITLES = ["scaling", "neighbours", "ridge", "kernel's neighbours", "kernel's ridge"]


def imitation_section(details: dict[str, Any]) -> Section:
    metric = details["metric"]
    text = (
        "Kept is the share of a held-out image's 3 nearest source neighbours that are also its 3 "
        "nearest under a method. Seconds are one core's for one image, decoding aside. "
        f"The metric was learned from {details['sample']:,} images."
    )
    if index := details.get("index"):
        text += (
            f" The index holds {index['images']:,} images in {index['width']} dimensions, and a "
            f"search finds {index['recall']:.0%} of the true 10 nearest."
        )
    table = Table(["method", *_CHOICE_TITLES], [[metric["method"], *_cells(metric["choice"])]], 2)
    spectrum = spectrum_picture({"linear metric": metric["eigenvalues"]})
    return Section("The metric", text, [table], {"": [spectrum]})


def evaluation_section(results: Sequence[Result], details: dict[str, Any]) -> Section:
    chart = Picture("Mean average precision, with its standard deviation over the splits")
    rows = [row for row in means(results) if row["metric"] == "map"][::-1]
    with plotting(chart) as axes:
        deviations = [row.get("deviation", 0) for row in rows]
        axes.barh([row["method"] for row in rows], [row["value"] for row in rows], xerr=deviations)
        axes.set(xlabel="MAP", xlim=(0, 1))
    choices = [
        [method, str(number), *_cells(choice)]
        for method, splits in details["choices"].items()
        for number, choice in enumerate(splits, start=1)
    ]
    text = (
        f"{details['images']:,} images with {details['labels']:,} labels, under the protocol "
        f"{details['protocol']}. Seconds are one core's for all distances between test images, "
        "mapping them included. Settings were chosen without labels or test images."
    )
    tables = [Table(["method", "split", *_CHOICE_TITLES], choices, 3)] if choices else []
    return Section("Methods", text, tables, {"": [chart]})


def _cells(choice: dict[str, Any]) -> list[str]:
    return [str(choice[key] or "") for key in _CHOICE]
