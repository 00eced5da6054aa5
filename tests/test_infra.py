"""Checks the files in infra/ against their schemas and linters, and for safe defaults. No container is run."""

import configparser
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml

ROOT = Path(__file__).parents[1]
INFRA = ROOT / "infra"
SECRETS = ("POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY", "MLFLOW_PASSWORD", "MLFLOW_SECRET_KEY")
KUBERNETES = "1.35"


def tool(name):
    found = shutil.which(name, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return found or pytest.skip(f"{name} is not installed")


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def read(name):
    return yaml.safe_load((INFRA / name).read_text())


def pinned(package):
    return re.search(rf"^{package}==(.+)$", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[1]


@pytest.mark.parametrize("name", ["Dockerfile", "servers/Dockerfile"])
def test_an_image_passes_its_linter_copies_what_exists_and_drops_root(name):
    text = (INFRA / name).read_text()
    sources = [source for line in re.findall(r"^COPY (.+) \S+$", text, re.MULTILINE) for source in line.split()]

    assert f"FROM python:{(ROOT / '.python-version').read_text().strip()}-" in text
    assert "constraints.txt" in sources
    assert [source for source in sources if source == "." or not (ROOT / source).exists()] == []
    assert re.findall(r"^USER (.+)$", text, re.MULTILINE)[-1] not in ("0", "root")
    done = call(tool("hadolint"), INFRA / name)
    assert done.returncode == 0, done.stdout


def test_the_nodes_image_has_an_extra_that_exists_and_the_compiler_that_triton_needs():
    text = (INFRA / "Dockerfile").read_text()
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

    assert extras[re.search(r"'\.\[(\w+)\]'", text)[1]] == ["spconv-triton"]
    assert {"gcc", "libc6-dev", "openssh-client", "rsync"} < set(re.search("apt-get install .+", text)[0].split())


# Kubernetes


def ray_cluster(name):
    spec = read(f"kubernetes/{name}.yaml")["spec"]
    return spec.get("rayClusterSpec", spec)


def ray_pods(cluster):
    return [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]


@pytest.fixture(scope="module")
def shared():
    return list(yaml.safe_load_all((INFRA / "kubernetes/shared.yaml").read_text()))


@pytest.fixture(scope="module")
def pods():
    return [*ray_pods(ray_cluster("raycluster")), read("kubernetes/rayjob.yaml")["spec"]["submitterPodTemplate"]]


def test_the_job_and_the_standing_cluster_are_alike():
    assert ray_cluster("rayjob") == ray_cluster("raycluster")
    entrypoint = read("kubernetes/rayjob.yaml")["spec"]["entrypoint"].split()
    assert entrypoint[:4] == ["python", "-m", "orchestrator", "run"]
    assert (ROOT / entrypoint[4]).is_file()


def test_pods_claims_and_the_policy_fit_kubernetes_schemas(shared, pods):
    templates = [
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "a"}, "template": pod} for pod in pods
    ]
    for resource in (*shared, *templates):
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)

    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(templates[0] | {"template": {"specs": {}}}, KUBERNETES, strict=True)


def test_kuberay_asks_for_a_token_and_is_closed_to_other_pods(shared, pods):
    cluster, policy = (
        ray_cluster("raycluster"),
        next(item["spec"] for item in shared if item["kind"] == "NetworkPolicy"),
    )

    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"] == pinned("ray")
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert not re.search("hostNetwork|hostPort|enableIngress|privileged", json.dumps(cluster))
    assert all(pod["metadata"]["labels"] == policy["podSelector"]["matchLabels"] for pod in pods)
    assert all(pod["spec"]["securityContext"]["runAsNonRoot"] for pod in pods)
    assert all(rule["from"] and all(peer["podSelector"] for peer in rule["from"]) for rule in policy["ingress"])


def test_on_kuberay_the_work_folder_outlives_the_pods_and_mlflow_is_required(shared):
    claims = {item["metadata"]["name"]: item["spec"] for item in shared if item["kind"] == "PersistentVolumeClaim"}
    for pod in ray_pods(ray_cluster("raycluster")):
        (container,) = pod["spec"]["containers"]
        env = {variable["name"]: variable.get("value") or variable["valueFrom"] for variable in container["env"]}
        volumes = {volume["name"]: volume["persistentVolumeClaim"]["claimName"] for volume in pod["spec"]["volumes"]}
        mounts = {mount["mountPath"]: claims[volumes[mount["name"]]] for mount in container["volumeMounts"]}

        assert mounts[env["ANYSHOT3D_WORKDIR"]]["accessModes"] == mounts["/data"]["accessModes"] == ["ReadWriteMany"]
        assert Path(env["HF_HOME"]).is_relative_to(env["ANYSHOT3D_WORKDIR"])
        assert not env["MLFLOW_TRACKING_URI"]["secretKeyRef"].get("optional")


# Ray's cluster launcher


def test_the_launcher_file_fits_rays_schema_with_a_token_and_a_private_job_server():
    config = read("launcher.yaml")
    # Read as a file, because importing Ray would fix its settings for the other tests.
    schema = Path(find_spec("ray").origin).with_name("autoscaler") / "ray-schema.json"
    jsonschema.validate(config, json.loads(schema.read_text()))
    options = " ".join(config["docker"]["run_options"])

    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]
    assert f"target={re.search(r'ANYSHOT3D_WORKDIR=([^ ]+)', options)[1]} " in options


