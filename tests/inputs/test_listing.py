import pytest
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.inputs.listing import built_in_photographs, files_at, list_images

NAMES = ["B.JPG", "a [1].png", "trip 2019/café.tiff"]


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "photos [raw]"
    for name in [*NAMES, ".DS_Store", "._B.JPG", "Thumbs.db", "__MACOSX/x.png", "notes.md"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def names(spec):
    return [file.name for file in list_images(str(spec)).files]


def test_a_folder_is_searched_past_litter_and_loops(folder):
    (folder / "trip 2019" / "loop").symlink_to(folder)
    (folder / "twin.png").symlink_to(folder / "B.JPG")
    assert names(folder) == NAMES
    assert list_images(f"{folder}/").name == "photos [raw]"


def test_files_and_globs(folder):
    assert names(folder / "a [1].png") == ["a [1].png"]
    assert names(folder / "*.JPG") == ["B.JPG"]
    assert names(folder / "**" / "*") == NAMES


@pytest.mark.parametrize(
    "text",
    [
        "trip 2019/café.tiff\nB.JPG",
        '\ufeff"trip 2019\\café.tiff" \r\n\r\n# a comment\r\n ./B.JPG\r\nB.JPG\r\n',
    ],
)
def test_a_list_keeps_its_order_however_it_was_saved(folder, text):
    (folder / "list.TXT").write_bytes(text.encode())
    assert names(folder / "list.TXT") == ["trip 2019/café.tiff", "B.JPG"]


def test_mistakes_are_named(folder, tmp_path):
    (folder / "list.txt").write_text("B.JPG\n\ngone.png\n")
    with pytest.raises(InputError, match=r"line 3: gone\.png"):
        names(folder / "list.txt")
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="no images in"):
        names(tmp_path / "empty")
    with pytest.raises(InputError, match="does not exist"):
        names(tmp_path / "nowhere")


def test_the_built_in_photographs_need_no_download():
    assert all(len(file.read_bytes()) > 10_000 for file in built_in_photographs().files)


def test_a_link_keeps_its_own_name_and_loose_globs_work(folder, tmp_path):
    (tmp_path / "Set5").symlink_to(folder)
    assert list_images(str(tmp_path / "Set5")).name == "Set5"
    assert names(folder / "**.tiff") == ["café.tiff"]


def test_names_of_signed_urls_hold_no_signature():
    urls = [UPath(f"memory://images/{name}.png?signature=secret") for name in "ab"]
    assert [file.name for file in files_at(urls).files] == ["a.png", "b.png"]


def test_a_list_may_name_a_file_in_bytes_that_are_not_utf_8(tmp_path):
    (image := tmp_path / "\udcff.png").touch()
    (listed := tmp_path / "list.txt").write_bytes(b"\xff.png\n")
    assert [str(file) for file in list_images(str(listed)).files] == [str(image)]
    for encoding in ("latin-1", "utf-16"):
        listed.write_text("caf\u00e9.png\n", encoding)
        with pytest.raises(InputError, match="not UTF-8"):
            list_images(str(listed))
