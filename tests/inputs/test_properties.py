"""Readers give the same result however a file was saved, and name the cause when it is broken."""

import csv
import io
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from support import scene

from mi_dask import InputError, SrSettings
from mi_dask.cli.config import read_config
from mi_dask.errors import UnreadableError
from mi_dask.inputs.arrays import open_array
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.images.readers import pages_of
from mi_dask.inputs.images.viewing import picture_of
from mi_dask.inputs.labels import label_by_table
from mi_dask.inputs.listing import list_images
from mi_dask.ranking.comparisons import read_judgements
from mi_dask.store.storage import MOST_TEXT_BYTES

NAMES = ["a.png", "B 1.PNG", "sub/c;d.png", 'sub/caf\u00e9, "x".png', "-e.png", " f.png"]
WORDS = {1: ["more", "MORE", ">"], -1: ["less", "Less", "<"], 0: ["similar", "=", "'="]}

names = st.sampled_from(NAMES)
savers = st.fixed_dictionaries(
    {
        "encoding": st.sampled_from(["utf-8", "utf-8-sig"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "separator": st.sampled_from(",;\t"),
        "title": st.sampled_from(["", "Shoes, v. 2 (see notes)"]),
        "case": st.sampled_from([str, str.upper, str.lower]),
        "slash": st.sampled_from("/\\"),
        "gaps": st.booleans(),
    }
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readers")
    (folder / "sub").mkdir()
    for name in NAMES:
        (folder / name).touch()
    return folder


def save(path, rows, encoding, newline, separator, title, case, slash, gaps, is_table=True):
    text = io.StringIO()
    rows = [[case(cell).replace("/", slash) for cell in row] + [""] * gaps for row in rows]
    spaced = [line for row in rows for line in [row, [""] * len(row)][: 1 + gaps]]
    if is_table:
        csv.writer(text, delimiter=separator, lineterminator=newline).writerows([[title], *spaced])
    else:
        text.write(newline.join(separator.join(row) for row in [[title], *spaced]))
    path.write_bytes(text.getvalue().encode(encoding))
    return str(path)


@given(
    st.lists(st.tuples(names, names, st.sampled_from(list(WORDS))), min_size=1), savers, st.data()
)
def test_pairs(folder, pairs, saver, data):
    rows = [[data.draw(st.sampled_from(WORDS[sign])), b, "Tall", a] for a, b, sign in pairs]
    path = save(folder / "pairs.csv", [["relation", "right", "attribute", "left"], *rows], **saver)
    (attribute, found), *others = read_judgements(path, Collection("images", NAMES)).items()
    ordered = [(a, b)[::sign] for a, b, sign in pairs if sign and a != b]
    assert (attribute, others) == ("tall", [])
    assert sorted((NAMES[a], NAMES[b]) for a, b in found.ordered) == sorted(ordered)
    assert len(found.similar) == sum(not sign and a != b for a, b, sign in pairs)


@given(st.dictionaries(names, st.sampled_from("xy"), min_size=1), savers)
def test_labels(folder, labels, saver):
    path = save(folder / "labels.csv", [["image", "label"], *labels.items()], **saver)
    found, kinds = label_by_table(None, path), sorted(set(labels.values()))
    assert found.collection.paths == [str(folder / name) for name in labels]
    assert [kinds[number] for number in found.labels] == list(labels.values())


@given(st.lists(names, min_size=1, unique=True), savers)
def test_lists(folder, listed, saver):
    path = save(folder / "list.txt", [[name] for name in listed], **saver, is_table=False)
    assert [str(file) for file in list_images(path).files] == [str(folder / n) for n in listed]


@pytest.mark.parametrize("first", ["gone.png", "gone.gif", "sub/gone"])
def test_a_missing_first_image_is_no_title(folder, first):
    (folder / "list.txt").write_text(f"{first}\na.png")
    with pytest.raises(InputError, match=f"line 1: {first}"):
        list_images(str(folder / "list.txt"))


READERS = {
    "x.csv": lambda path: label_by_table(None, path),
    "x.txt": list_images,
    "x.toml": lambda path: SrSettings(**read_config(path, SrSettings, set())),
}
PIECES = [
    "image",
    "label",
    "a.png",
    "scale",
    "train",
    "2",
    *",;\t\"'=[]\\\r\n\0 #\u2028",
    "x" * 300,
]


@pytest.mark.parametrize("name", READERS)
@given(st.lists(st.sampled_from(PIECES)), st.sampled_from(["utf-8", "utf-16", "utf-16-le"]))
def test_any_text_is_read_or_refused_with_a_message(folder, name, pieces, encoding):
    start = {"x.csv": "image,label\n", "x.txt": "a.png\n", "x.toml": "train="}[name]
    (folder / name).write_bytes((start + "".join(pieces)).encode(encoding))
    with suppress(InputError):
        assert READERS[name](str(folder / name))


@pytest.mark.parametrize("name", READERS)
def test_text_past_the_limit_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(1000 * MOST_TEXT_BYTES)  # sparse, and more than memory holds
    with pytest.raises(InputError, match=f"the limit is {MOST_TEXT_BYTES:,}"):
        READERS[name](str(tmp_path / name))


@given(
    arrays.arrays(
        st.sampled_from(["u1", ">i2", "f2", ">f4", "f8", "?"]),
        arrays.array_shapes(min_dims=2, max_dims=2),
        elements=st.booleans(),
    ),
    st.sampled_from("CF"),
    st.sampled_from([("x.npy", np.save), ("x.npz", np.savez), ("x.npz", np.savez_compressed)]),
)
def test_arrays(folder, values, order, writer):
    writer[1](folder / writer[0], np.asarray(values, order=order))
    backwards = np.arange(len(values))[::-1]
    np.testing.assert_array_equal(open_array(str(folder / writer[0])).at(backwards), values[::-1])


@given(
    arrays.arrays(
        st.sampled_from(["u1", "u2"]),
        st.tuples(st.integers(1, 3), st.integers(1, 20), st.integers(1, 20), st.just(3)),
    ),
    st.sampled_from([None, "zlib"]),
    st.sampled_from("<>"),
    st.sampled_from([None, (16, 16)]),
)
def test_tiffs(pages, compression, byteorder, tile):
    file, options = io.BytesIO(), {"compression": compression, "byteorder": byteorder, "tile": tile}
    tifffile.imwrite(file, pages, photometric="rgb", **options)
    found = [page.samples(slice(0, page.shape[0])) for page in pages_of(file.getvalue())]
    np.testing.assert_array_equal(found, pages)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "JPEG2000"])
@given(st.integers(0, 250), st.binary(max_size=4), st.booleans())
def test_a_harmed_image_is_read_or_refused_with_a_reason(kind, place, harm, is_cut):
    Image.fromarray(scene(0)).save(file := io.BytesIO(), kind)
    whole = file.getvalue()
    with suppress(UnreadableError):
        pixels, *_ = picture_of(
            whole[:place] + harm + (b"" if is_cut else whole[place + len(harm) :])
        )
        assert np.isfinite(pixels).all()
