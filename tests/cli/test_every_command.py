import csv
import io
import re
from collections import defaultdict

import numpy as np
import pytest
import untidy
from untidy import MARKUP, invoke

from mi_dask import read_report
from mi_dask.cli.main import main

READ_IMAGES = ["sr", "upscale", "features", "imitate", "search", "evaluate", "rank", "order"]
REPORT = ["sr", "features", "imitate", "evaluate", "rank", "graph"]


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout_bytes.decode(errors="surrogateescape"))))


def test_all_are_tried_and_none_touches_an_input(toured):
    assert toured.results.keys() == main.commands.keys()
    assert {path: path.read_bytes() for path in toured.before} == toured.before
    assert set((toured.root / "images").rglob("*.*")) <= toured.before.keys()


@pytest.mark.parametrize("name", main.commands)
def test_an_unreadable_file_is_named_once_and_litter_never(toured, name):
    result, reads = toured.results[name], name in (*READ_IMAGES, "compare")
    assert result.exit_code == reads, result.stderr
    assert len(re.findall(r"note: skipped \S*a/cut\.png: it is damaged", result.stderr)) == reads
    assert not re.search(r"DS_Store|\._0|Thumbs", result.output)


@pytest.mark.parametrize(
    ("name", "column"),
    [("upscale", "image"), ("search", "query"), ("group", "image"), ("order", "image")],
)
def test_every_readable_image_is_answered_under_its_own_name(toured, name, column):
    rows = rows_of(toured.results[name])
    assert sorted({row[column] for row in rows}) == toured.names
    assert np.isfinite([float(row.get("distance", row.get("score", 0))) for row in rows]).all()


@pytest.mark.parametrize("name", REPORT)
def test_reports_agree(toured, name):
    report, run = read_report(toured.root / name), toured.root / name
    assert report.command == name
    assert np.isfinite([row["value"] for row in report.results]).all()
    assert all({"dataset", "method", "metric"} <= row.keys() for row in report.results)
    assert toured.results[name].stdout.split()[:2] == ["dataset", "method"]
    assert f"report: {run}/report.html" in toured.results[name].stderr
    assert MARKUP not in (run / "report.html").read_text()


@pytest.mark.parametrize("name", READ_IMAGES)
def test_an_empty_folder_is_one_plain_error(toured, client, name, tmp_path):
    result = untidy.run(client, name, untidy.commands(toured.root, tmp_path)[name], tmp_path / "o")
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.fullmatch(r"error: no images in .*\n", result.stderr)
    assert not list(tmp_path.iterdir())


def test_an_option_means_the_same_in_every_command():
    shapes = defaultdict(set)
    for command in main.commands.values():
        for option in command.params:
            if option.param_type_name == "option":
                shapes[option.name].add((option.metavar, option.multiple))
    # Each command has its own methods, and `upscale` writes a folder of images. It also takes any
    # scale and an ONNX file as its model, which training and indexing cannot.
    differing = {name for name, own in shapes.items() if len(own) > 1}
    assert differing == {"method", "model", "out", "scale", "train", "test"}


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["serach"], "search"),
        (["imitate", "--sorce", "gist"], "--source"),
        (["sr", "--manifold", "lel"], "lle"),
        (["features", "ROOT/images", "--features", "resnet-50"], "resnet50"),
        (["order", "ROOT/rank", "ROOT/images", "--attribute", MARKUP[1:]], MARKUP),
    ],
)
def test_a_misspelling_gets_a_suggestion(toured, words, meant):
    result = invoke(*(word.replace("ROOT", str(toured.root)) for word in words))
    assert result.exit_code == 2
    assert re.search(f"Did you mean.*{re.escape(meant)}", result.stderr)
