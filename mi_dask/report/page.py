"""report.html: one file that opens offline."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import jinja2
from upath import UPath

from mi_dask.io.storage import write_whole
from mi_dask.report.pictures import Picture
from mi_dask.report.record import Report
from mi_dask.report.tables import Table, score_table


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    strips: dict[str, Sequence[Picture]] = field(default_factory=dict)  # rows of pictures, by label


def write_page(folder: UPath, report: Report, sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mi_dask.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html").render(
        report=report,
        sections=[
            Section("Results", _graph_text(report), [score_table(report.results)]),
            *sections,
        ],
        longest=max((stage["seconds"] for stage in report.stages), default=0) or 1,
    )
    write_whole(folder / "report.html", page.encode(errors="backslashreplace"))


def _graph_text(report: Report) -> str:
    if not (graph := report.details.get("graph")):
        return ""
    if graph["kernel"] == "exact":
        return "The neighbour graph is exact."
    return (
        f"The neighbour graph was searched with {graph['kernel']} (parts: {graph['parts']}, "
        f"copies of each row: {graph['copies']}). Its estimated recall is {graph['recall']:.3f}."
    )
