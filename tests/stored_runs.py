"""Makes any missing archive of small runs for the current format, and asks such runs questions."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from support import scene, write_scenes

import mi_dask
from mi_dask.features.catalogue import Recipe
from mi_dask.features.picture import Picture
from mi_dask.store.manifest import FORMAT

FORMATS = Path(__file__).parent / "formats"
METHODS = ["neighbors", "jor-mi"]
FEATURES = [
    "gist",
    "gist320",
    "gist512",
    "phog",
    "phog168",
    "lbp",
    "lbp177",
    "ltp177",
    "colour",
    "hog",
    "hog-shoes",
]


def answers_of(folder):
    queries = write_scenes(folder / "queries", [50, 51])
    pair = {"run": folder / "rank", "left": queries / "50.png", "right": queries / "51.png"}
    tables = {
        "search": mi_dask.search(mi_dask.SearchSettings(run=folder / "imitate", images=queries)),
        "order": mi_dask.order(mi_dask.OrderSettings(run=folder / "rank", images=queries)),
        "compare": mi_dask.compare(mi_dask.CompareSettings(**pair)),
    }
    answers = {name: [row[-1] for row in table.rows] for name, table in tables.items()}
    for method in METHODS:
        answers[method] = (
            mi_dask.Upscaler(folder / "sr", method)
            .enlarge(scene(50)[:6, :6] / 255)
            .ravel()
            .tolist()
        )
    # Any stored model may name any of these, so none may change.
    picture = Picture(np.dstack([scene(seed) for seed in range(3)]) / np.float32(255))
    for name in FEATURES:
        row = Recipe(name).extract([picture])[0]
        answers[name] = (row[:: len(row) // 20] / row.max()).tolist()
    return answers


def make(folder):
    images = write_scenes(folder / "images", range(32))
    lines = [
        f"bright,{n}.png,{n + 1}.png,{'<>'[int(scene(n).mean() > scene(n + 1).mean())]}\n"
        for n in range(31)
    ]
    (folder / "pairs.csv").write_text("attribute,left,right,relation\n" + "".join(lines))
    cheap = {"images": images, "source": "lbp"}
    mi_dask.sr(
        mi_dask.SrSettings(train=images, scale=2, patches=100, method=METHODS, out=folder / "sr")
    )
    mi_dask.imitate(
        mi_dask.ImitateSettings(**cheap, target="gist", method="mi-kernel", out=folder / "imitate")
    )
    mi_dask.rank(
        mi_dask.RankSettings(
            images=images, train=folder / "pairs.csv", features="phog", out=folder / "rank"
        )
    )
    pack(folder, ["sr", "imitate", "rank"], answers_of, "format")


def layered_answers_of(folder):
    image = scene(50)[:6, :6] / 255
    methods = "anchored", "cascade", "ensemble"
    return {m: mi_dask.Upscaler(folder / "sr", m).enlarge(image).ravel().tolist() for m in methods}


def make_layers(folder):
    images = write_scenes(folder / "images", range(4))
    options = {"scale": 2, "patches": 100, "method": "cascade"}
    mi_dask.sr(mi_dask.SrSettings(train=images, **options, out=folder / "sr"))
    pack(folder, ["sr"], layered_answers_of, "layers")


def wide_views():
    """A source, and a target that is wide enough to count as a network's."""
    grid = np.arange(48)[:, None]
    source = np.sin(grid % 4 * np.arange(1, 7)) + 0.5 * np.sin(grid**2 * np.arange(1, 7))
    return source @ np.sin(np.outer(range(1, 7), range(256))) + 2 * np.sin(
        grid**3 * np.arange(256)
    ), source


def learned_answers_of(folder):
    index = mi_dask.ImageIndex(folder / "imitate")
    distances = index.search(index.embed(wide_views()[0][:3] + 0.5))[1]
    large = mi_dask.Upscaler(folder / "sr").enlarge(scene(50)[:6, :6] / 255)
    return {"blend": distances.ravel().tolist(), "network": large.ravel().tolist()}


def make_learned(folder):
    """This needs the deep extra."""
    sides = {"target": folder / "target.npy", "source": folder / "source.npy"}
    for path, rows in zip(sides.values(), wide_views(), strict=True):
        np.save(path, rows)
    options = {"sample": 36, "method": "mi-kernel", "out": folder / "imitate"}
    mi_dask.imitate(mi_dask.ImitateSettings(**sides, **options))
    options = {"scale": 2, "patches": 5e5, "method": "network", "network": "small"}
    images = write_scenes(folder / "images", range(4))
    mi_dask.sr(mi_dask.SrSettings(train=images, **options, out=folder / "sr"))
    pack(folder, ["imitate", "sr"], learned_answers_of, "learned")


def pack(folder, jobs, ask, name):
    kept = folder / "kept"
    for job in jobs:
        shutil.copytree(folder / job / "model", kept / job / "model")
        shutil.copy(folder / job / "report.json", kept / job)
    for path in kept.rglob("*.json"):
        path.write_text(path.read_text().replace(str(folder), "/example"))
    (kept / "answers.json").write_text(json.dumps(ask(folder)))
    shutil.make_archive(FORMATS / f"{name}-{FORMAT}", "xztar", kept)


if __name__ == "__main__":
    for name, maker in {"format": make, "layers": make_layers, "learned": make_learned}.items():
        if not (FORMATS / f"{name}-{FORMAT}.tar.xz").exists():
            with tempfile.TemporaryDirectory() as temporary:
                maker(Path(temporary).resolve())
