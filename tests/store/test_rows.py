import numpy as np
import pytest
import zarr
from hypothesis import given, strategies as st
from upath import UPath
from zarr.core import codec_pipeline

from mi_dask.errors import DamagedError
from mi_dask.store.rows import Layout, Rows, is_intact, load

VALUES = np.arange(300, dtype=np.float32).reshape(100, 3)


def stored(path, values=VALUES, sharded=False):
    rows = Rows.create(UPath(path), values.shape, values.dtype, Layout(32, 8, sharded))
    for block in rows.blocks():
        rows.write(block.start, values[block])
    return rows if sharded else Rows.open(UPath(path))


@pytest.fixture(scope="module")
def rows():
    return stored("memory://test-rows/values")


@given(st.lists(st.integers(0, 99), max_size=30))
def test_any_rows_can_be_gathered(rows, indices):
    indices = np.array(indices, int)
    pool, places = rows.unique_rows(indices)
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
        lambda chunk: chunk.write_bytes(chunk.read_bytes()[:-90]),
        lambda chunk: chunk.write_bytes(b"\xff" + chunk.read_bytes()[1:]),
        lambda chunk: chunk.write_bytes(b""),
    ],
)
@pytest.mark.parametrize("sharded", [False, True])
def test_a_harmed_chunk_is_never_read_as_data(tmp_path, harm, sharded):
    rows = stored(tmp_path, sharded=sharded)
    harm(tmp_path / "c.2.0")
    with pytest.raises(DamagedError):
        rows[0:100]
    with pytest.raises(DamagedError):
        rows.take(np.arange(0, 100, 7))


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize(
    "values",
    [VALUES, VALUES[:, 0] % 2 == 0, VALUES.astype("f2").reshape(25, 4, 3), VALUES.astype("i8")[:3]],
)
def test_zarr_reads_what_is_written(tmp_path, values, sharded):
    folder = tmp_path / "a [b] *"
    rows = stored(folder, values, sharded)
    np.testing.assert_array_equal(zarr.open_array(folder, mode="r")[:], values, strict=True)
    np.testing.assert_array_equal(rows[:], values, strict=True)
    assert len(list(folder.glob("c.*"))) == -(-len(values) // (32 if sharded else 8))


def test_what_zarr_writes_is_read(tmp_path):
    rows = stored(tmp_path)
    zarr.open_array(tmp_path, mode="r+")[:] = -VALUES
    np.testing.assert_array_equal(rows[:], -VALUES)


def test_chunks_of_another_byte_order_are_refused(tmp_path):
    stored(tmp_path)
    metadata = tmp_path / "zarr.json"
    metadata.write_text(metadata.read_text().replace("little", "big"))
    with pytest.raises(DamagedError):
        Rows.open(UPath(tmp_path))


@given(st.lists(st.builds(slice, st.integers(0, 110), st.integers(0, 110)), max_size=5))
def test_any_spans_of_shards_can_be_joined(spans):
    rows = stored("memory://test-rows/shards", sharded=True)
    expected = np.concatenate([VALUES[:0], *(VALUES[span] for span in spans)])
    np.testing.assert_array_equal(rows.join(spans), expected)


def test_a_write_may_not_start_inside_a_chunk(rows):
    with pytest.raises(ValueError, match="does not start a chunk"):
        rows.write(3, VALUES[:8])


def test_rows_beyond_the_array_are_neither_read_nor_written(rows):
    for indices in ([-1, 2], [99, 101]):
        with pytest.raises(IndexError):
            rows.take(np.array(indices))
    with pytest.raises(IndexError):
        rows.write(96, VALUES[:5])


@pytest.mark.parametrize("pipeline", ["BatchedCodecPipeline", "FusedCodecPipeline"])
def test_a_lost_chunk_is_noticed_by_each_of_zarrs_pipelines(tmp_path, pipeline):
    if not hasattr(codec_pipeline, pipeline):
        pytest.skip("this release of Zarr lacks it")
    path = stored(tmp_path).path
    with zarr.config.set({"codec_pipeline.path": f"zarr.core.codec_pipeline.{pipeline}"}):
        np.testing.assert_array_equal(load(path), VALUES)
        (tmp_path / "c.2.0").unlink()
        assert not is_intact(path)
        with pytest.raises(DamagedError):
            load(path)
