"""Time and memory as the rows grow to 1e7, with the cells kernel."""

import shutil
from collections.abc import Iterator

from measuring import Bench, Row, command
from rows_to_search import residual_patches

from mi_dask import Report, read_report


def rows(bench: Bench) -> Iterator[Row]:
    bench.compile_sr("--graph=cells")
    for count in map(bench.size, (1e6, 1e7)):
        path, run = residual_patches(bench, count), bench.fresh("growth")
        cost = command("graph", path, "--graph=cells", f"--out={run}")
        yield Row(f"`graph`, {count:,} rows", cost.seconds, note=f"{_of(read_report(run))}; {cost}")
        shutil.copy(run / "report.json", bench.folder / f"growth-graph-{count}.json")
        report, cost = bench.sr(bench.fresh("growth"), f"--patches={count}", "--graph=cells")
        yield Row(f"`sr`, {count:,} patches", cost.seconds, note=f"{_of(report)}; {cost}")
        shutil.copy(run / "report.json", bench.folder / f"growth-{count}.json")
    bench.fresh("growth")


def _of(report: Report) -> str:
    graph = report.details["graph"]
    return f"recall {graph['recall']:.3f}, {graph['parts']} parts, {graph['copies']} copies"
