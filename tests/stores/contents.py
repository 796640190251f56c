"""What goes into a store: every kind of record, and operations both ended and running."""

import base64
import io
import json
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import yaml
from charmline import CharmlineError
from rig import ROOT, Json, Sandbox, Server

PROMPT = {"settle": "0s"}
# An operation with this has made all its changes, and does not end.
ENDLESS = {"settle": "86400s"}
REPEATED_ACTION = {
    "model": "shop",
    "application": "db",
    "action": "run",
    "parameters": {"script": "action-log counting; action-set orders=3; echo done"},
    "options": {"request_id": "count-the-orders"},
}
# With as many of a bundle's keys as the sandbox takes.
SHOP = """
machines:
  "0": {base: ubuntu@24.04, constraints: mem=2G, annotations: {rack: one}}
applications:
  db:
    charm: ./probe
    num_units: 1
    to: ["0"]
    options: {failures: 7}
    annotations: {team: data}
    offers: {orders: {endpoints: [out], acl: {guest: consume}}}
  web:
    charm: web
    channel: latest/edge
    revision: 4
    num_units: 2
    to: ["lxd:0", db/0]
    trust: true
    constraints: cores=2
    storage: {files: "rootfs,1,1G"}
    bindings: {"": alpha}
    resources: {theme: 1, logo: ./logo}
    exposed-endpoints: {site: {expose-to-cidrs: [127.0.0.0/8]}}
relations:
  - [db:out, web:in]
"""


@dataclass
class Site:
    server: Server
    sandbox: Sandbox
    # The controller to register.
    other: Sandbox
    kubeconfig: Path
    web_url: str


def fill(site: Site) -> None:
    register_controllers(site)
    add_clusters(site)
    add_repositories(site)
    install_instances(site.server)
    install_chart(site.server)
    deploy_topologies(site.server)
    use_clouds(site.server)
    use_a_model(site.server)
    run_actions(site.server)
    leave_waiting(site.server)
    leave_installing(site)


def registration(sandbox: Sandbox) -> Json:
    controller, account = (
        yaml.safe_load((sandbox.juju_data / file).read_text())["controllers"]["sandbox"]
        for file in ["controllers.yaml", "accounts.yaml"]
    )
    return {
        "endpoints": controller["api-endpoints"],
        "ca_certificate": controller["ca-cert"],
        "user_password": {"user": account["user"], "password": account["password"]},
    }


def register_controllers(site: Site) -> None:
    known = registration(site.other)
    login = known.pop("user_password")
    site.other.control("add-endpoint")
    for name in ["lab", "brief"]:
        site.server.succeed(
            "RegisterController",
            name=name,
            user_password=login,
            model_config={"automatically-retry-hooks": False},
            **known,
        )
    site.server.succeed("RemoveController", name="brief")
    site.other.control("jaas", **{"client-id": "client", "client-secret": "throwaway"})
    client = {"client_id": "client", "client_secret": "throwaway"}
    site.server.succeed(
        "RegisterController", name="jaas", client_credentials=client, **known
    )


def add_clusters(site: Site) -> None:
    succeed, kubeconfig = site.server.succeed, site.kubeconfig.read_text()
    succeed("AddCluster", name="edge", kubeconfig=kubeconfig, storage_class="disks")
    for name in ["watched", "home", "brief"]:
        succeed("AddCluster", name=name, kubeconfig=kubeconfig, readiness_only=True)
    succeed("RemoveCluster", name="brief")
    succeed(
        "BootstrapController",
        name="own",
        cluster="home",
        storage_class="disks",
        model_defaults={"automatically-retry-hooks": False},
    )


def add_repositories(site: Site) -> None:
    logins: dict[str, Json] = {
        "basic": {"basic": {"user": "reader", "password": "throwaway"}},
        "bearer": {"token": "throwaway"},
        "open": {},
        "brief": {},
    }
    for name, login in logins.items():
        site.server.succeed(
            "AddRepository", name=name, url=f"{site.web_url}/{name}/", **login
        )
    site.server.succeed("RemoveRepository", name="brief")
    site.server.succeed("SyncRepositories")


