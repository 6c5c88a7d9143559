import io

import numpy as np
import pytest
import scipy.io
import zarr
from upath import UPath

from mi_dask.errors import InputError
from mi_dask.io.arrays import open_array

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
