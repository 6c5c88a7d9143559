"""Rendering report.html and contact sheets, each as one file that opens offline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import jinja2
from upath import UPath

from mi_dask.report.pictures import Picture
from mi_dask.report.record import Report
from mi_dask.report.tables import Table, score_table
from mi_dask.store.storage import write_atomically

MARK = "mi-dask %s"  # near the top of every page


@dataclass(frozen=True)
class Section:
    """A section is a titled part of a page, with a paragraph, tables and rows of pictures."""

    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    strips: Mapping[str, Sequence[Picture]] = field(default_factory=dict)  # rows, by their label


def write_page(folder: UPath, report: Report, sections: Sequence[Section]) -> None:
    """Write report.html, with the table of results and then the `sections`."""
    results = Section("Results", _graph_text(report), [score_table(report.results)])
    write_atomically(folder / "report.html", render("report", report, [results, *sections]))


def render(kind: str, report: Report | None, sections: Sequence[Section]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mi_dask.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template("page.html")
    page = template.render(mark=MARK % kind, report=report, sections=sections)
    return page.encode(errors="backslashreplace")


def _graph_text(report: Report) -> str:
    if not (graph := report.details.get("graph")):
        return ""
    if graph["kernel"] == "exact":
        return "The neighbour graph is exact."
    return (
        f"The neighbour graph was searched with {graph['kernel']} (parts: {graph['parts']}, "
        f"copies of each row: {graph['copies']}). Its estimated recall is {graph['recall']:.3f}."
    )
