"""The parts of the page that belong to image collections."""

from typing import Any

from mi_dask.report.page import Section
from mi_dask.report.pictures import spectrum_picture
from mi_dask.report.tables import Table

_CHOICE = ("scaling", "neighbors", "ridge", "kernel_neighbors", "kernel_ridge", "source_weight")
CHOICE_TITLES = ["scaling", "neighbours", "ridge", "kernel's neighbours", "kernel's ridge"]
CHOICE_TITLES += ["source's weight"]


def imitation_section(details: dict[str, Any]) -> Section:
    metric = details["metric"]
    text = (
        "Kept is the share of a held-out image's 3 nearest source neighbours that are also its 3 "
        "nearest under a method. "
        f"The metric was learned from {details['sample']:,} images."
    )
    table = Table(
        ["method", *CHOICE_TITLES], [[metric["method"], *choice_cells(metric["choice"])]], 2
    )
    spectrum = spectrum_picture({"linear metric": metric["eigenvalues"]})
    return Section("The metric", text, [table], {"": [spectrum]})


def choice_cells(choice: dict[str, Any]) -> list[str]:
    return [f"{v:.3g}" if isinstance(v, float) else str(v or "") for v in map(choice.get, _CHOICE)]
