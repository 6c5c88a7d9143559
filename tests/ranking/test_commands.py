import shutil

import numpy as np
import pytest
import scipy.io
from PIL import Image, ImageDraw
from support import computed

import mi_dask
from mi_dask import InputError

HEADER = "attribute,left,right,relation\n"
SIZES = np.random.default_rng(0).uniform(8, 28, (100, 2))


def draw_boxes(folder, numbers):
    folder.mkdir(exist_ok=True)
    for number in numbers:
        image, (across, down) = Image.new("L", (64, 64), 40), SIZES[number]
        ImageDraw.Draw(image).ellipse([32 - across, 32 - down, 32 + across, 32 + down], 220)
        image.save(folder / f"{number}.png")
    return folder


def judgements(numbers, count, seed=0):
    rng = np.random.default_rng(seed)
    return [
        f"{attribute},{a}.png,{b}.png,{'more' if SIZES[a, axis] > SIZES[b, axis] else 'less'}\n"
        for axis, attribute in enumerate(["wide", "<b>$tall$"])
        for a, b in (rng.choice(numbers, 2, replace=False) for _ in range(count))
    ]


@pytest.fixture(scope="module")
def ranked(client, tmp_path_factory):
    root = tmp_path_factory.mktemp("rank")
    (root / "train.csv").write_text(HEADER + "".join(judgements(range(40), 150)))
    (root / "test.csv").write_text(HEADER + "".join(judgements(range(40, 70), 60)))
    options = {
        "images": draw_boxes(root / "boxes", range(70)),
        "train": root / "train.csv",
        "test": root / "test.csv",
    }
    return (
        options,
        root / "run",
        mi_dask.rank(mi_dask.RankSettings(**options, out=root / "run"), client),
    )


@pytest.fixture
def again(ranked, client, tmp_path):
    shutil.copytree(ranked[1], tmp_path / "run")
    return lambda **changes: mi_dask.rank(
        mi_dask.RankSettings(**ranked[0] | changes, out=tmp_path / "run"), client
    )


def compare(run, left, right=None, **options):
    return mi_dask.compare(mi_dask.CompareSettings(run=run, left=left, right=right, **options)).rows


def test_every_method_orders_unseen_images_and_the_page_shows_how(ranked):
    assert len(ranked[2].results) == 9
    for row in ranked[2].results:
        assert 0.8 < row["value"] <= 1
        assert row["low"] <= row["value"] <= row["high"]
    page = (ranked[1] / "report.html").read_text()
    for part in (
        "Where each ranker looks",
        "How attributes relate",
        "From least to most",
        "analogy 3",
    ):
        assert part in page
    assert "<b>" not in page


def test_the_tables_order_and_spelling_change_nothing(ranked, again, tmp_path):
    lines = [line.strip().split(",") for line in judgements(range(40), 150)[::-1]]
    turned = [
        f"{'<' if r == 'more' else '>'}; {a.upper()};{right};{left}" for a, left, right, r in lines
    ]
    (tmp_path / "other.csv").write_text("\r\n".join(["Relation;Attribute;Left;Right", *turned]))
    report = again(train=tmp_path / "other.csv")
    assert (computed(report), report.results) == ([], ranked[2].results)


def test_training_pairs_are_never_scored(ranked, again, tmp_path):
    (tmp_path / "test.csv").write_text(
        ranked[0]["test"].read_text() + "".join(judgements(range(40), 150)[:7])
    )
    report = again(test=tmp_path / "test.csv")
    assert report.notes == ["left out 7 test pairs that are also training pairs."]
    assert report.results == ranked[2].results


def test_without_test_pairs_it_holds_images_out_and_saves_the_full_model(ranked, again, tmp_path):
    report = again(test=None, method="global", overwrite=True)
    assert report.details["held_out"]
    assert 10 < report.results[0]["pairs"] < 80
    pair = ranked[0]["images"] / "50.png", ranked[0]["images"] / "51.png"
    margins = [
        [row[-1] for row in compare(run, *pair, method="global")]
        for run in (tmp_path / "run", ranked[1])
    ]
    assert margins[0] == pytest.approx(margins[1], rel=1e-4)


def test_new_images_are_ordered_and_compared_by_a_copied_model(ranked, tmp_path):
    model = shutil.copytree(ranked[1] / "model", tmp_path / "model")
    new = draw_boxes(tmp_path / "new", range(70, 100))
    rows = mi_dask.order(mi_dask.OrderSettings(run=model, images=new, attribute="Wide")).rows
    widths = [SIZES[int(name[:-4]), 0] for _, name, _ in rows]
    assert np.corrcoef(widths, np.arange(30))[0, 1] < -0.85

    ends = new / rows[0][1], new / rows[-1][1]
    (forth,), (back,) = (compare(model, *pair, attribute="wide") for pair in (ends, ends[::-1]))
    assert (forth[3], back[3], forth[4]) == ("more", "less", -back[4])


@pytest.mark.parametrize("method", ["global", "local-itml"])
def test_a_copy_is_similar_to_its_original(ranked, tmp_path, method):
    original = ranked[0]["images"] / "1.png"
    rows = compare(ranked[1], original, shutil.copy(original, tmp_path), method=method)
    assert [row[3:] for row in rows] == [("similar", 0)] * 2


