"""Time mi-dask beside its peers, on the same data and cores, and print the ratios.

    pip install -e ".[bench,deep]"
    python benchmarks/run.py FOLDER [TOPIC...]

All topics take about two hours on two cores, and 40 GB in FOLDER. They run on Linux.
"""

import argparse
import importlib
import json
import os
from pathlib import Path

from measuring import Bench, Row

# Each is a module with a function `rows`.
TOPICS = (
    "curve",
    "enlarging",
    "files",
    "features",
    "ranking",
    "workers",
    "starting",
    "million",
    "graphs",
    "main_job",
    "growth",
)


def line_of(row: Row) -> str:
    peer = [row.peer, f"{row.peer_seconds:,.4g}", f"{row.ratio:.2f}"] if row.peer else [""] * 3
    return "| " + " | ".join([row.work, f"{row.seconds:,.4g}", *peer, row.note]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for runs, inputs and results")
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    parser.add_argument("--shrink", type=float, default=1, help="divide the largest sizes by this")
    text = "stop the main job's peer after so many times the job's own seconds"
    parser.add_argument("--patience", type=float, default=10, help=text)
    given = parser.parse_args()
    if unknown := set(given.topics) - set(TOPICS):
        parser.error(f"no topic {unknown.pop()}. Choose from {', '.join(TOPICS)}.")
    if not (data := os.environ.get("MI_DASK_DATA")):
        parser.error("set MI_DASK_DATA to the folder of public data sets.")
    given.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(Path(data).resolve(), given.folder.resolve(), given.shrink, given.patience)

    print("| work | seconds | peer | its seconds | ratio | |\n|---|---|---|---|---|---|")
    for topic in given.topics or TOPICS:
        rows = []
        for row in importlib.import_module(topic).rows(bench):
            print(line_of(row), flush=True)
            rows.append(row._asdict())
        (bench.folder / f"{topic}.json").write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
