"""Jobs on a TLS cluster and an S3 store."""

import io

import numpy as np
import pytest
from machines import KEYS, ROOT, kill, shell, wait_until
from PIL import Image
from support import manifold, quality_of, scene, write_textures

import mi_dask

pytestmark = pytest.mark.servers


def stored_quality(site, out):
    return [row for row in site.read(f"{out}/report.json")["results"] if row["metric"] != "seconds"]


def test_sr_gives_its_local_result_and_stores_no_secret(site, small_job):
    site.run(*small_job[0], "--out=s3://bucket/sr")
    assert stored_quality(site, "bucket/sr") == quality_of(small_job[1])
    texts = site.s3.cat(
        [name for name in site.s3.find("bucket/sr") if name.endswith((".json", ".html"))]
    )
    assert not any(secret.encode() in text for text in texts.values() for secret in KEYS.values())
    assert "compute" not in site.run(*small_job[0], "--out=s3://bucket/sr", "--dry-run")


def test_imitate_and_rank_give_their_local_results(site, client):
    images = write_textures(site.private / "textures", range(45))
    names = [f"kind{n % 3}/{n:03}.png" for n in range(45)]
    pairs = np.random.default_rng(0).integers(45, size=(200, 2))
    lines = [f"turned,{names[a]},{names[b]},{'=><'[np.sign(a % 3 - b % 3)]}\n" for a, b in pairs]
    (site.private / "pairs.csv").write_text("attribute,left,right,relation\n" + "".join(lines))
    remote = site.upload(images)

    settings = mi_dask.ImitateSettings(
        images=images, target="lbp", source="gist", out=site.private / "imitate"
    )
    local = mi_dask.imitate(settings, client)
    site.run("imitate", remote, "--target=lbp", "--source=gist", "--out=s3://bucket/imitate")
    assert stored_quality(site, "bucket/imitate") == quality_of(local)
    answers = (
        site.run("search", run, f"{remote}/{names[4]}")
        for run in ("s3://bucket/imitate", local.folder)
    )
    assert (
        len({tuple(line.rpartition(",")[0] for line in text.splitlines()) for text in answers}) == 1
    )

    settings = mi_dask.RankSettings(
        images=images, train=site.private / "pairs.csv", features="gist", out=site.private / "rank"
    )
    table = site.upload(site.private / "pairs.csv")
    site.run("rank", remote, f"--train={table}", "--features=gist", "--out=s3://bucket/rank")
    assert stored_quality(site, "bucket/rank") == quality_of(mi_dask.rank(settings, client))


def test_outputs_are_published_to_the_store_from_threaded_workers(site):
    np.save(site.private / "rows.npy", manifold(6000))
    array = site.upload(site.private / "rows.npy")
    for k in (10, 5):
        site.run(
            "graph",
            array,
            "--graph=nndescent",
            "--part-rows=3000",
            f"--neighbors={k}",
            "--out=s3://bucket/graph",
        )
        assert site.read("bucket/graph/graph.zarr/indices/zarr.json")["shape"] == [6000, k]
    remote = site.upload(write_textures(site.private / "few", range(3)))
    site.run("features", remote, "--features=lbp", "--out=s3://bucket/features")
    assert site.read("bucket/features/features.zarr/lbp/zarr.json")["shape"] == [3, 59]


def test_a_cascade_trains_and_enlarges_through_the_store(site, scenes, cascade):
    train, test = (site.upload(folder) for folder in scenes)
    options = [f"--train={train}", f"--test={test}", "--patches=4e4", "--out=s3://bucket/layers"]
    site.run("sr", *options, f"--method={cascade.options['method']}")
    assert stored_quality(site, "bucket/layers") == quality_of(cascade.report)

    for state in ("written", "unchanged"):
        printed = site.run("upscale", test, "--model=s3://bucket/layers", "--out=s3://bucket/large")
        assert f"7.png,7.png,{state}" in printed
    found = Image.open(io.BytesIO(site.s3.cat("bucket/large/7.png")))
    np.testing.assert_array_equal(found, mi_dask.Upscaler(cascade.report.folder).enlarge(scene(7)))


def test_only_a_client_with_the_certificate_gets_in(site, tmp_path):
    shell(f"{ROOT}/deploy/make-certificates {tmp_path}/other")
    address = site.env["DASK_SCHEDULER_ADDRESS"]
    bare = {name: value for name, value in site.env.items() if not name.startswith("DASK_")}
    job = ["sr", "--method=bicubic", "--out=s3://bucket/certified"]
    trusting = [f"--scheduler={address}", f"--tls-ca-file={site.certificates}/ca.pem"]

    assert "needs a certificate" in site.run(*job, trusting[0], env=bare, status=2)
    assert "cannot connect" in site.run(
        *job, trusting[0].replace("tls:", "tcp:"), env=bare, status=1
    )
    assert "cannot connect" in site.run(
        *job, *trusting, f"--tls-cert={tmp_path}/other/node.pem", env=bare, status=1
    )
    site.run(*job, *trusting, f"--tls-cert={site.certificates}/node.pem", env=bare)


def test_what_a_worker_cannot_see_is_named(site, small_job):
    text = site.run(*small_job[0], f"--out={site.private}/unseen", status=1)
    assert f"cannot see {site.private}/unseen" in text
    text = site.run("sr", f"--train={site.private}/scenes", "--out=s3://bucket/unseen", status=1)
    assert "worker tls://" in text
    assert f"cannot see {site.private}/scenes" in site.run("status", "s3://bucket/unseen")


def test_wrong_credentials_are_named(site, small_job):
    wrong = site.env | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    text = site.run("sr", "--out=s3://bucket/denied", env=wrong, status=1)
    assert "s3://bucket/denied" in text
    assert "Check the credentials" in text


def test_a_late_worker_with_another_version_is_named(site, small_job, tmp_path):
    (tmp_path / "zarr-3.0.0.dist-info").mkdir()
    (tmp_path / "zarr-3.0.0.dist-info/METADATA").write_text("Name: zarr\nVersion: 3.0.0\n")
    process, log = site.start(*small_job[0], "--out=s3://bucket/late")
    site.reach("bucket/late", "stages/images-*/stage.json")
    site.replace_workers(0)
    late = site.add_worker(0, PYTHONPATH=str(tmp_path))
    assert process.wait(120) == 1
    kill(late)
    assert "has zarr 3.0.0" in log.read_text()


def test_a_detached_job_can_be_followed_cancelled_and_resumed(site, small_job):
    out = "s3://bucket/detached"
    assert out in site.run(*small_job[0], f"--out={out}", "--detach")
    site.reach(out, "stages/images-*/stage.json")
    assert "state: cancelled" in site.run("cancel", out)

    site.run(*small_job[0], f"--out={out}", "--detach")
    site.reach(out, "stages/graph-*/indices/zarr.json")
    site.replace_workers(2)  # one of them was driving the job
    wait_until(lambda: site.read(f"{out}/status.json")["state"] not in ("queued", "running"))
    assert "state: done" in site.run("status", out)
    assert stored_quality(site, out) == quality_of(small_job[1])


def test_of_two_jobs_on_one_run_one_gives_way(site, small_job):
    out = "s3://bucket/twice"
    first = site.start(*small_job[0], f"--out={out}")
    second = site.start(*small_job[0], f"--out={out}", "--seed=1")
    winner, loser = sorted([first, second], key=lambda job: job[0].wait(200))
    assert winner[0].returncode == 0 != loser[0].returncode
    assert "another job" in loser[1].read_text()
    site.run(*small_job[0], f"--out={out}")
    assert stored_quality(site, out) == quality_of(small_job[1])
