"""Rendering report.html and contact sheets, each as one file that opens offline."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources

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
    content = {"notes": report.notes, "report": report, "sections": [results, *sections]}
    write_atomically(folder / "report.html", _render("page.html", "report", content))


def render_sheet(title: str, notes: Sequence[str], data: Mapping[str, object]) -> bytes:
    """Return a contact sheet, whose one script shows the `data` as `sheet.js` describes."""
    script = (resources.files("mi_dask.report") / "sheet.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    content = {"title": title, "notes": notes, "data": data, "script": script, "digest": digest}
    return _render("sheet.html", "sheet", content)


def _render(template: str, kind: str, content: Mapping[str, object]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mi_dask.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template(template).render(content, mark=MARK % kind)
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
