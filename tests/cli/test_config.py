from pathlib import Path

import pytest

from mi_dask import EvaluateSettings, InputError, SrSettings
from mi_dask.cli.config import read_config
from mi_dask.cli.main import COMMANDS

CONFIGS = Path(__file__).parents[2] / "configs"


def read(path, text, overridden=()):
    path.write_bytes(text.encode())
    return SrSettings(**read_config(str(path), SrSettings, set(overridden)))


def test_paths_start_at_the_file_and_may_name_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("PICTURES", "/mnt/pictures")
    text = "\ufefftrain = 'a\\b'\r\nTest = ['${PICTURES}/c', 's3://d/e']\rpart-rows = 2e3\r\n"
    settings = read(tmp_path / "job.toml", text)
    assert settings.train == (f"{tmp_path}/a/b",)
    assert settings.test == ("/mnt/pictures/c", "s3://d/e")
    assert settings.part_rows == 2000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pathces = 5", "Did you mean 'patches'"),
        ("train = '$NO_SUCH_VARIABLE/a'", r"uses \$NO_SUCH_VARIABLE"),
        ("scale: 3", "line 1"),
        ("seed = 1\nSeed = 2", "twice"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "job.toml", text)


def test_an_overridden_key_needs_no_variable(tmp_path):
    assert read(tmp_path / "job.toml", "train = '$NO_SUCH_VARIABLE'", ["train"]).train == ()


@pytest.mark.parametrize("scale", [3, 4])
def test_the_papers_experiments(monkeypatch, scale):
    monkeypatch.setenv("MI_DASK_DATA", "/data")
    settings = SrSettings(**read_config(str(CONFIGS / f"sr-x{scale}.toml"), SrSettings, set()))
    assert (settings.scale, settings.patches, settings.solver) == (scale, 500_000, "eigenfunction")
    assert settings.train == ("/data/sr/T91",)


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.toml")), ids=lambda path: path.stem)
def test_every_config_is_valid_for_its_command(monkeypatch, path):
    monkeypatch.setenv("MI_DASK_DATA", "/data")
    (kind,) = (kind for kind in COMMANDS if path.name.startswith(kind.command + "-"))
    assert "/data/" in kind(**read_config(str(path), kind, set())).model_dump_json()


def test_a_feature_is_a_path_only_where_it_is_no_name(tmp_path):
    (tmp_path / "saved").mkdir()
    (tmp_path / "job.toml").write_text(
        "labels = 'folders'\nimages = 'x'\n"
        "target = 'lbp, a.npy, b.npz:k, saved/run, facebook/dinov2-small'"
    )
    settings = EvaluateSettings(**read_config(str(tmp_path / "job.toml"), EvaluateSettings, set()))
    paths = (f"{tmp_path}/{name}" for name in ("a.npy", "b.npz:k", "saved/run"))
    assert (settings.labels, *settings.target) == (
        "folders",
        "lbp",
        *paths,
        "facebook/dinov2-small",
    )
