"""Real servers for tests, on hosts that are network namespaces of this machine."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
TOOLS = [Path(sys.executable).parent, ROOT / ".tools/bin", "/usr/sbin", ROOT / "deploy/aws-batch"]
PATH = os.pathsep.join([*map(str, TOOLS), os.environ["PATH"]])
KEYS = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "not-for-any-report"}
SUBNET = "10.213.77"


def environment(**more):
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "DASK_", "FSSPEC_"))
    }
    return inherited | {"PATH": PATH, "AWS_EC2_METADATA_DISABLED": "true"} | more


def shell(script):
    subprocess.run(["bash", "-ec", script], check=True, env=environment())


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def answers(host, port):
    with contextlib.suppress(OSError), socket.create_connection((host, port), 1):
        return True
    return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def kill(process):
    """With all its descendants, as when a machine vanishes."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGKILL)
        process.wait()


class Processes(contextlib.ExitStack):
    """Starts programs, logs them, and kills them at the end."""

    def __init__(self, logs):
        super().__init__()
        self.logs, self.count = logs, 0

    def start(self, command, env, host=None, hidden=None):
        command = [str(word) for word in command]
        if hidden:
            command = ["bash", "-ec", f"mount -t tmpfs none {hidden}; exec {shlex.join(command)}"]
        if host:  # this also gives it mounts of its own
            command = ["ip", "netns", "exec", host, *command]
        self.count += 1
        log = self.logs / f"{self.count}.log"
        with log.open("wb") as file:
            process = psutil.Popen(command, env=env, stdout=file, stderr=file, cwd=self.logs)
        self.callback(kill, process)
        return process, log


@contextlib.contextmanager
def network(count):
    """Hosts at SUBNET.11 and up, on a bridge whose own address is SUBNET.1."""
    tag = f"mi{os.getpid()}"
    hosts = [f"{tag}h{number}" for number in range(count)]
    try:
        shell(f"ip link add {tag} up type bridge; ip addr add {SUBNET}.1/24 dev {tag}")
        for number, host in enumerate(hosts, start=11):
            shell(
                f"ip netns add {host}; ip link add {host} type veth peer name eth0 netns {host};"
                f"ip link set {host} master {tag} up; ip -n {host} link set lo up;"
                f"ip -n {host} addr add {SUBNET}.{number}/24 dev eth0;"
                f"ip -n {host} link set eth0 up"
            )
        yield hosts
    finally:
        shell("".join(f"ip netns del {host} || true;" for host in hosts) + f"ip link del {tag}")


def image_environment(certificates):
    """The variables that the container image sets, with its secrets in `certificates`."""
    lines = (ROOT / "deploy/image/Dockerfile").read_text().splitlines()
    pairs = (line[4:].split("=", 1) for line in lines if line.startswith("ENV DASK_"))
    return {name: value.replace("/run/secrets", str(certificates)) for name, value in pairs}
