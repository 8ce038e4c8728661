"""The Helm chart and the Compose file, rendered by their own tools. Nothing here starts them."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from kubernetes_validate import validate
from kubernetes_validate.utils import latest_version
from ruamel.yaml import YAML

from tests.services.fixtures import program

DEPLOY = Path(__file__).parents[2] / "deploy"
CHART = DEPLOY / "helm/rowlift"
PIPELINE = 'steps:\n  - destination: {type: webhook, parameters: {url: $HOOK}} # {{ "x" }}\n'
FETCH = {"image": "fetcher", "command": ["sh", "-c", "cp /a.whl /custom"]}
CLAIM = {"persistentVolumeClaim": {"claimName": "custom-transformers"}}


@pytest.fixture
def helm(folder):
    def run(verb, values):
        file = folder.write("values.json", json.dumps(values))
        words = {"lint": ["lint", "--strict"], "template": ["template", "demo"]}[verb]
        command = [program("helm"), *words, CHART, "-f", file]
        return subprocess.run(command, capture_output=True, text=True)

    return run


@pytest.fixture
def render(helm):
    def rendered(values):
        for verb in "lint", "template":
            done = helm(verb, values)
            assert done.returncode == 0, done.stdout + done.stderr
        objects = list(YAML(typ="safe").load_all(done.stdout))
        for it in objects:
            validate(it, latest_version(), strict=True)
        by_kind = {it["kind"]: it for it in objects}
        pod = (by_kind.get("Job") or by_kind["Deployment"])["spec"]["template"]["spec"]
        volumes = {it.pop("name"): it for it in pod["volumes"]}
        mounts = {
            it["mountPath"]: volumes[it["name"]] for it in pod["containers"][0]["volumeMounts"]
        }
        return by_kind, pod, mounts

    return rendered


def test_by_default_one_unprivileged_server_has_a_lasting_store(render):
    objects, pod, mounts = render({})
    assert sorted(objects) == ["Deployment", "PersistentVolumeClaim", "Service"]
    claim = objects["PersistentVolumeClaim"]["metadata"]["name"]
    assert mounts == {
        "/opt/app/project": {"persistentVolumeClaim": {"claimName": claim}},
        "/tmp": {"emptyDir": {}},
    }
    assert pod["securityContext"]["runAsNonRoot"]
    assert pod["containers"][0]["livenessProbe"]["httpGet"]["path"] == "/health"


def test_pipelines_secrets_and_settings_arrive_as_written(render):
    objects, pod, mounts = render(
        {
            "pipelines": {"files": {"hook.yaml": PIPELINE}},
            "plans": {"configMap": "my-plans"},
            "secrets": {"values": {"HOOK": 'http://a/"\n'}},
            "env": {"ROWLIFT_BACKLOG": 5_000_000},
            "plugins": {"volume": CLAIM},
        }
    )
    assert objects["ConfigMap"]["data"] == {"hook.yaml": PIPELINE}
    assert mounts["/opt/app/project/pipelines"]["configMap"]["name"] == "demo-rowlift-pipelines"
    assert mounts["/opt/app/project/plans"] == {"configMap": {"name": "my-plans"}}
    assert mounts["/opt/app/custom"] == CLAIM
    assert objects["Secret"]["stringData"] == {"HOOK": 'http://a/"\n'}
    env = {it["name"]: it.get("value") for it in pod["containers"][0]["env"]}
    assert mounts[env["ROWLIFT_SECRETS_DIR"]]["secret"]["secretName"] == "demo-rowlift"
    assert env["ROWLIFT_BACKLOG"] == "5000000"


def test_a_job_runs_a_plan_with_plugins_from_an_init_container(render):
    args = ["generate", "plans/a.yaml", "--seed", 4]
    objects, pod, mounts = render({"job": {"args": args}, "plugins": {"initContainer": FETCH}})
    assert sorted(objects) == ["Job", "PersistentVolumeClaim"]
    assert pod["containers"][0]["args"] == list(map(str, args))
    (fetch,) = pod["initContainers"]
    assert fetch["command"] == FETCH["command"]
    assert {"name": "custom", "mountPath": "/custom"} in fetch["volumeMounts"]
    assert mounts["/opt/app/custom"] == {"emptyDir": {}}


def test_cloud_credentials_come_from_an_identity_or_a_secret(render):
    keys = [{"secretRef": {"name": "aws-keys"}}]
    labels = {"azure.workload.identity/use": "true", "app.kubernetes.io/name": "other"}
    values = {"serviceAccountName": "loader", "envFrom": keys, "podLabels": labels}
    objects, pod, _ = render(values | {"podAnnotations": {"team": "data"}})
    assert (pod["serviceAccountName"], pod["containers"][0]["envFrom"]) == ("loader", keys)
    deployment = objects["Deployment"]["spec"]
    given = deployment["template"]["metadata"]
    assert given["labels"] == labels | deployment["selector"]["matchLabels"]
    assert given["annotations"]["team"] == "data"


def test_probes_follow_the_servers_port_and_tls(render):
    env = {"ROWLIFT_PORT": "8443", "ROWLIFT_TLS_CERT": "/opt/app/secrets/tls.pem"}
    for values, port, scheme in ({}, 9898, "HTTP"), ({"env": env}, 8443, "HTTPS"):
        (server,) = render(values)[1]["containers"]
        assert server["ports"] == [{"name": "http", "containerPort": port}]
        for probe in "startupProbe", "readinessProbe", "livenessProbe":
            assert server[probe]["httpGet"] == {"path": "/health", "port": "http", "scheme": scheme}


def test_a_secret_that_yaml_took_for_a_number_is_refused(helm):
    assert "put it in quotes" in helm("template", {"secrets": {"values": {"PIN": 12345678}}}).stderr


def test_the_compose_file_mounts_what_exists_and_listens_on_loopback():
    command = [program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format=json"]
    done = subprocess.run(command, env=os.environ | {"ROWLIFT_TOKEN": "t"}, capture_output=True)
    assert done.returncode == 0, done.stderr
    service = json.loads(done.stdout)["services"]["rowlift"]
    assert Path(service["build"]["context"], "Dockerfile").is_file()
    assert [os.path.isdir(it["source"]) for it in service["volumes"][1:]] == [True, True]
    assert [it["host_ip"] for it in service["ports"]] == ["127.0.0.1"]