@pytest.mark.parametrize(
    ("settings", "status"), [("MLFLOW_TRACKING_URI=http://host\n", 0), ("MLFLOW_TRACKING_URI=\n", 1)]
)
def test_the_launcher_refuses_a_node_with_no_mlflow(tmp_path, settings, status):
    (tmp_path / "anyshot3d.env").write_text(settings)
    (command,) = read("launcher.yaml")["initialization_commands"]

    assert call("bash", "-c", command, env={"HOME": str(tmp_path), "PATH": os.defpath}).returncode == status


# Slurm

STAND_INS = {
    "scontrol": "printf 'first\\nsecond\\nthird\\n'",
    "srun": """[[ $* == *"nodelist=$BROKEN "* ]] && exit 1
        echo "$$ $RAY_AUTH_MODE $RAY_AUTH_TOKEN $*" >>nodes; exec sleep 50""",
    "python": f"""case $2 in
        *ray.nodes*) sleep 0.3; wc -l <nodes ;;
        orchestrator) echo "$(wc -l <nodes) $RAY_ADDRESS $RAY_AUTH_TOKEN" >driver
            printf '%s\\n' "$@" >>driver
            [ -z "$TIME_IS_UP" ] && exit 7
            trap 'sleep 0.3; kill -0 $(cut -d" " -f1 nodes) && echo saved; exit 9' TERM
            sleep 0.2; kill $PPID; for _ in {{1..50}}; do sleep 0.1; done ;;
        *) exec "{sys.executable}" "$@" ;;
    esac""",
}


@pytest.fixture
def sbatch(tmp_path):
    """Return a runner of the script, with stand-ins for Slurm and Ray that note how they were called."""
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.defpath}", "SLURM_JOB_NODELIST": "three", "SLURM_CPUS_PER_TASK": "4"}
    env |= {"ANYSHOT3D_WORKDIR": "/shared", "MLFLOW_TRACKING_URI": "http://host"}
    script = INFRA / "slurm.sbatch"
    return lambda **more: call(script, "run", "my file.yaml", env=env | more, cwd=tmp_path)


def test_the_slurm_script_passes_its_linter():
    done = call(tool("shellcheck"), INFRA / "slurm.sbatch")
    assert done.returncode == 0, done.stdout


def test_slurm_runs_the_command_once_all_nodes_are_up_and_then_ends_them(sbatch, tmp_path):
    done = sbatch()
    nodes = [line.split() for line in (tmp_path / "nodes").read_text().splitlines()]
    seen, *arguments = (tmp_path / "driver").read_text().splitlines()
    joined, address, token = seen.split()

    assert done.returncode == 7
    assert (joined, address, arguments) == ("3", "first:6379", ["-m", "orchestrator", "run", "my file.yaml"])
    assert {"--nodelist=first", "--head", "--include-dashboard=false"} < set(nodes[0])
    assert all("--address=first:6379" in node for node in nodes[1:])
    assert re.fullmatch("[0-9a-f]{64}", token)
    for pid, mode, its_token, *command in nodes:
        assert (mode, its_token) == ("token", token)
        assert token not in " ".join(command) + done.stdout + done.stderr
        assert not Path("/proc", pid).exists()


def test_before_slurms_time_limit_the_run_is_stopped_while_its_nodes_are_still_up(sbatch):
    done = sbatch(TIME_IS_UP="yes")

    assert (done.returncode, done.stdout) == (9, "saved\n")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ANYSHOT3D_WORKDIR": ""}, "ANYSHOT3D_WORKDIR"),
        ({"MLFLOW_TRACKING_URI": ""}, "MLFLOW_TRACKING_URI"),
        ({"BROKEN": "third"}, "Ray has ended"),
    ],
)
def test_slurm_runs_nothing_with_a_setting_or_a_node_missing(sbatch, tmp_path, change, message):
    done = sbatch(**change)

    assert done.returncode == 1
    assert message in done.stderr
    assert not (tmp_path / "driver").exists()


# Compose


def compose(secrets):
    command = tool("docker-compose"), "--file", INFRA / "servers/compose.yaml", "--env-file", os.devnull
    return call(*command, "config", "--format=json", env={name: f"<{name}>" for name in secrets})


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_for_a_secret(missing):
    done = compose(set(SECRETS) - {missing})

    assert done.returncode
    assert missing in done.stderr


def test_compose_is_valid_asks_for_logins_and_listens_on_loopback():
    done = compose(SECRETS)
    assert done.returncode == 0, done.stderr
    services = json.loads(done.stdout)["services"]
    ports = {(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])}
    secrets = [
        value
        for service in services.values()
        for name, value in service["environment"].items()
        if re.search("PASSWORD|KEY", name)
    ]
    logins = configparser.ConfigParser()
    logins.read(INFRA / "servers/auth.ini")

    assert ports == {("mlflow", "127.0.0.1"), ("s3", "127.0.0.1")}
    assert set(secrets) == {f"<{name}>" for name in SECRETS}
    assert not any("<" in " ".join(service["command"] or []) for service in services.values())
    assert "--app-name=basic-auth" in services["mlflow"]["command"]
    assert "admin_password" not in logins["mlflow"]
    # Without a key of its own, SeaweedFS lets anyone in.
    assert services["s3"]["environment"]["AWS_SECRET_ACCESS_KEY"] == "<S3_SECRET_KEY>"
    assert "-ip.bind=127.0.0.1" in services["s3"]["command"]


def test_git_ignores_the_files_of_secrets():
    if not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    assert call("git", "check-ignore", "infra/servers/.env", cwd=ROOT).returncode == 0
