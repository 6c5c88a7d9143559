import numpy as np
import pytest
from hypothesis import given, strategies as st
from upath import UPath

from mi_dask.errors import DamagedError
from mi_dask.io.rows import Layout, Rows

VALUES = np.arange(300, dtype=np.float32).reshape(100, 3)


def stored(path, values=VALUES):
    rows = Rows.create(UPath(path), values.shape, values.dtype, Layout(block=32, chunk=8))
    for block in rows.blocks():
        rows.write(block.start, values[block])
    return Rows.open(UPath(path))


@pytest.fixture(scope="module")
def rows():
    return stored("memory://test-rows/values")


@given(st.lists(st.integers(0, 99), max_size=30))
def test_any_rows_can_be_gathered(rows, indices):
    indices = np.array(indices, int)
    pool, places = rows.pool(indices)
    np.testing.assert_array_equal(pool[places], VALUES[indices])


def test_the_forward_reader_gives_any_span(rows):
    read = rows.forward_reader()
    for start, stop in [(0, 3), (3, 70), (70, 71), (99, 100), (5, 9)]:
        np.testing.assert_array_equal(read(start, stop), VALUES[start:stop])


def test_zeros_are_stored_like_any_value(tmp_path):
    assert stored(tmp_path, np.zeros((20, 2)))[0:20].tolist() == [[0, 0]] * 20


@pytest.mark.parametrize(
    "harm",
    [
        lambda chunk: chunk.unlink(),
        lambda chunk: chunk.write_bytes(chunk.read_bytes()[:-9]),
        lambda chunk: chunk.write_bytes(b"\xff" + chunk.read_bytes()[1:]),
        lambda chunk: chunk.write_bytes(b""),
    ],
)
def test_a_harmed_chunk_is_never_read_as_data(tmp_path, harm):
    rows = stored(tmp_path)
    harm(tmp_path / "c.3.0")
    with pytest.raises(DamagedError):
        rows[0:100]


def test_a_write_may_not_start_inside_a_chunk(rows):
    with pytest.raises(ValueError, match="does not start a chunk"):
        rows.write(3, VALUES[:8])