def test_tied_images_lie_closer(client, tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(30, 20)))
    names = [f"{number}.png" for number in range(10, 40)]
    images, tied = draw_boxes(tmp_path / "boxes", range(10, 40)), np.reshape(names[20:], (5, 2))
    lines = [
        f"{attribute},{a},{b},more\n"
        for attribute in ("with", "without")
        for a in names[:10]
        for b in names[10:20]
    ]
    lines += [f"with,{a},{b},similar\n" for a, b in tied]
    (tmp_path / "pairs.csv").write_text(HEADER + "".join(lines))
    options = {"train": tmp_path / "pairs.csv", "features": tmp_path / "rows.npy"}
    run = mi_dask.rank(mi_dask.RankSettings(images=images, **options, out=tmp_path / "run"), client)

    rows = mi_dask.order(mi_dask.OrderSettings(run=run.folder, images=images)).rows
    scores = {row[:2]: row[2] for row in rows}
    ordering = [[scores[n, a] - scores[n, b] for n in ("with", "without")] for a, b in tied]
    comparing = [[row[4] for row in compare(run.folder, images / a, images / b)] for a, b in tied]
    for gaps in (ordering, comparing):
        with_ties, without = np.abs(gaps).mean(axis=0)
        assert with_ties < 0.9 * without


def test_comparing_the_test_table_gives_the_reported_accuracy(ranked):
    truth = [line.strip().split(",")[3] for line in judgements(range(40, 70), 60)]
    answers = [row[3] for row in compare(ranked[1], ranked[0]["test"])]
    assert np.mean(np.equal(truth, answers)) == pytest.approx(
        ranked[2].value("boxes", "local-itml", "accuracy")
    )


def test_imitation_sees_no_test_image_and_its_model_needs_no_source(ranked, again, tmp_path):
    unlabelled = [ranked[0]["images"], draw_boxes(tmp_path / "more", range(70, 100))]
    options = {"features": "phog168", "source": "gist320", "method": "local", "overwrite": True}
    report = again(unlabelled=unlabelled, **options)
    assert report.details["sample"] == 70
    assert report.value("boxes", "local", "accuracy") > 0.75
    assert len(compare(tmp_path / "run", tmp_path / "more/70.png", tmp_path / "more/71.png")) == 2


def test_parts_from_a_table_of_points(ranked, again, tmp_path):
    lines = [f"{n}.png,{32 + SIZES[n, 0]:.1f},32,32,{32 + SIZES[n, 1]:.1f}\n" for n in range(69)]
    (tmp_path / "points.csv").write_text("image,x1,y1,x2,y2\n" + "".join(lines))
    report = again(
        features="parts", landmarks=tmp_path / "points.csv", method="global", overwrite=True
    )
    assert report.value("boxes", "global", "accuracy") > 0.7
    assert list(report.skipped.values()) == ["the table of landmarks has no row for it"]
    with pytest.raises(InputError, match="table of 2 points"):
        compare(tmp_path / "run", ranked[0]["images"] / "1.png", ranked[0]["images"] / "2.png")


def test_a_data_set_with_several_splits_in_the_zappos_layout(ranked, client, tmp_path):
    pairs = np.random.default_rng(0).permutation(np.column_stack(np.triu_indices(70, 1)))[:200]
    relations = 1 + (SIZES[pairs[:, 0], 0] < SIZES[pairs[:, 1], 0])
    rows = np.column_stack([pairs + 1, np.ones(200), relations, np.ones((200, 2))])

    def cells(*items):
        array = np.empty(len(items), object)
        for place, item in enumerate(items):
            array[place] = item
        return array

    halves = np.arange(1, 101), np.arange(101, 201)
    sides = {
        "trainIndexAll": cells(*[cells(*halves)] * 4),
        "testIndexAll": cells(*[cells(*halves[::-1])] * 4),
    }
    scipy.io.savemat(tmp_path / "train-test-splits.mat", sides)
    scipy.io.savemat(tmp_path / "zappos-labels.mat", {"mturkOrder": cells(*[rows] * 4)})
    scipy.io.savemat(
        tmp_path / "image-path.mat", {"imagepath": cells(*(f"Boots/{n}.png" for n in range(90)))}
    )

    options = {
        "dataset": "zap50k-1",
        "annotations": tmp_path,
        "method": "global",
        "out": tmp_path / "run",
    }
    report = mi_dask.rank(mi_dask.RankSettings(images=ranked[0]["images"], **options), client)
    assert [row["split"] for row in report.results if "split" in row] == [1, 2]
    assert report.value("zap50k-1", "global", "accuracy") > 0.8


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("wide,1.png,gone.png,more\n", r"line 2: gone\.png"),
        ("wide,1.png,2.png,more\nwide,1.png,2.png,bigger\n", "line 3: bigger"),
        ("wide,1.png,2.png,similar\n", "no pair that is more or less"),
        ("wode,1.png,2.png,more\n", "attribute in --test"),
    ],
)
def test_a_bad_table_is_refused_before_any_work(ranked, tmp_path, lines, message):
    (tmp_path / "train.csv").write_text(HEADER + lines)
    with pytest.raises(InputError, match=message):
        mi_dask.rank(
            mi_dask.RankSettings(
                **ranked[0] | {"train": tmp_path / "train.csv"}, out=tmp_path / "run"
            )
        )
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_hog_on_outdoor_scenes(client, data, tmp_path):
    pairs = {side: data / f"attributes/osr/{side}.csv" for side in ("train", "test")}
    report = mi_dask.rank(
        mi_dask.RankSettings(images=data / "collections/scene15", **pairs, out=tmp_path), client
    )
    for method, least in {"global": 0.85, "local": 0.84, "local-itml": 0.875}.items():
        assert report.value("scene15", method, "accuracy") >= least
