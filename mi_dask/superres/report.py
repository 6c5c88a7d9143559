"""The parts of the page that belong to super-resolution."""

from collections.abc import Mapping, Sequence
from typing import Any

from mi_dask.numeric import Array
from mi_dask.report.page import Section
from mi_dask.report.pictures import Picture, crop_picture, spectrum_picture
from mi_dask.report.record import Result
from mi_dask.report.tables import Table

# By data set and method, and then by image: the ground truth stacked on the result.
Crops = Mapping[tuple[str, str], Mapping[str, Array]]


def sr_sections(results: Sequence[Result], crops: Crops, details: dict[str, Any]) -> list[Section]:
    metric = [_metric_section(details["metrics"])] if "metrics" in details else []
    return [_crops_section(results, crops), *metric]


def _crops_section(results: Sequence[Result], crops: Crops) -> Section:
    psnr = {
        (row["dataset"], row["method"], row.get("image")): row["value"]
        for row in results
        if row["metric"] == "psnr"
    }
    strips: dict[str, list[Picture]] = {}
    for (dataset, method), images in crops.items():
        for image, (sharp, enlarged) in images.items():
            strip = strips.setdefault(f"{dataset}: {image}", [crop_picture("truth", sharp)])
            strip.append(crop_picture(f"{method}, {psnr[dataset, method, image]:.2f} dB", enlarged))
    text = "Luma, where bicubic enlargement loses most. The PSNR is that of the whole image."
    return Section("Close up", text, strips=strips)


def _metric_section(metrics: dict[str, Any]) -> Section:
    spectrum = spectrum_picture({method: one["eigenvalues"] for method, one in metrics.items()})
    rows = [
        [
            method,
            tried["scaling"],
            "yes" if all(tried[key] == metric[key] for key in ("scaling", "neighbors")) else "",
            str(tried["neighbors"] or "no graph"),
            f"{tried['psnr']:.3f}" if "psnr" in tried else "",
        ]
        for method, metric in metrics.items()
        for tried in metric["candidates"] or [metric]
    ]
    table = Table(["method", "scaling", "chosen", "neighbours", "held-out PSNR"], rows, labels=3)
    text = (
        "Along a direction with a small eigenvalue, patches with like residuals agree. Near 1 a "
        "direction is noise. Candidates are judged on the patches of held-out training images."
    )
    return Section("The metric", text, [table], {"": [spectrum]})
