"""A whole OSR evaluation of `local` and `local-itml` on one core, from HOG after PCA."""

import csv
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import Bench, Row, command, one_core, side_by_side

from mi_dask import LocalRanker
from mi_dask.ranking.methods.pairs import Judgements
from mi_dask.ranking.model import RankModel

RELATIONS = {"more": 1, "less": -1, "similar": 0}


def rows(bench: Bench) -> Iterator[Row]:
    tables = [bench.data / f"attributes/osr/{name}.csv" for name in ("train", "test")]
    run, images = bench.folder / "osr", bench.data / "collections/scene15"
    command("rank", images, f"--train={tables[0]}", f"--test={tables[1]}", f"--out={run}")
    model = RankModel(str(run))
    points = model.points_of(np.arange(len(model))).astype(float)
    train, test = (_read(table, model.names) for table in tables)

    def evaluate() -> float:
        # LinearSVC has no term for ties.
        rankers = LocalRanker(tie_weight=0, itml=False), LocalRanker(tie_weight=0)
        scores = [r.fit(points, *train[a]).score(points, *test[a]) for a in train for r in rankers]
        return float(np.mean(scores))

    arrays = {"points": points}
    for number, attribute in enumerate(train):
        known, unseen = (Judgements.of(*pairs[attribute]) for pairs in (train, test))
        kinds = {"ordered": known.ordered, "similar": known.similar, "test": unseen.ordered}
        arrays |= {f"{kind}{number}": pairs for kind, pairs in kinds.items()}
    np.savez(path := bench.folder / "osr.npz", **arrays)
    peer = [_peer_python(bench), Path(__file__).with_name("ranking_peer.py"), path]
    with one_core():
        (own,) = side_by_side(evaluate, repeats=3)
        seconds, accuracy = map(float, subprocess.check_output(peer).split())
    note = f"accuracy {evaluate():.3f} and {accuracy:.3f}"
    yield Row("local rankers, all of OSR", own, "LinearSVC, metric-learn", seconds, note)


def _read(table: Path, names: list[str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    number, found = {name: place for place, name in enumerate(names)}, {}
    for row in csv.DictReader(table.read_text().splitlines()):
        triple = number[row["left"]], number[row["right"]], RELATIONS[row["relation"]]
        found.setdefault(row["attribute"], []).append(triple)
    return {name: (np.array(own)[:, :2], np.array(own)[:, 2]) for name, own in found.items()}


def _peer_python(bench: Bench) -> Path:
    """metric-learn 0.7 needs an older scikit-learn, and so an environment of its own."""
    python = bench.folder / "peer/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    packages = ["metric-learn", "scikit-learn<1.6"]
    subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
    return python
