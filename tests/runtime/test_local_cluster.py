"""The local cluster is closed to other users of the machine."""

import os
import socket
import ssl
import stat
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from distributed import Security
from distributed.comm import get_address_host_port


def nodes(client):
    nannies = list(client.cluster.workers.values())
    addresses = [address for one in nannies for address in (one.address, one.worker_address)]
    return [client.scheduler.address, *addresses]


def anonymous():
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def greeting(address, context):
    """Return the first byte of Dask's handshake, which a node sends to whomever it accepts."""
    with (
        suppress(ssl.SSLError, ConnectionError),
        socket.create_connection(get_address_host_port(address), timeout=30) as plain,
    ):
        if context is None:
            plain.sendall(bytes(64))
            return plain.recv(1).strip(b"\x15")  # which opens a TLS alert
        with context.wrap_socket(plain) as secured:
            return secured.recv(1)
    return b""


def test_only_the_holder_of_the_certificate_is_answered(client):
    own, other = client.security, Security.temporary()
    forged = Security(
        tls_ca_file=own.tls_ca_file,
        tls_client_cert=other.tls_client_cert,
        tls_client_key=other.tls_client_key,
    )
    assert len(nodes(client)) == 5
    for address in nodes(client):
        assert greeting(address, own.get_connection_args("client")["ssl_context"])
        for context in (None, anonymous(), forged.get_connection_args("client")["ssl_context"]):
            assert greeting(address, context) == b""


def test_nothing_listens_but_those_nodes(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    listening = {
        tuple(one.laddr)
        for pid in pids
        for one in psutil.Process(pid).net_connections()
        if one.status == psutil.CONN_LISTEN
    }
    assert listening == set(map(get_address_host_port, nodes(client)))
    assert all(address.startswith("tls://127.0.0.1:") for address in nodes(client))


def test_no_other_user_can_write_where_dask_imports_from(client):
    paths = client.run(lambda: sys.path).values()
    scratch = [Path(entry) for path in paths for entry in path if "dask-scratch-space" in entry]
    assert len(scratch) >= 2
    for folder in scratch:
        assert 0o700 in [stat.S_IMODE(parent.stat().st_mode) for parent in folder.parents]
