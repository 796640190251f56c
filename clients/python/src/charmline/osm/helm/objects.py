"""The few plain objects that LCM makes for an execution environment.

The server changes a cluster only through instances, so each group of them is a small release. That
keeps the cluster's credentials on the server, and makes each call safe to repeat.
"""

import io
import zipfile

from charmline import to_struct
from charmline.osm.call import Call
from charmline.osm.errors import tolerating
from charmline.osm.helm import releases
from charmline.osm.helm.repositories import cluster_mark
from charmline.osm.lcm import Record
from charmline.v1.connector_service_pb2 import NewModel, UninstallRequest, UpgradeRequest
from charmline.v1.readiness_pb2 import KubernetesTarget, Target
from charmline.v1.readiness_service_pb2 import CheckRequest
from charmline.v1.source_pb2 import Source
from charmline.v1.status_pb2 import WaitOptions

PREFIX = "osm-objects-"

_CHART = {
    "Chart.yaml": "apiVersion: v2\nname: osm-objects\nversion: 1.0.0\n",
    "templates/objects.yaml": """\
{{- range .Values.objects }}
{{- $object := deepCopy . }}
{{- with $.Values.copy }}
{{- $data := (lookup "v1" "Secret" .namespace .name).data | default dict }}
{{- if not (hasKey $data .key) }}{{ fail "the Secret to copy, or its key, is absent" }}{{ end }}
{{- $_ := set $object "data" (pick $data .key) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
""",
}
_RBAC = "rbac.authorization.k8s.io"


def _object(api_version: str, kind: str, name: str, **rest: object) -> Record:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}


def namespace(name: str, labels: dict[str, str] | None = None) -> Record:
    return _object("v1", "Namespace", name, metadata={"name": name, "labels": labels or {}})


def certificate(name: str, **spec: object) -> Record:
    return _object("cert-manager.io/v1", "Certificate", name, spec=spec)


def certificate_spec(host: str, secret_name: str, usage: str) -> Record:
    return {
        "secretName": secret_name,
        "commonName": "osm",
        "subject": {"organizations": ["osm"]},
        "dnsNames": [
            host + domain for domain in ("", ".svc", ".svc.cluster", ".svc.cluster.local")
        ],
        "usages": [usage],
        "duration": "8760h",
        "privateKey": {"algorithm": "ECDSA", "size": 256, "rotationPolicy": "Always"},
        "issuerRef": {"name": "ca-issuer", "kind": "ClusterIssuer"},
    }


def secret(name: str) -> Record:
    return _object("v1", "Secret", name, type="Opaque")


def role(name: str, rule: Record, account: Record) -> list[Record]:
    reference = {"apiGroup": _RBAC, "kind": "Role", "name": name}
    subjects = [{"kind": "ServiceAccount", **account}]
    return [
        _object(f"{_RBAC}/v1", "Role", name, rules=[rule]),
        _object(f"{_RBAC}/v1", "RoleBinding", name, roleRef=reference, subjects=subjects),
    ]


async def put(
    call: Call, cluster: str, home: str, objects: list[Record], copy: Record | None = None
) -> str:
    """Makes or takes over the objects, and gives their instance. An empty `home` is the default."""
    name = _instance(cluster, home, objects)
    request = UpgradeRequest(
        name=name,
        source=Source(archive=_archive()),
        values=to_struct({"objects": objects, "copy": copy}),
        install_if_absent=True,
        new_model=NewModel(cluster=cluster, namespace=home),
        adopt=True,
        wait=WaitOptions(skip=True),
    )
    await call.run(call.client.connector.Upgrade, request)
    return name


async def delete(call: Call, cluster: str, home: str, object: Record) -> None:
    """Deletes an object, whoever made it."""
    name = _instance(cluster, home, [object])
    is_own = await releases.on_cluster(call, cluster, name, home)
    if is_own or await exists(call, cluster, home, object):
        await _remove(call, name if is_own else await put(call, cluster, home, [object]))


async def exists(call: Call, cluster: str, home: str, object: Record) -> bool:
    group = object["apiVersion"].rpartition("/")[0]
    resource = f"{object['kind']}.v1.{group}/{object['metadata']['name']}"
    target = KubernetesTarget(cluster=cluster, namespace=home, resource=resource, exists=True)
    request = CheckRequest(targets=[Target(kubernetes=target)])
    return bool((await call.read(call.client.readiness.Check, request)).ready)


async def ensure_namespace(call: Call, cluster: str, name: str) -> None:
    """An install makes its namespace, and an uninstall leaves it."""
    if not await exists(call, cluster, "", namespace(name)):
        await _remove(call, await put(call, cluster, name, []))


async def delete_namespace(call: Call, cluster: str, name: str) -> None:
    for release in await releases.on_cluster(call, cluster, namespace=name):
        if release.name.startswith(PREFIX) and release.instance:
            await _remove(call, release.instance)
    await delete(call, cluster, "", namespace(name))


async def _remove(call: Call, instance: str) -> None:
    request = UninstallRequest(name=instance, destroy_storage=True, wait=WaitOptions(skip=True))
    with tolerating("INSTANCE_NOT_FOUND"):
        await call.run(call.client.connector.Uninstall, request)


def _instance(cluster: str, home: str, objects: list[Record]) -> str:
    names = [f"{each['kind']}/{each['metadata']['name']}" for each in objects]
    return f"{PREFIX}{cluster_mark(f'{cluster} {home}')}{cluster_mark(' '.join(names))}"


def _archive() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in _CHART.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return packed.getvalue()