def install_instances(server: Server) -> None:
    shop = {"name": "shop", "wait": PROMPT}
    server.succeed("Install", source=bundle(server, SHOP), trust=True, **shop)
    server.succeed("Upgrade", parameters={"db": {"config": {"failures": 8}}}, **shop)
    server.succeed("Rollback", **shop)
    breaking = {"db": {"config": {"fail-in": "config-changed"}}}
    impatient = {"name": "shop", "wait": {"settle": "60s", "error_grace": "0s"}}
    fail(server, "Upgrade", parameters=breaking, atomic=True, **impatient)
    server.succeed("ResolveUnits", model="shop", application="db", wait=PROMPT)

    consumer = "{saas: {orders: {url: admin/shop.orders}}, applications: {till: {charm: till}}}"
    server.succeed(
        "Install", name="kiosk", source=bundle(server, consumer), wait=PROMPT
    )
    server.succeed(
        "Install", name="pods", source=charmhub("web"), cluster="edge", wait=PROMPT
    )
    server.succeed("Install", name="brief", source=charmhub("web"), wait=PROMPT)
    server.succeed("Uninstall", name="brief")
    server.succeed("CreateModel", model="found")
    deploy(server, "found", "web")
    server.succeed("Adopt", name="found")
    broken = "applications: {db: {charm: ./probe, num_units: 1, options: {fail-in: install}}}"
    fail(
        server,
        "Install",
        name="broken",
        source=bundle(server, broken),
        wait=impatient["wait"],
    )


def install_chart(server: Server) -> None:
    files = {
        "Chart.yaml": "{apiVersion: v2, name: notice, version: 1.0.0}",
        "templates/it.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: it}}",
    }
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    source = {"archive": inline(packed.getvalue())["data"]}
    place = {"cluster": "edge", "namespace": "default", "labels": {"team": "shop"}}
    server.succeed("Install", name="notice", source=source, **place)
    server.succeed("Upgrade", name="notice", values={"text": "throwaway"})


def deploy_topologies(server: Server) -> None:
    example = ROOT / "examples/topology"
    files = {"types.yaml": inline((example / "types.yaml").read_bytes())}
    page = {"yaml": (example / "adt.yaml").read_text(), "files": files}
    server.succeed(
        "DeployTopology", name="page", template=page, cluster="watched", skip_wait=True
    )
    worker = {
        "type": "tosca.nodes.MiCADO.EC2.Compute",
        "properties": {
            "region_name": "eu-west-2",
            "image_id": "ami-1",
            "instance_type": "t2.small",
        },
        "interfaces": {"Terraform": {"create": {"inputs": {}}}},
    }
    adt = {
        "tosca_definitions_version": "tosca_simple_yaml_1_3",
        "imports": ["types.yaml"],
        "topology_template": {"node_templates": {"worker": worker}},
    }
    workers = {"yaml": json.dumps(adt), "files": files}
    for name in ["workers", "brief"]:
        server.succeed("DeployTopology", name=name, template=workers)
    server.succeed("UndeployTopology", name="brief")
    newer = page | {"inputs": {"tag": "1.28"}}
    server.succeed("UpdateTopology", name="page", template=newer, skip_wait=True)
    target = {"cluster": "watched", "resource": "namespace/default"}
    server.succeed("Wait", targets=[{"kubernetes": target}])


def use_clouds(server: Server) -> None:
    definition = {
        "type": "maas",
        "auth_types": ["oauth1"],
        "endpoint": "http://127.0.0.1:1",
    }
    credential = {"cloud": "metal", "name": "key"}
    server.succeed("AddCloud", name="metal", definition=definition)
    attributes = {"maas-oauth": "throwaway"}
    server.succeed(
        "AddCredential", auth_type="oauth1", attributes=attributes, **credential
    )
    server.succeed("RemoveCredential", **credential)
    server.succeed("RemoveCloud", name="metal")


