"""What the reports of `imitate` and `evaluate` say."""

from collections.abc import Sequence
from typing import Any

from mi_dask.imitation.report import CHOICE_TITLES, choice_cells, imitation_section
from mi_dask.report.page import Section
from mi_dask.report.pictures import Picture, plotting
from mi_dask.report.record import Result, means, result
from mi_dask.report.tables import Table

_USEFUL_COSINE = 0.3


def index_results(name: str, details: dict[str, Any]) -> list[Result]:
    metric = details.get("metric", {})
    results = [
        result(name, method, "kept", kept) for method, kept in metric.get("kept", {}).items()
    ]
    if metric.get("cosine") is not None:
        results.append(result(name, metric["method"], "cosine", metric["cosine"]))
    costs = ((side, details.get(f"{side}_seconds")) for side in ("target", "source"))
    return results + [result(name, side, "seconds", cost) for side, cost in costs if cost]


def index_sections(details: dict[str, Any]) -> list[Section]:
    index, metric = details["index"], details.get("metric")
    text = (
        f"The index holds {index['images']:,} images in {index['width']:,} dimensions, and a "
        f"search finds {index['recall']:.0%} of the true 10 nearest."
    )
    if metric and metric["choice"].get("source_rows"):
        text += (
            " An image that the source saw has the source's own embedding in its point, and any "
            "other has a prediction of it."
        )
    text += " It can be searched by text." * details["reads_text"]
    if not metric:
        return [Section("The index", text)]
    nearness = Section("How near the target came to the source", _nearness(details))
    return [nearness, Section("The index", text), imitation_section(details)]


def _nearness(details: dict[str, Any]) -> str:
    metric, cheap, dear = details["metric"], details["target_seconds"], details["source_seconds"]
    if not (kept := metric["kept"]):
        return "There were too few images to hold any out, so this was not measured."
    text = (
        f"A held-out image of {details['learned_on']} finds {kept[metric['method']]:.0%} of its 3 "
        f"nearest neighbours by the source, among the {details['sample']:,} images that were "
        f"sampled there. Without learning it finds {kept['target']:.0%}."
    )
    if kept[metric["method"]] < kept["target"]:
        text += " That gap is within chance, or the method was asked for."
    if metric.get("cosine") is not None:
        text += (
            f" It predicts the source's centred embeddings with a mean cosine of "
            f"{metric['cosine']:.2f}, where 1 is exact and 0 is chance."
        )
        if metric["cosine"] < _USEFUL_COSINE:
            text += " So it has learned little, which a larger sample would mend."
    if cheap and dear:
        text += (
            f" An image takes it {1000 * cheap:.1f} ms on one core, decoding aside, and the source "
            f"{1000 * dear:.1f} ms, which is {dear / cheap:.1f} times as long."
        )
    return text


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
