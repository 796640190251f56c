"""The Helm connector's documented calls, with real Helm on a real API server that has no nodes."""

import asyncio
import base64
import http.server
import re
import subprocess
import uuid
from functools import partial

import pytest
import yaml

from charmline.osm import K8sException, K8sHelm3Connector

from . import rigs
from .stand_ins import NS

TEMPLATES = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: "{{ .Release.Name }}"}
data: {values: {{ toYaml .Values | quote }} }
---
apiVersion: v1
kind: Secret
metadata: {name: "{{ .Release.Name }}"}
stringData: {word: {{ .Values.word | quote }} }
---
apiVersion: v1
kind: Service
metadata: {name: "{{ .Release.Name }}"}
spec: {type: {{ .Values.type }}, ports: [{name: http, port: 80, targetPort: 8080}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: "{{ .Release.Name }}"}
spec:
  schedule: "@yearly"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
"""
DEFAULTS = "edition: {}\nword: none\ntype: ClusterIP\nreplicaCount: 1\ndb: {{replicas: 2}}\n"


@pytest.fixture
def server_flags(tmp_path):
    rigs.require_programs("helm")
    return ["--state-dir", tmp_path / "state"]


@pytest.fixture
def namespace():
    return f"kdu-{uuid.uuid4().hex}"


@pytest.fixture
def run_helm(kubectl, namespace, tmp_path):
    def run(*arguments):
        where = ["--kubeconfig", kubectl.config_file, "-n", namespace]
        subprocess.run(["helm", *where, *arguments], check=True, cwd=tmp_path)

    return run


@pytest.fixture
def repository(tmp_path, run_helm):
    """The URL of a repository that has two versions of the chart `app`."""
    chart = tmp_path / "app"
    (chart / "templates").mkdir(parents=True)
    (chart / "templates/all.yaml").write_text(TEMPLATES)
    (chart / "README.md").write_text("Read me.")
    for version in "1.0.0", "2.0.0":
        (chart / "Chart.yaml").write_text(f"apiVersion: v2\nname: app\nversion: {version}\n")
        (chart / "values.yaml").write_text(DEFAULTS.format(version))
        run_helm("package", "app", "-d", "repository")
    run_helm("repo", "index", "repository")
    files = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "repository")
    with rigs.in_thread(http.server.ThreadingHTTPServer(("127.0.0.1", 0), files)) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def helm(client, db, fs):
    return K8sHelm3Connector(fs=fs, db=db)


@pytest.fixture
async def cluster(helm, kubectl, repository):
    name, has_installed = await helm.init_env(kubectl.config_file.read_text(), "made-by-init")
    assert not has_installed
    assert kubectl.get("", "namespace/made-by-init")
    await helm.repo_add(name, "shop", repository)
    return name


def values(kubectl, namespace, name):
    return yaml.safe_load(kubectl.get(namespace, f"configmap/{name}")["data"]["values"])


async def test_a_kdu_lives_its_whole_life(helm, cluster, kubectl, namespace, db):
    name = helm.generate_kdu_instance_name(kdu_model="shop/app:1.0.0")
    assert re.fullmatch(r"shop-app-1-0-0-\d{10}", name)
    entry = {"kdu-instance": name, "kdu-name": "web", "member-vnf-index": "1"}
    db_dict = db.add_entry("K8s", entry | {"k8scluster-uuid": cluster, "kdu-model": "shop/app"})
    db.tables["nsrs"][0]["nsd"] = {"_id": "the-nsd"}
    db.tables["vnfrs"][0] |= {"nsr-id-ref": NS, "vnfd-id": "the-vnfd"}
    params = {"word": "open-sesame", "list": "!!yaml [1, b]"}
    assert await helm.install(
        cluster, "shop/app:1.0.0", name, params=params, db_dict=db_dict, namespace=namespace
    )
    assert values(kubectl, namespace, name)["list"] == [1, "b"]
    assert db.entry("K8s")["status"] == "Install complete"
    assert "running" in db.written("status")

    assert await helm.get_scale_count("db", name, cluster, "shop/app") == 2
    assert await helm.scale(
        name, 0, "db", cluster_uuid=cluster, kdu_model="shop/app", db_dict=db_dict
    )
    assert await helm.get_scale_count("db", name, cluster, "shop/app") == 0
    assert values(kubectl, namespace, name)["edition"] == "1.0.0"
    with pytest.raises(K8sException, match="replicaCount or replicas under word"):
        await helm.scale(name, 1, "word", cluster_uuid=cluster)

    assert await helm.upgrade(cluster, name, params={"size": 1}, db_dict=db_dict) == 3
    assert (
        await helm.upgrade(cluster, name, "shop/app", reset_then_reuse_values=True, force=True) == 4
    )
    assert values(kubectl, namespace, name).items() >= {"edition": "2.0.0", "size": 1}.items()
    target = {"vdu": {"vduId": name}, "targetHostK8sLabels": {"zone": "b"}}
    assert await helm.migrate(NS, target) is True
    assert await helm.migrate(NS, {"vdu": {"vduId": "other"}}) is None
    pod = kubectl.get(namespace, f"cronjob/{name}")["spec"]["jobTemplate"]["spec"]["template"]
    assert pod["spec"]["nodeSelector"] == {"zone": "b"}
    assert len(pod["metadata"]["labels"]) == 7
    assert pod["metadata"]["labels"]["osm.etsi.org/vnfd-id"] == "the-vnfd"

    assert await helm.upgrade(cluster, name, reset_values=True) == 6
    assert "size" not in values(kubectl, namespace, name)
    assert await helm.rollback(cluster, name, db_dict=db_dict) == 7
    assert db.entry("K8s")["status"] == "Rollback to 5"
    assert "open-sesame" not in str(db.writes)

    status = await helm.status_kdu(cluster, name)
    assert (status["version"], status["info"]["status"]) == (7, "deployed")
    assert status["manifest"][0]["stringData"] == {"word": None}
    assert yaml.safe_load(await helm.status_kdu(cluster, name, yaml_format=True))["name"] == name
    own = await helm.get_values_kdu(name, namespace, f"/app/storage/{cluster}/.kube/config")
    assert yaml.safe_load(own)["size"] == 1
    listed = await helm.get_instance_info(cluster, name)
    assert listed.items() >= {"revision": "7", "chart": "app-2.0.0", "namespace": namespace}.items()
    assert listed in await helm.instances_list(cluster)

    assert await helm.uninstall(cluster, name) == [["release", f'"{name}"', "uninstalled"]]
    assert await helm.uninstall(cluster, name) is True
    assert await helm.get_instance_info(cluster, name) is None
    with pytest.raises(K8sException, match="no release"):
        await helm.status_kdu(cluster, name)


async def test_a_waiting_install_holds_up_no_other_and_a_cancel_leaves_nothing(
    helm, cluster, kubectl, namespace, db, tmp_path
):
    unready = {"params": {"type": "LoadBalancer"}, "namespace": namespace, "timeout": None}
    db_dict, waiting = db.add_entry("K8s", {}), asyncio.Event()
    helm.on_update_db = lambda *args: "waiting for services" in str(args) and waiting.set()
    slow = asyncio.create_task(
        helm.install(cluster, "shop/app", "slow", db_dict=db_dict, **unready)
    )
    await waiting.wait()
    await helm.install(
        cluster, kdu_model=str(tmp_path / "app"), kdu_instance="quick", atomic=False, **unready
    )
    slow.cancel()
    await asyncio.gather(slow, return_exceptions=True)
    await helm.uninstall(cluster, "slow")
    assert not kubectl.get(namespace, "service/slow")

    (service,) = await helm.get_services(cluster, "quick", namespace)
    assert service["external_ip"] == []
    assert service["ports"][0].keys() == {"name", "nodePort", "port", "protocol", "targetPort"}
    status = '{"status": {"loadBalancer": {"ingress": [{"hostname": "lb.example"}]}}}'
    kubectl("patch", "-n", namespace, "service/quick", "--subresource=status", "-p", status)
    assert (await helm.get_service(cluster, "quick", namespace))["external_ip"] == ["lb.example"]
    assert await helm.reset(cluster, force=True, uninstall_sw=True)
    assert not kubectl.get(namespace, "service/quick")
    assert await helm.repo_list(cluster) == []


async def test_what_osms_own_connector_left_is_taken_up(
    helm, cluster, kubectl, namespace, run_helm, tmp_path
):
    for name in "old", "stays":
        run_helm(
            "install", name, "repository/app-1.0.0.tgz", "--create-namespace", "--set", "size=3"
        )
    with pytest.raises(K8sException, match="give kdu_model"):
        await helm.upgrade(cluster, "old")
    await helm.scale("old", 4, None, cluster_uuid=cluster, kdu_model="shop/app")
    wanted = {"edition": "1.0.0", "size": 3, "replicaCount": 4}
    assert values(kubectl, namespace, "old").items() >= wanted.items()

    command = ["helm", "--kubeconfig", kubectl.config_file, "-n", namespace]
    stuck = [
        "upgrade",
        "old",
        "repository/app-1.0.0.tgz",
        "--wait=legacy",
        "--set",
        "type=LoadBalancer",
    ]
    other = await asyncio.create_subprocess_exec(*command, *stuck, cwd=tmp_path)
    kubectl("wait", "-n", namespace, "service/old", "--for=jsonpath={.spec.type}=LoadBalancer")
    other.kill()
    await other.wait()
    assert (await helm.get_instance_info(cluster, "old"))["status"] == "pending-upgrade"
    assert await helm.uninstall(cluster, "old") is not True
    assert not kubectl.get(namespace, "service/old")
    await helm.reset(cluster, force=True, uninstall_sw=True)
    assert kubectl.get(namespace, "service/stays")


async def test_repositories_follow_the_clusters_record(helm, cluster, repository, db):
    await helm.repo_add("another cluster", "shop", f"{repository}/elsewhere")
    await helm.repo_add(cluster, "moved", f"{repository}/old")
    await helm.repo_add(cluster, "stable", repository)
    names = {"1": "moved", "2": "new", "3": "stable"}
    admin = {"helm-chart-v3": {"id": cluster}, "helm_chart_repos": list(names)}
    db.tables["k8sclusters"].append({"_admin": admin})
    db.tables["k8srepos"] += [
        {"_id": id, "name": it, "url": repository} for id, it in names.items()
    ]
    assert await helm.synchronize_repos(cluster) == (["1", "shop"], {"1": "moved", "2": "new"})
    assert await helm.repo_list(cluster) == [
        {"name": it, "url": repository} for it in names.values()
    ]
    assert len(await helm.repo_list("another cluster")) == 1
    await helm.repo_update(cluster, "absent")

    assert await helm.values_kdu("new/app:1.0.0") == DEFAULTS.format("1.0.0")
    assert await helm.help_kdu("app", repository) == "Read me."
    assert "version: 2.0.0" in await helm.inspect_kdu(f"{repository}/app-2.0.0.tgz")
    await helm.repo_remove(cluster, "new")
    assert "repo_add" in await helm.values_kdu("new/app")
    for method in helm.exec_primitive, helm.upgrade_charm:
        with pytest.raises(K8sException):
            await method(cluster)


async def test_an_execution_environment_gets_its_objects(helm, cluster, kubectl, namespace):
    kubectl.define("cert-manager.io", "v1", "Certificate")
    data = {key: base64.b64encode(key.encode()).decode() for key in ("ca.crt", "tls.key")}
    kubectl.put("v1", "Secret", namespace, data=data)
    await helm.create_namespace(namespace, cluster, {"tier": "1"})
    assert kubectl.get("", f"namespace/{namespace}")["metadata"]["labels"]["tier"] == "1"
    await helm.copy_secret_data(namespace, "ca", cluster, "ca.crt", "default", namespace)
    assert kubectl.get(namespace, "secret/ca")["data"] == {"ca.crt": data["ca.crt"]}
    with pytest.raises(K8sException, match="is absent"):
        await helm.copy_secret_data("nothing", "other", cluster, "ca.crt", "default", namespace)
    await helm.setup_default_rbac("ee", namespace, cluster, [""], ["secrets"], ["get"], "default")
    assert kubectl.get(namespace, "role/ee")["rules"][0]["resources"] == ["secrets"]
    assert kubectl.get(namespace, "rolebinding/ee")["subjects"][0]["namespace"] == namespace

    await helm.create_certificate(cluster, namespace, "*", "ee", "ee-tls", "server auth")
    spec = kubectl.get(namespace, "certificate/ee")["spec"]
    assert (spec["dnsNames"][1], spec["issuerRef"]["name"]) == (f"*.{namespace}.svc", "ca-issuer")
    kubectl.put("cert-manager.io/v1", "Certificate", "older", namespace, spec={"secretName": "a"})
    for name in "ee", "older", "absent":
        await helm.delete_certificate(cluster, namespace, name)
        assert not kubectl.get(namespace, f"certificate/{name}")
    assert not [
        each for each in await helm.instances_list(cluster) if each["namespace"] == namespace
    ]
    await helm.delete_namespace(namespace, cluster)
    kubectl("wait", "--for=delete", f"namespace/{namespace}", "--timeout=120s")
    await helm.delete_namespace(namespace, cluster)
