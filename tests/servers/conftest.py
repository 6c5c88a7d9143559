"""A site of separate hosts: one stores, one schedules and two work. They share no files."""

import json
import subprocess
import time
from dataclasses import dataclass

import pytest
import yaml
from machines import (
    KEYS,
    ROOT,
    SUBNET,
    Processes,
    answers,
    environment,
    image_environment,
    kill,
    network,
    shell,
    wait_until,
)
from support import write_scenes

from mi_dask import SrSettings, sr

STORE, SCHEDULER = f"{SUBNET}.11", f"{SUBNET}.12"
COMPOSE = yaml.safe_load((ROOT / "deploy/compose/compose.yaml").read_text())["services"]


@dataclass
class Site:
    processes: Processes
    hosts: list
    private: object  # the client's folder, which workers cannot see
    certificates: object
    env: dict

    def __post_init__(self):
        self.scheduler, self.workers = None, []

    def start_store(self):
        import s3fs

        folder = self.processes.logs / "store"
        folder.mkdir(exist_ok=True)
        arguments = [word.replace("/data", str(folder)) for word in COMPOSE["store"]["command"]]
        self.processes.start(["weed", *arguments], self.env, self.hosts[0])
        wait_until(lambda: answers(STORE, 8333))
        keys = dict(zip(("key", "secret"), KEYS.values(), strict=True))
        self.s3 = s3fs.S3FileSystem(
            **keys, endpoint_url=f"http://{STORE}:8333", use_listings_cache=False
        )
        self.s3.mkdir("bucket")

    def start_cluster(self):
        if not self.scheduler or self.scheduler.poll() is not None:
            self.replace_workers(0)
            command = COMPOSE["scheduler"]["command"]
            self.scheduler = self.processes.start(command, self.env, self.hosts[1], self.private)[0]
            wait_until(lambda: answers(SCHEDULER, 8786))
        if len(self.workers) != 2 or any(worker.poll() is not None for worker in self.workers):
            self.replace_workers(2)

    def replace_workers(self, count):
        for worker in self.workers:
            kill(worker)
        # The second has many threads, as workers that users start do.
        self.workers = [self.add_worker(n, "--nthreads", 1 + 3 * n) for n in range(count)]

    def add_worker(self, number, *more, **env):
        command = [*COMPOSE["worker"]["command"], *more]
        return self.processes.start(command, self.env | env, self.hosts[2 + number], self.private)[
            0
        ]

    def start(self, *arguments):
        return self.processes.start(["mi-dask", *arguments], self.env)

    def run(self, *arguments, status=0, env=None):
        command = ["mi-dask", *map(str, arguments)]
        done = subprocess.run(
            command, env=env or self.env, capture_output=True, text=True, timeout=300, check=False
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        assert KEYS["AWS_SECRET_ACCESS_KEY"] not in done.stdout + done.stderr
        return done.stdout + done.stderr

    def upload(self, path):
        self.s3.put(str(path), f"bucket/{path.name}", recursive=True)
        return f"s3://bucket/{path.name}"

    def read(self, url):
        return json.loads(self.s3.cat_file(url))

    def reach(self, url, pattern):
        """Wait until a run has written a file."""
        wait_until(lambda: time.sleep(0.1) or self.s3.glob(f"{url}/{pattern}"))


@pytest.fixture(scope="session")
def hosts(tmp_path_factory):
    logs, private = tmp_path_factory.mktemp("site"), tmp_path_factory.mktemp("client")
    certificates = logs / "certificates"
    shell(f"{ROOT}/deploy/make-certificates {certificates}")
    env = environment(
        **KEYS,
        **image_environment(certificates),
        AWS_ENDPOINT_URL=f"http://{STORE}:8333",
        DASK_SCHEDULER_ADDRESS=f"tls://{SCHEDULER}:8786",
    )
    with network(4) as names, Processes(logs) as processes:
        made = Site(processes, names, private, certificates, env)
        made.start_store()
        yield made


@pytest.fixture
def site(hosts):
    hosts.start_cluster()
    return hosts


@pytest.fixture(scope="session")
def small_job(hosts, client):
    """The arguments of an `sr` job on the store, and its results on a local cluster and disk."""
    images = write_scenes(hosts.private / "scenes", range(3))
    options = {
        "patches": 5000,
        "graph": "cells",
        "part_rows": 3000,
        "method": "bicubic,neighbors-mi",
    }
    local = sr(SrSettings(train=images, **options, out=hosts.private / "sr"), client)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return ["sr", f"--train={hosts.upload(images)}", *flags], local
