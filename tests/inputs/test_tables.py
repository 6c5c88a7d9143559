import csv
import io
import re

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st
from support import write_textures

from mi_dask.errors import InputError
from mi_dask.inputs.collection import Collection
from mi_dask.inputs.labels import label_by_layout, label_by_table
from mi_dask.inputs.landmarks import attach_points
from mi_dask.inputs.listing import ImageFile, ImageSet, list_images
from mi_dask.inputs.tables import read_table, write_csv


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_bytes(text.encode())
        return str(tmp_path / "table.csv")

    return write


@pytest.mark.parametrize(
    "text",
    [
        'image,label\na.jpg,"x, y"\nb.jpg,z',
        "\ufeffMy labels\r\n\r\nLabel ; IMAGE;note\r\n x, y ;a.jpg;\r\n;;\r\nz;b.jpg\r\n\r\n",
        "sep=\t\n\timage\tlabel\n1\ta.jpg\tx, y\n\timage\tlabel\n2\tb.jpg\tz\n",
        'image;label;note\na.jpg;x, y\nb.jpg;z;"two\r\nlines"\r\n',
        '"image", "label"\r"a.jpg", "x, y",,\r"b.jpg", "z"\r',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(table, text):
    rows = read_table(table(text), ("image", "label")).columns("image", "label")
    assert [cells for _, cells in rows] == [["a.jpg", "x, y"], ["b.jpg", "z"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,x\n", "header line with the columns image, label"),
        ("image,label\n", "no rows"),
        ("image,label\n\na.jpg,\n", "line 3: the label is empty"),
        ("image,label\na.jpg,x, y\n", "line 2: y"),
        ("image,label,label\na,b,c\n", "two columns named label"),
        ('image,label\na.jpg,"x\nb.jpg,y\n', "never closed"),
        ("image,label\na.jpg,x\na.jpg,y\n", "two labels"),
        ("image,label\na.jpg,cat\nb.jpg,Cat.\n", "line 3: 'cat.' beside 'cat'"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(table, text, message):
    with pytest.raises(InputError, match=message):
        label_by_table(None, table(text))


def test_names_find_their_images_and_give_the_rows_order(table, tmp_path):
    images = list_images(str(write_textures(tmp_path / "all", range(4))))
    text = "image,label\nkind2\\002.png,B\n./KIND0/000.PNG,a\nall/kind1/001.png,b\n"
    labelled = label_by_table(images, table(text))
    assert labelled.collection.names == ["kind2/002.png", "kind0/000.png", "kind1/001.png"]
    assert labelled.labels.tolist() == [1, 0, 1]
    with pytest.raises(InputError, match=r"2 in all.*\n  line 5: x\.png\n  line 7: y\.png"):
        label_by_table(images, table(text + "x.png,a\nx.png,a\ny.png,a\n"))


@pytest.mark.parametrize(
    ("layout", "names", "labels"),
    [
        ("holidays", ["jpg/100000.jpg", "jpg/100002.jpg", "jpg/100100.jpg"], [0, 0, 1]),
        (
            "ukbench",
            ["full/ukbench00003.jpg", "full/ukbench00004.jpg", "full/ukbench00007.jpg"],
            [0, 1, 1],
        ),
        ("caltech101", ["c/ant/1.jpg", "c/BACKGROUND_Google/1.jpg", "c/bass/1.jpg"], [0, -1, 1]),
    ],
)
def test_public_layouts(layout, names, labels):
    images = ImageSet("set", tuple(ImageFile(name, None) for name in names))
    np.testing.assert_array_equal(label_by_layout(images, layout).labels, labels)


def test_half_a_landmark_is_refused(table):
    with pytest.raises(InputError, match="has x2, but not"):
        attach_points(Collection("none", []), table("image,x1,y1,x2\na.png,1,2,3"))


def test_formulas_are_written_as_text():
    stream = io.StringIO()
    write_csv(stream, [("=1+1.png", "a,b", -0.5)])
    assert stream.getvalue() == '\'=1+1.png,"a,b",-0.5\n'


@settings(max_examples=300)
@given(st.text("a=+-@\uff1d'\"\\ ,;|\t\r\n\v\f\x1e\x85\xa0\u2028", max_size=6))
@example("a\r=1+1")
@example("a\r\n @b")
@example(" =1")
@example('a;"=1')
@example("'=1")
def test_any_name_stays_one_cell_of_text_and_reads_back(tmp_path_factory, start):
    name, stream = start + "x.png", io.StringIO()
    write_csv(stream, [("left", "right"), (name, name)])
    text = stream.getvalue()
    assert [len(row) for row in csv.reader(io.StringIO(text, newline=""))] == [2, 2]
    for separator in ",;\t|":
        cells = [c for row in csv.reader(io.StringIO(text, None), delimiter=separator) for c in row]
        if separator != ",":  # a spreadsheet may end a row at any kind of line break
            cells = [piece for cell in cells for piece in cell.splitlines()]
        assert not [cell for cell in cells if re.match(r"\s*[-=+@\uff1d]", cell)]
    (path := tmp_path_factory.getbasetemp() / "printed.csv").write_bytes(text.encode())
    assert [cells for _, cells in read_table(str(path), ("left", "right")).rows] == [[name, name]]


def test_a_label_is_the_same_however_it_was_typed(table):
    text = "image,label\na,Caf\u00e9  noir\nb,cafe\u0301\u00a0noir\nc,\uff43af\u00e9 noir\n"
    assert label_by_table(None, table(text)).labels.tolist() == [0, 0, 0]
