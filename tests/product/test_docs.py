"""The commands and code that the docs show, on drawn images under the names that they use."""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from PIL import Image
from support import manifold, scene, write_scenes, write_textures
from untidy import invoke

from mi_dask.cli.main import COMMANDS, main
from mi_dask.superres import built_in

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
KINDS = {kind.command: kind for kind in COMMANDS}


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands_in(page):
    text = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    return [shlex.split(line, comments=True) for line in re.findall(r"\bmi-dask (\w.*)", text)]


# The others need public data sets, or a cluster with an object store, which tests/servers has.
GUIDES = [page for page in PAGES if commands_in(page) and page.stem not in ("results", "clusters")]


def examples_in_help():
    return [shlex.split(kind.__doc__.partition("Example: mi-dask")[2]) for kind in COMMANDS]


@pytest.mark.parametrize(
    "words",
    [*(words for page in PAGES for words in commands_in(page)), *examples_in_help()],
    ids=" ".join,
)
def test_every_command_shown_is_valid(words):
    given = main.commands[words[0]].make_context(words[0], words[1:]).params
    if given["config"]:
        assert (ROOT / given["config"]).is_file()
    else:
        kind = KINDS[words[0]]
        assert kind(**{name: given[name] for name in kind.model_fields if given[name]})


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    root = tmp_path_factory.mktemp("desk")
    for number, name in enumerate(["T91", "Set5", "Set14", "sharp", "new-shoes", "more-shoes"]):
        write_scenes(root / name, range(6 * number, 6 * number + 6))
    (root / "recorded").mkdir()
    for path in (root / "sharp").iterdir():
        Image.open(path).reduce(2).save(root / "recorded" / path.name)
    for name in ("photos", "scene15", "shoes"):
        write_textures(root / name, range(18))
    for name in ("query.jpg", "a.jpg", "b.jpg"):
        Image.fromarray(scene(ord(name[0]))).save(root / name)
    names = sorted(str(path.relative_to(root / "shoes")) for path in root.glob("shoes/*/*"))
    lines = [f"sporty,{a},{b},more\n" for n, a in enumerate(names) for b in names[:n]]
    for name, some in {"pairs": lines, "train": lines[::2], "test": lines[1::2]}.items():
        (root / f"{name}.csv").write_text("".join(["attribute,left,right,relation\n", *some]))
    np.save(root / "features.npy", manifold(200))
    return root


@pytest.fixture
def at_desk(desk, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))
    monkeypatch.setenv("MI_DASK_CACHE", os.fspath(desk.with_name("cache")))
    monkeypatch.setattr(built_in, "_PATCHES", 5000)


@pytest.mark.slow
@pytest.mark.usefixtures("at_desk")
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_pages_commands_run_in_their_order(page, client):
    with Client(client.scheduler.address):  # as the default client, it spares starting clusters
        for words in commands_in(page):
            smaller = {"sr": ["--patches=2000"], "evaluate": ["--repeats=1"]}
            result = invoke(*words, *smaller.get(words[0], []))
            assert (result.exit_code, bool(result.stdout)) == (0, True), (words, result.stderr)


@pytest.mark.slow
@pytest.mark.usefixtures("at_desk")
def test_the_python_guide_runs():
    names = {"__name__": "__main__"}
    for code in blocks(ROOT / "docs/python.md", "python"):
        exec(code, names)
    assert names["large"].shape == (1536, 1536)