def use_a_model(server: Server) -> None:
    def succeed(rpc: str, **fields: object) -> None:
        server.succeed(rpc, model="scratch", **fields)

    web = {"application": "web", "wait": PROMPT}
    succeed("CreateModel")
    succeed("SetModelConfig", config={"automatically-retry-hooks": False})
    succeed("CreateMachine", wait=PROMPT)
    succeed("RemoveMachines", machines=["0"])
    succeed("DeployApplication", source=charmhub("web"), **web)
    succeed("RefreshApplication", channel="edge", **web)
    succeed("SetApplicationConfig", config={"title": "Scratch"}, **web)
    succeed("ScaleApplication", count=2, **web)
    succeed("AddUnits", **web)
    succeed("RemoveUnits", units=["web/2"], **web)
    succeed("ExposeApplication", application="web")
    succeed("UnexposeApplication", application="web")
    succeed("CreateOffer", application="web", endpoints=["site"], name="site")
    succeed("RemoveOffer", name="site")
    succeed("ConsumeOffer", url="admin/shop.orders")
    succeed("AddRelation", endpoints=["web:in", "orders:out"], wait=PROMPT)
    succeed("RemoveRelation", endpoints=["web:in", "orders:out"])
    succeed("StopConsuming", application="orders")
    succeed("CreateSecret", name="pin", content={"text": {"pin": "throwaway"}})
    succeed("UpdateSecret", secret="pin", description="For the till")
    succeed("GrantSecret", secret="pin", applications=["web"])
    succeed("RemoveSecret", secret="pin")
    succeed("DestroyApplication", application="web")
    succeed("DestroyModel")


def run_actions(server: Server) -> None:
    server.succeed("RunAction", **REPEATED_ACTION)
    fail(server, "RunAction", **script("action-fail 'out of stock'"))
    cancelled = server.start("RunAction", **script("action-log begun; sleep 3600"))
    next(event for event in cancelled if event.log.text == "begun")
    cancelled.cancel()
    list(cancelled)


def leave_waiting(server: Server) -> None:
    """Only a running operation has a plan, so these are of many kinds."""
    server.succeed("CreateModel", model="yard")
    for name in ["configured", "scaled", "grown", "refreshed"]:
        deploy(server, "yard", name)
    yard = {"model": "yard", "wait": ENDLESS}
    requests: list[tuple[str, Json]] = [
        ("DeployApplication", yard | {"application": "new", "source": charmhub("web")}),
        (
            "SetApplicationConfig",
            yard | {"application": "configured", "config": {"size": 2}},
        ),
        ("ScaleApplication", yard | {"application": "scaled", "count": 2}),
        ("AddUnits", yard | {"application": "grown"}),
        ("RefreshApplication", yard | {"application": "refreshed", "channel": "edge"}),
        (
            "Upgrade",
            {"name": "pods", "parameters": {"web": {"scale": 2}}, "wait": ENDLESS},
        ),
        (
            "Wait",
            {"targets": [{"juju": yard | {"applications": [{"name": "scaled"}]}}]},
        ),
    ]
    for rpc, request in requests:
        events = server.start(rpc, **request)
        next(event for event in events if event.progress.HasField("unit"))
    action = server.start("RunAction", **script("action-log begun; sleep 3600"))
    next(event for event in action if event.log.text == "begun")


def leave_installing(site: Site) -> None:
    """Each is stopped at a point from which an empty controller can finish it."""
    server = site.server
    site.sandbox.control("hold", request="Application.DeployFromRepository")
    server.start("Install", name="halfway", source=charmhub("web"), wait=PROMPT)
    site.sandbox.control("await-held")
    site.sandbox.control("hold", request="ModelManager.CreateModel")
    source = bundle(server, "applications: {db: {charm: ./probe, num_units: 1}}")
    server.start("Install", name="begun", source=source, wait=PROMPT)
    while not server.call("ListModels", name_contains="begun")["models"]:
        time.sleep(0.05)


def deploy(server: Server, model: str, name: str) -> None:
    source = charmhub("web")
    server.succeed(
        "DeployApplication", model=model, application=name, source=source, wait=PROMPT
    )


def fail(server: Server, rpc: str, **fields: object) -> None:
    operation = server.start(rpc, **fields)
    try:
        operation.result()
    except CharmlineError:
        return
    raise RuntimeError(f"{rpc} was meant to fail")


def bundle(server: Server, text: str) -> Json:
    files = {
        "./probe": {"artifact": server.client.upload(ROOT / "tests/charms/probe")},
        "./logo": inline(b"a logo"),
    }
    named = {name: file for name, file in files.items() if name in text}
    return {"bundle_yaml": text, "files": named}


def charmhub(name: str) -> Json:
    return {"charmhub": {"name": name}}


def inline(content: bytes) -> Json:
    return {"data": base64.b64encode(content).decode()}


def script(text: str) -> Json:
    return REPEATED_ACTION | {"parameters": {"script": text}, "options": {}}
