"""Driving a job from inside its cluster."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle
from distributed import Client, Security, fire_and_forget, get_worker, secede

_Driver = Callable[[Client], None]

_CALL_STANDARD_INPUT = "import pickle, sys; pickle.load(sys.stdin.buffer)()"
_RESTARTS = 3


def detach(client: Client, drive: _Driver, key: str) -> None:
    """Submit `drive` to the cluster, and return once the scheduler holds it.

    The client may then disconnect.
    """
    fire_and_forget(client.submit(partial(_supervise, drive), key=key, retries=_RESTARTS))
    client.submit(bool, pure=False, priority=1).result()  # messages keep their order


def _supervise(drive: _Driver) -> None:
    """Run the driver in a process of its own.

    There its heartbeat goes on while a task holds the worker's GIL.
    """
    secede()
    worker = get_worker()
    own: Any = worker.security
    security = Security(
        require_encryption=own.require_encryption,
        tls_ca_file=own.tls_ca_file,
        tls_client_cert=own.tls_worker_cert,
        tls_client_key=own.tls_worker_key,
    )
    call = cloudpickle.dumps(partial(_connected, drive, worker.scheduler.address, security))
    subprocess.run([sys.executable, "-c", _CALL_STANDARD_INPUT], input=call, check=True)


def _connected(drive: _Driver, address: str, security: Security) -> None:
    with Client(address, security=security, set_as_default=False) as client:
        drive(client)
