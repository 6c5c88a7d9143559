"""Each manifest is valid for its platform, and the commands in it do the job."""

import getpass
import json
import socket
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest
import yaml
from machines import KEYS, ROOT, SUBNET, Processes, answers, environment, kill, wait_until
from support import manifold, write_scenes

pytestmark = pytest.mark.servers

DEPLOY = ROOT / "deploy"


def manifest(name):
    return yaml.safe_load((DEPLOY / name).read_text())


@pytest.fixture(scope="module")
def scaled_down(hosts):
    """Makes a manifest's job small and quick, and moves it to the test's bucket."""
    images = hosts.upload(write_scenes(hosts.private / "two", range(2)))

    def scale_down(command, out):
        assert command[command.index("mi-dask") + 1 :][:2] == ["sr", "--patches"]
        return [*command[:-3], "500", "--out", out, "--method=neighbors", "--train", images]

    return scale_down


def succeeds(started):
    process, log = started
    assert process.wait(300) == 0, log.read_text()


def test_compose(site, scaled_down):
    env = environment(**KEYS, STORE_USER="1000")
    command = ["docker-compose"]
    command += [
        "--file",
        DEPLOY / "compose/compose.yaml",
        "--profile=job",
        "config",
        "--format=json",
    ]
    services = json.loads(subprocess.check_output(command, env=env))["services"]
    assert {
        port["host_ip"] for service in services.values() for port in service.get("ports", [])
    } == {"127.0.0.1"}
    # The site's store, scheduler and workers already run this file's other commands.
    succeeds(
        site.processes.start(
            scaled_down(services["job"]["command"], "s3://bucket/compose"), site.env
        )
    )


