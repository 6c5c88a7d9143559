"""Score the default search beside its parts and its peers, on three labelled collections.

    MI_DASK_DATA=data python benchmarks/retrieval.py FOLDER

It takes about half an hour on two cores. The features stay in FOLDER for the next time.
"""

import os
import sys
from pathlib import Path

import numpy as np

import mi_dask

LABELS = {
    "caltech51": {"labels": "folders"},
    "scene15": {"labels": "folders"},
    "ukbench": {"dataset": "ukbench"},
}
TEACHER = "dinov2-small"
IMITATING = ("mobilenet", "mobilenet-fast", "mobilenet-fine", "rich")


def features(images: Path, name: str, folder: Path) -> str:
    """Return the spec of a feature's stored rows, which are extracted only once."""
    run = folder / f"{images.name}-{name}"
    if not (run / "report.json").exists():
        mi_dask.extract_features(mi_dask.FeaturesSettings(images=images, features=name, out=run))
    return f"{run}:{name}"


def mean_precision(images: Path, name: str, method: str, folder: Path, labels: dict) -> float:
    source = features(images, name if method == "source" else TEACHER, folder)
    sides = {"target": features(images, name, folder), "source": source}
    options = {"images": images, "method": method, "out": folder / "scores"}
    report = mi_dask.evaluate(mi_dask.EvaluateSettings(**options, **sides, **labels))
    return next(row["value"] for row in report.results if row["metric"] == "map")


def odd_labels(images: Path, folder: Path) -> dict:
    """Return the options that score only every second class, on which no setting was chosen."""
    names = sorted(path.relative_to(images) for path in images.rglob("*.jpg"))
    is_objects = images.name == "ukbench"
    kinds = [int(name.stem[-5:]) // 4 if is_objects else name.parts[0] for name in names]
    numbers = np.unique(kinds, return_inverse=True)[1]
    lines = [f"{name},{n}\n" for name, n in zip(names, numbers, strict=True) if n % 2]
    (table := folder / "odd.csv").write_text("".join(["image,label\n", *lines]))
    return {"labels": table, "protocol": "instances" if is_objects else "halves"}


def text_precision(images: Path, folder: Path) -> float:
    """Learn from every second image, index the others without SigLIP, and search by class name."""
    files = sorted(images.rglob("*.jpg"))
    for name, some in (("seen", files[::2]), ("unseen", files[1::2])):
        (folder / f"{name}.txt").write_text("\n".join(map(str, some)))
    seen, unseen = (
        {"images": folder / f"{name}.txt", "out": folder / name} for name in ("seen", "unseen")
    )
    mi_dask.imitate(mi_dask.ImitateSettings(**seen, source="siglip"))
    mi_dask.imitate(mi_dask.ImitateSettings(**unseen, model=seen["out"]))
    classes = sorted({file.parent.name for file in files})
    found = mi_dask.search(mi_dask.SearchSettings(run=unseen["out"], text=classes))
    return float(np.mean([image.startswith(f"{query}/") for query, _, image, _ in found.rows]))


def main() -> None:
    data, folder = Path(os.environ["MI_DASK_DATA"], "collections").resolve(), Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    print(f"| MAP | {' | '.join(LABELS)} |\n|{'---|' * (1 + len(LABELS))}")
    rows = [(name, "mi-kernel", False) for name in IMITATING]
    rows += [("rich", "mi", False)]
    rows += [(name, "target", False) for name in ("mobilenet", "rich")]
    rows += [(name, "source", False) for name in ("resnet50", TEACHER)]  # by cosine distance
    rows += [("mobilenet", method, True) for method in ("mi-kernel", "target")]
    for name, method, is_odd in rows:
        scores = []
        for images, labels in ((data / name, labels) for name, labels in LABELS.items()):
            chosen = odd_labels(images, folder) if is_odd else labels
            scores.append(f"{mean_precision(images, name, method, folder, chosen):.4f}")
        title = f"`{name}`, {method if method.startswith('mi') else 'alone'}"
        print(f"| {title}{', odd classes' * is_odd} | {' | '.join(scores)} |", flush=True)
    print(f"text, precision at 10: {text_precision(data / 'caltech51', folder.resolve()):.3f}")


if __name__ == "__main__":
    main()
