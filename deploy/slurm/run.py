"""Run a mi-dask command on Slurm jobs, which end with it. The scheduler runs here, behind TLS."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client, Security

from mi_dask.runtime.cluster.nodes import Scheduler


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=4, help="Slurm jobs to submit")
    parser.add_argument("--cores", type=int, default=8, help="workers in each")
    parser.add_argument("--memory", default="24GB", help="for each job")
    parser.add_argument("--walltime", default="02:00:00")
    parser.add_argument("--host", help="this machine's address, as the nodes see it")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="what follows mi-dask")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the jobs are cancelled

    # Dask imports from its scratch folders, so no other user may be able to write there.
    scratch = tempfile.TemporaryDirectory(prefix="mi-dask-")
    dask.config.set({"temporary-directory": scratch.name})
    security = Security.temporary()
    with (
        scratch,
        SLURMCluster(
            n_workers=given.jobs * given.cores,
            cores=given.cores,
            processes=given.cores,
            memory=given.memory,
            walltime=given.walltime,
            security=security,
            shared_temp_directory=".",  # for the workers' keys, readable only by this user
            local_directory=dask.config.get("jobqueue.slurm.local-directory") or '"$(mktemp -d)"',
            worker_extra_args=[
                "--no-dashboard",
                "--worker-class",
                "mi_dask.runtime.cluster.nodes.Worker",
            ],
            scheduler_cls=Scheduler,
            scheduler_options={
                **({"host": given.host} if given.host else {}),
                "dashboard": False,
                "worker_ttl": "15m",
            },
        ) as cluster,
    ):
        with Client(cluster) as client:
            print("waiting for Slurm to start a job", file=sys.stderr)
            client.wait_for_workers(1)
        environment = os.environ | {
            "DASK_SCHEDULER_ADDRESS": cluster.scheduler_address,
            "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": security.tls_ca_file,
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": security.tls_client_cert,
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": security.tls_client_key,
        }
        job = subprocess.Popen([sys.executable, "-m", "mi_dask", *given.command], env=environment)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the job as well
        signal.signal(signal.SIGTERM, lambda *_: job.terminate())
        return job.wait()


if __name__ == "__main__":
    sys.exit(main())
