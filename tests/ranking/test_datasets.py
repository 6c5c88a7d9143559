import numpy as np
import pytest
import scipy.io
from upath import UPath

from mi_dask import InputError
from mi_dask.inputs.listing import ImageFile, ImageSet, list_images
from mi_dask.ranking.datasets import DATA_SETS, DatasetFiles
from mi_dask.ranking.methods.accuracy import correctness


def named(names):
    return ImageSet("images", tuple(ImageFile(name, None) for name in names))


def test_pubfig_reproduces_the_authors_accuracy(data):
    folder = data / "attributes/pubfig"
    comparisons = DATA_SETS["pubfig"](DatasetFiles(list_images(str(folder)), [UPath(folder)], 0))
    released = scipy.io.loadmat(folder / "data.mat", squeeze_me=True)
    (split,) = comparisons.splits
    accuracies = [
        correctness(np.subtract(*scores[pairs.ordered.T])).mean()
        for scores, pairs in zip(
            released["relative_att_predictions"].T, split.test.values(), strict=True
        )
    ]
    assert np.mean(accuracies) == pytest.approx(0.7964, abs=0.01)
    assert released["used_for_training"][split.train["male"].rows].all()
    assert not released["used_for_training"][split.test["male"].rows].any()


def test_the_zappos_label_files(data):
    folder = data / "attributes/ut-zap50k"
    paths = scipy.io.loadmat(folder / "ut-zap50k-data/image-path.mat", squeeze_me=True)["imagepath"]
    files = DatasetFiles(
        named("moved/" + path.rpartition("/")[2] for path in paths), [UPath(folder)], 0
    )

    coarse, fine = DATA_SETS["zap50k-1"](files), DATA_SETS["zap50k-2"](files)

    assert [len(split.test["open"].ordered) for split in coarse.splits] == [300] * 10
    assert [1693, 20315] in coarse.train["open"].ordered.tolist()  # released from 1, as "more"
    published = scipy.io.loadmat(
        folder / "ut-zap50k-data/train-test-splits-pairs.mat", squeeze_me=True
    )
    assert set(coarse.splits[3].test["sporty"].rows + 1) == set(
        published["testPairsAll"][2][3][:, :2].ravel()
    )
    hard = fine.splits[0].test["open"]
    assert len(hard.unseen_in(fine.train["open"]).ordered) == 1100
    assert [35860, 49884] in hard.ordered.tolist()  # released the other way round, as "less"
    with pytest.raises(InputError, match="images of zap50k-1 are not in"):
        DATA_SETS["zap50k-1"](DatasetFiles(named(["a.jpg"]), [UPath(folder)], 0))


def test_the_lfw10_layout(tmp_path):
    (tmp_path / "annotations").mkdir()
    for side, names in {"train": ["1.jpg", "2.jpg"], "test": ["10.jpg", "1.jpg"]}.items():
        content = {
            "images_compare": np.array([[n, *names] for n in range(3)], object),
            "attribute_strengths": [[7, 4, 1, 0], [8, 1, 3, 1], [9, 1, 1, 3]],
        }
        scipy.io.savemat(tmp_path / f"annotations/Smile{side}.mat", content)
    images = named(["images/1.jpg", "images/10.jpg", "images/2.jpg"])

    (split,) = DATA_SETS["lfw10"](DatasetFiles(images, [UPath(tmp_path)], 0)).splits

    assert split.train["smile"].ordered.tolist() == [[0, 2], [2, 0]]
    assert split.train["smile"].similar.tolist() == [[0, 2]]
    assert split.test["smile"].ordered.tolist() == [[0, 1], [1, 0]]
