"""Picking features from a run, and giving a command the wrong kind of run."""

import shutil

import pytest
import untidy
from support import write_textures
from untidy import invoke

from mi_dask import FeaturesSettings, ImageIndex, InputError, extract_features
from mi_dask.features.catalogue import SETS
from mi_dask.inputs.feature_specs import parse_features

MAKERS = ["sr", "upscale", "features", "imitate", "evaluate", "rank", "graph"]
TAKERS = [
    ("imitate", "search RUN IMAGES"),
    ("imitate", "group RUN"),
    ("rank", "order RUN IMAGES"),
    ("rank", "compare RUN IMAGES/a/0.png IMAGES/a/1.png"),
    ("sr", "upscale IMAGES --model RUN --dry-run --out OUT"),
    ("features", "imitate IMAGES --target RUN --source gist --dry-run"),
    ("features", "evaluate IMAGES --labels folders --target lbp --source RUN:gist --dry-run"),
    ("features", "rank IMAGES --train PAIRS --features RUN:rich --dry-run"),
]


def refusal(toured, line, run):
    places = {"RUN": run, "IMAGES": toured.root / "images", "PAIRS": toured.root / "pairs.csv"}
    words = line.split()
    for name, path in (places | {"OUT": toured.root / "unused"}).items():
        words = [word.replace(name, str(path)) for word in words]
    result = invoke(*words)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


@pytest.fixture(scope="module")
def extracted(client, tmp_path_factory):
    root = tmp_path_factory.mktemp("extracted")
    images = write_textures(root / "images", range(12))
    extract_features(
        FeaturesSettings(images=images, features="gist,rich", out=root / "run"), client
    )
    return root / "run"


@pytest.mark.parametrize(("needed", "line"), TAKERS)
def test_a_run_of_another_command_is_named(toured, needed, line):
    for maker in (name for name in MAKERS if name != needed):
        assert refusal(toured, line, toured.root / maker).startswith(
            f"error: {toured.root / maker} is a run of `mi-dask {maker}`. "
            f"This needs a run of `mi-dask {needed}`. Make one with: mi-dask {needed} "
        )


@pytest.mark.parametrize(("needed", "line"), TAKERS)
def test_an_unfinished_run_is_called_so(toured, needed, line, tmp_path):
    shutil.copy(toured.root / needed / "run.json", tmp_path)
    assert f"`mi-dask {needed}` that has no model yet" in refusal(toured, line, tmp_path)


@pytest.mark.parametrize("line", ["group RUN", TAKERS[-1][1]])
def test_what_is_no_run_is_called_so(toured, line, tmp_path):
    assert f"{tmp_path} is not a run. This needs" in refusal(toured, line, tmp_path)
    assert "gone does not exist. This needs" in refusal(toured, line, tmp_path / "gone")


def test_extracted_features_are_offered_for_the_run_that_is_needed(toured):
    run = toured.root / "features"
    assert refusal(toured, "group RUN", run).endswith(f"IMAGES --target {run} --out RUN\n")


@pytest.mark.parametrize(
    ("name", "labels"),
    [("rich", SETS["rich"]), ("Rich", SETS["rich"]), ("COLOR", ["colour"]), ("GIST", ["gist"])],
)
def test_a_set_picks_its_parts_from_a_run(extracted, name, labels):
    picked = parse_features([f"{extracted}:{name}", f"{extracted}:{labels[0]}"])
    assert [feature.origin for feature in picked] == [f"{extracted}:{label}" for label in labels]


def test_a_picked_set_is_indexed_with_its_recipes(extracted, client, tmp_path):
    words = [f"--target={extracted}:rich", f"--source={extracted}:gist", "--method=mi"]
    assert untidy.run(client, "imitate", words, tmp_path).exit_code == 0
    assert tuple(recipe.name for recipe in ImageIndex(tmp_path).recipes) == SETS["rich"]


def test_what_a_run_lacks_is_named(toured, extracted):
    with pytest.raises(
        InputError, match=r"no lbp177, .*, colour, which rich needs. It holds lbp\."
    ):
        parse_features([f"{toured.root}/features:rich"])
    with pytest.raises(InputError, match=r"has no hog\. It holds gist, lbp177"):
        parse_features([f"{extracted}:hog"])
    with pytest.raises(InputError, match="Did you mean 'rich'"):
        parse_features([f"{extracted}:ritch"])


def test_a_run_is_not_taken_for_an_array(toured):
    error = refusal(toured, "graph RUN --dry-run", toured.root / "features")
    assert "is a run of `mi-dask features`. Give an array, such as" in error
