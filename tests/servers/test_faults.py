"""Whatever goes wrong in the middle of a job, it ends in the undisturbed result."""

import json
import time

import pytest
from machines import kill, shell
from support import quality_of

pytestmark = pytest.mark.servers

MID_GRAPH = "stages/graph-*/scratch/parts/lists/bounds/zarr.json"


@pytest.fixture
def job(site, small_job, request):
    """A job that has reached the middle of its graph."""

    class Started:
        out = f"s3://bucket/{request.node.name}"
        process, log = site.start(*small_job[0], f"--out={out}")

        def ends_well(self, *, at_once):
            failed = self.process.wait(300)
            assert "Traceback" not in self.log.read_text(), self.log.read_text()
            assert not (failed and at_once), self.log.read_text()
            if failed:
                site.start_cluster()
                site.run(*small_job[0], f"--out={self.out}")
            results = site.read(f"{self.out}/report.json")["results"]
            assert [row for row in results if row["metric"] != "seconds"] == quality_of(
                small_job[1]
            )

    site.reach(Started.out, MID_GRAPH)
    assert Started.process.poll() is None
    return Started()


def test_a_worker_is_killed(site, job):
    kill(site.workers[0])
    job.ends_well(at_once=True)


def test_all_workers_are_replaced(site, job):
    site.replace_workers(2)
    job.ends_well(at_once=True)


def test_the_scheduler_is_killed(site, job):
    kill(site.scheduler)
    job.ends_well(at_once=False)
    assert "the scheduler was lost" in job.log.read_text()


def test_the_client_is_killed(site, job):
    kill(job.process)
    assert "stopped without a word" in site.run("status", job.out)
    job.ends_well(at_once=False)


def test_the_store_is_unreachable(site, job):
    shell(f"ip -n {site.hosts[0]} link set eth0 down")
    try:
        deadline = time.monotonic() + 40
        while time.monotonic() < deadline and job.process.poll() is None:
            time.sleep(0.2)
    finally:
        shell(f"ip -n {site.hosts[0]} link set eth0 up")
    job.ends_well(at_once=False)


def test_a_chunk_is_harmed(site, job):
    (chunk,) = site.s3.glob(f"{job.out}/stages/patches-*/features/c.1.0")
    site.s3.rm(chunk)
    job.ends_well(at_once=False)
    assert "is damaged" in job.log.read_text()


def test_the_disk_fills(hosts, small_job, tmp_path):
    arguments = [*small_job[0], "--workers=1", f"--out={tmp_path}/run"]
    shell(f"mount -t tmpfs -o size=9m none {tmp_path}")
    try:
        text = hosts.run(*arguments, status=1)
        assert "No space left" in text
        assert str(tmp_path) in text.splitlines()[-1]
        shell(f"mount -o remount,size=200m {tmp_path}")
        assert "patches: reused" in hosts.run(*arguments)
        results = json.loads((tmp_path / "run/report.json").read_bytes())["results"]
        assert [row for row in results if row["metric"] != "seconds"] == quality_of(small_job[1])
    finally:
        shell(f"umount -l {tmp_path}")
