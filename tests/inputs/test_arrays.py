import io
import tracemalloc

import numpy as np
import pytest
import scipy.io
import zarr
from upath import UPath

from mi_dask.errors import DamagedError, InputError
from mi_dask.inputs.arrays import open_array
from mi_dask.store.rows import Layout, Rows

VALUES = np.arange(24.0).reshape(8, 3)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", np.save),
        ("a.npy", lambda path, values: np.save(path, np.asfortranarray(values).astype(">f4"))),
        ("a.npz", lambda path, values: np.savez_compressed(path, x=values, labels=np.arange(8))),
        ("a.mat", lambda path, values: scipy.io.savemat(path, {"feat": values, "n": 8})),
        ("a.zarr", lambda path, values: zarr.save_array(path, values)),
        ("a.zarr", lambda path, values: zarr.save_group(path, x=values, zarr_format=2)),
    ],
)
def test_every_format_gives_the_same_rows(tmp_path, name, save):
    save(str(tmp_path / name), VALUES)
    array = open_array(str(tmp_path / name))
    assert array.shape == (8, 3)
    np.testing.assert_array_equal(array.read(slice(2, 7)), VALUES[2:7])


@pytest.mark.parametrize("order", "CF")
def test_rows_come_from_any_store(order):
    content = io.BytesIO()
    np.save(content, np.asarray(VALUES, order=order))
    UPath("memory://arrays/a.npy").write_bytes(content.getvalue())
    np.testing.assert_array_equal(open_array("memory://arrays/a.npy").read(slice(5, 8)), VALUES[5:])


def test_one_of_several_arrays_must_be_named(tmp_path):
    np.savez(tmp_path / "two.npz", lbp=VALUES, gist=-VALUES)
    with pytest.raises(InputError, match="lbp, gist"):
        open_array(str(tmp_path / "two.npz"))
    assert open_array(f"{tmp_path}/two.npz:gist").read(slice(0, 1))[0, 1] == -1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.where(VALUES == 16, np.inf, VALUES), "row 5 "),
        (VALUES.astype(object), "cannot read"),
        (VALUES.astype(str), "real numbers"),
        (VALUES.reshape(2, 4, 3), "one row for each"),
    ],
)
def test_unusable_values_are_refused(tmp_path, values, message):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(InputError, match=message):
        open_array(str(tmp_path / "a.npy")).read(slice(4, 8))


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat", "a.csv"])
@pytest.mark.parametrize("content", [b"", b"1,2,3\n" * 50])
def test_other_files_are_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        open_array(str(tmp_path / name))


def test_only_the_wanted_rows_of_a_fortran_ordered_file_are_read(tmp_path):
    values = np.asfortranarray(np.arange(1e6).reshape(-1, 10))
    np.save(tmp_path / "a.npy", values)
    array = open_array(str(tmp_path / "a.npy"))
    tracemalloc.start()
    rows = array.read(slice(5000, 6000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(rows, values[5000:6000])
    assert peak < values.nbytes / 10


@pytest.mark.parametrize("block", [4, "north"])
@pytest.mark.parametrize("version", [2, 3])
def test_a_users_attribute_named_block_means_nothing(tmp_path, block, version):
    path = str(tmp_path / "a.zarr")
    zarr.create_array(path, data=VALUES, attributes={"block": block}, zarr_format=version)
    np.testing.assert_array_equal(open_array(path).read(slice(0, 8)), VALUES)


def test_a_lost_chunk_of_a_published_array_is_damage(tmp_path):
    Rows.create(UPath(tmp_path), VALUES.shape, VALUES.dtype, Layout(4, 2)).write(0, VALUES)
    (tmp_path / "c.1.0").unlink()
    with pytest.raises(DamagedError):
        open_array(str(tmp_path)).read(slice(0, 8))


@pytest.mark.parametrize(
    "layout",
    [
        {"zarr_format": 2},
        {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        {},
        {"shards": (4, 4)},
        {"shards": {"shape": (6, 2), "index_location": "start"}},
    ],
)
def test_unwritten_chunks_are_counted(tmp_path, layout):
    group = zarr.create_group(tmp_path, zarr_format=layout.get("zarr_format", 3))
    options = {name: value for name, value in layout.items() if name != "zarr_format"}
    stored = group.create_array("x", shape=(9, 3), chunks=(2, 2), dtype="f4", **options)
    stored[:2] = 1
    stored[8:, 2:] = 1
    assert "lacks 7 of its 10 chunks, which read as 0" in open_array(str(tmp_path)).notice()
    stored[:] = 1
    assert open_array(str(tmp_path)).notice() is None


def test_chunks_that_are_links_count_as_written(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=VALUES, chunks=(2, 3), shards=(4, 3))
    for name in ("0/0", "1"):
        (moved := tmp_path / "a.zarr/c" / name).rename(tmp_path / name[0])
        moved.symlink_to(tmp_path / name[0])
    assert open_array(str(tmp_path / "a.zarr")).notice() is None