def test_kubernetes(hosts, scaled_down):
    import jsonschema

    job = manifest("kubernetes/daskjob.yaml")
    folder = metadata.distribution("dask-kubernetes").locate_file("dask_kubernetes/operator")
    definition = yaml.safe_load(next(folder.rglob("crds/daskjob.yaml")).read_text())
    schema = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    jsonschema.validate(job, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(job | {"spec": {"job": {"spec": {"containers": 1}}}}, schema)

    cluster = job["spec"]["cluster"]["spec"]
    pods = [cluster["scheduler"]["spec"], cluster["worker"]["spec"], job["spec"]["job"]["spec"]]
    assert all(pod["securityContext"]["runAsNonRoot"] for pod in pods)
    scheduler, worker, command = (pod["containers"][0]["args"] for pod in pods)
    address = pods[1]["containers"][0]["env"][0]["value"].replace(
        "mi-dask-scheduler", f"{SUBNET}.13"
    )
    env = hosts.env | {"DASK_SCHEDULER_ADDRESS": address}
    started = [
        hosts.processes.start(*one)[0]
        for one in ((scheduler, env, hosts.hosts[2]), (worker, env, hosts.hosts[3]))
    ]
    try:
        succeeds(hosts.processes.start(scaled_down(command, "s3://bucket/kubernetes"), env))
    finally:
        for process in started:
            kill(process)


def test_aws_batch(hosts, scaled_down, tmp_path):
    subprocess.run(["cfn-lint", DEPLOY / "aws-batch/template.yaml"], env=environment(), check=True)
    nodes = manifest("aws-batch/template.yaml")["Resources"]["Job"]["Properties"]["NodeProperties"]
    container = nodes["NodeRangeProperties"][0]["Container"]
    secrets = {
        secret["Name"]: (
            hosts.certificates / f"{secret['ValueFrom']['Fn::Sub'].split(':')[1]}.pem"
        ).read_text()
        for secret in container["Secrets"]
    }
    env = hosts.env | secrets | {"AWS_BATCH_JOB_MAIN_NODE_INDEX": "0", "WORKERS": "1"}
    del env["DASK_SCHEDULER_ADDRESS"]
    command = scaled_down(container["Command"], "s3://bucket/batch")
    main = hosts.processes.start(command, env | {"AWS_BATCH_JOB_NODE_INDEX": "0"}, hosts.hosts[2])
    child = {
        "AWS_BATCH_JOB_NODE_INDEX": "1",
        "AWS_BATCH_JOB_MAIN_NODE_PRIVATE_IPV4_ADDRESS": f"{SUBNET}.13",
    }
    other, _ = hosts.processes.start(command, env | child, hosts.hosts[3])
    try:
        succeeds(main)
    finally:
        kill(other)
    assert f"Register worker addr: tls://{SUBNET}.14" in main[1].read_text()
    assert not answers(f"{SUBNET}.13", 8786)


def test_the_images_package_installs_from_the_files_that_it_copies(tmp_path):
    lines = (DEPLOY / "image/Dockerfile").read_text().splitlines()
    assert "USER 1000" in lines
    (tmp_path / "src").mkdir()
    for *sources, target in (
        line.split()[1:] for line in lines if line.startswith("COPY") and "/src" in line
    ):
        subprocess.run(["cp", "-r", *sources, f"{tmp_path}{target}"], cwd=ROOT, check=True)
    (install,) = (line[4:] for line in lines if line.startswith("RUN pip"))
    install = install.replace("/src", f"{tmp_path}/src") + f" --no-deps --target {tmp_path}/site"
    subprocess.run(["bash", "-ec", install], env=environment(EXTRAS="s3"), check=True)
    command = ["mi-dask", "sr", "--method=bicubic", "--workers=1"]
    subprocess.run(
        command, env=environment(PYTHONPATH=f"{tmp_path}/site"), cwd=tmp_path, check=True
    )
    assert (tmp_path / "site/mi_dask/report/page.html").exists()


def test_slurm(hosts, tmp_path):
    host, name, user = hosts.hosts[3], socket.gethostname().split(".")[0], getpass.getuser()
    settings = f"""
        ClusterName=test
        SlurmctldHost={name}({SUBNET}.14)
        SlurmUser={user}
        AuthInfo=socket={tmp_path}/munge.sock
        StateSaveLocation={tmp_path}/state
        SlurmdSpoolDir={tmp_path}/spool
        SlurmctldPidFile={tmp_path}/slurmctld.pid
        SlurmdPidFile={tmp_path}/slurmd.pid
        ProctrackType=proctrack/linuxproc
        MpiDefault=none
        SlurmdParameters=config_overrides
        NodeName={name} NodeAddr={SUBNET}.14 CPUs=2 RealMemory=8000
        PartitionName=all Nodes=ALL Default=YES
    """
    (tmp_path / "slurm.conf").write_text("\n".join(line.strip() for line in settings.splitlines()))
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # v2 would need systemd
    (tmp_path / "spool").mkdir()
    (tmp_path / "munge.key").write_bytes(np.random.default_rng().bytes(64))
    (tmp_path / "munge.key").chmod(0o600)
    np.save(tmp_path / "rows.npy", manifold(500))
    env = environment(SLURM_CONF=f"{tmp_path}/slurm.conf")

    def queue():
        return subprocess.check_output(["ip", "netns", "exec", host, "squeue", "-h"], env=env)

    with Processes(tmp_path) as processes:
        files = [
            f"--{kind}={tmp_path}/munge.{end}"
            for kind, end in (
                ("socket", "sock"),
                ("key-file", "key"),
                ("pid-file", "pid"),
                ("seed-file", "seed"),
            )
        ]
        processes.start(["munged", "--foreground", "--force", *files], env, host)
        wait_until((tmp_path / "munge.sock").exists)
        for daemon, port in (("slurmctld", 6817), ("slurmd", 6818)):
            processes.start([daemon, "-D"], env, host)
            wait_until(lambda port=port: answers(f"{SUBNET}.14", port), 30)
        options = ["--jobs=1", "--cores=2", "--memory=4GB", f"--host={SUBNET}.14"]
        succeeds(
            processes.start(
                [
                    sys.executable,
                    DEPLOY / "slurm/run.py",
                    *options,
                    "graph",
                    "rows.npy",
                    "--out=run",
                ],
                env,
                host,
            )
        )
        wait_until(lambda: not queue())
    assert "Start worker at" in (tmp_path / "slurm-1.out").read_text()
    assert json.loads((tmp_path / "run/report.json").read_bytes())["results"][0]["value"] == 1
