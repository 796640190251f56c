"""What goes into the unfinished store: one operation of every kind, each on a subject of its own."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from contents import PROMPT, bundle, charmhub, inline, registration
from rig import ROOT, Json, Sandbox, Server

SKIP = {"skip": True}
LONE_DB = "applications: {db: {charm: ./probe, num_units: 1}}"


@dataclass
class Site:
    server: Server
    # Starts an operation, and returns once only its final event is missing.
    hold: Callable[[str, Json], None]
    # The controller to register.
    other: Sandbox
    kubeconfig: Path
    web_url: str
    peers_url: str
    ssh_login: Json
    # The calls that would make another controller look like this one.
    changes: list[Json] = field(default_factory=list)

    def prepare(self, rpc: str, **request: object) -> None:
        self.server.succeed(rpc, **request)
        self.changes.append({"rpc": rpc, "request": request})

    def change(self, rpc: str, **request: object) -> None:
        self.hold(rpc, request)
        self.changes.append({"rpc": rpc, "request": request})


def fill(site: Site) -> None:
    controllers(site)
    clusters(site)
    repositories(site)
    instances(site)
    topologies(site)
    clouds(site)
    models_and_machines(site)
    applications(site)
    relations(site)
    secrets(site)


def controllers(site: Site) -> None:
    succeed, hold = site.server.succeed, site.hold
    succeed("RegisterController", name="leaving", **registration(site.other))
    hold("RemoveController", {"name": "leaving"})
    hold("RegisterController", {"name": "lab", **registration(site.other)})

    def bootstrap(name: str) -> Json:
        kubeconfig = site.kubeconfig.read_text()
        succeed("AddCluster", name=name, kubeconfig=kubeconfig, readiness_only=True)
        return {"name": name, "cluster": name, "storage_class": "disks"}

    succeed("BootstrapController", **bootstrap("old"))
    hold("DestroyController", {"name": "old"})
    hold("BootstrapController", bootstrap("new"))


def clusters(site: Site) -> None:
    cluster = {"kubeconfig": site.kubeconfig.read_text(), "storage_class": "disks"}
    site.server.succeed("AddCluster", name="leaving", **cluster)
    site.hold("RemoveCluster", {"name": "leaving"})
    site.hold("AddCluster", {"name": "edge", **cluster})
    # No Flux runs there, so the first step times out.
    far = {"cluster": "edge", "name": "far", "cloud": "aws", "step_timeout": "1s"}
    site.hold("WaitForCluster", far)


def repositories(site: Site) -> None:
    for name in ["leaving", "open"]:
        site.server.succeed("AddRepository", name=name, url=site.web_url)
    site.hold("RemoveRepository", {"name": "leaving"})
    site.hold("SyncRepositories", {"names": ["open"]})
    login = {"user": "reader", "password": "throwaway"}
    site.hold("AddRepository", {"name": "new", "url": site.web_url, "basic": login})


def instances(site: Site) -> None:
    succeed, hold = site.server.succeed, site.hold
    source = bundle(site.server, LONE_DB)
    for name in ["upgraded", "undone", "restored", "leaving"]:
        succeed("Install", name=name, source=source, wait=PROMPT)
    hold("Install", {"name": "installed", "source": source, "wait": PROMPT})
    harmless = {"parameters": {"db": {"config": {"failures": 8}}}, "wait": PROMPT}
    hold("Upgrade", {"name": "upgraded", **harmless})
    breaking = {
        "parameters": {"db": {"config": {"fail-in": "config-changed"}}},
        "wait": {"settle": "60s", "error_grace": "0s"},
    }
    hold("Upgrade", {"name": "undone", "atomic": True, **breaking})
    # A resumed undo looks again at whether its application has recovered.
    db = {"model": "undone", "application": "db", "source": charmhub("web")}
    site.changes.append({"rpc": "DeployApplication", "request": db | {"wait": PROMPT}})
    succeed("Upgrade", name="restored", **harmless)
    hold("Rollback", {"name": "restored", "wait": PROMPT})
    hold("Uninstall", {"name": "leaving"})
    succeed("CreateModel", model="found")
    hold("Adopt", {"name": "found"})


def topologies(site: Site) -> None:
    def template(adaptor: str, policies: list[Json], **inputs: object) -> Json:
        worker = {
            "type": "tosca.nodes.MiCADO.EC2.Compute",
            "properties": {
                "region_name": "eu-west-2",
                "image_id": f"ami-{len(policies)}",
                "instance_type": "t2.small",
            },
            "interfaces": {adaptor: {"create": {"inputs": inputs}}},
        }
        body = {"node_templates": {"worker": worker}, "policies": policies}
        adt = {
            "tosca_definitions_version": "tosca_simple_yaml_1_3",
            "imports": ["types.yaml"],
            "topology_template": body,
        }
        types = inline((ROOT / "examples/topology/types.yaml").read_bytes())
        return {"yaml": json.dumps(adt), "files": {"types.yaml": types}}

    def secret(name: str) -> Json:
        kind = "tosca.policies.Security.MiCADO.Secret.KubernetesSecretDistribution"
        values = {"text_secrets": {name: "throwaway"}}
        return {"secrets": {"type": kind, "properties": values}}

    workers = template("Terraform", [])
    for name in ["updated", "leaving"]:
        site.server.succeed("DeployTopology", name=name, template=workers)
    site.hold("DeployTopology", {"name": "deployed", "template": workers})
    newer = template("Terraform", [secret("key")])
    site.hold("UpdateTopology", {"name": "updated", "template": newer})
    site.hold("UndeployTopology", {"name": "leaving"})

    # Each of the three peer adaptors stores what it has made for this one.
    rule = {"min_instances": 1, "max_instances": 2, "scaling_rule": "pass"}
    scaling = {"type": "tosca.policies.Scaling.MiCADO", "targets": ["worker"]}
    policies = [secret("pin"), {"scalability": scaling | {"properties": rule}}]
    peers = template("Occopus", policies, endpoint=f"{site.peers_url}/cloud")
    site.server.succeed("DeployTopology", name="peers", template=peers, skip_wait=True)


def clouds(site: Site) -> None:
    maas = {"type": "maas", "auth_types": ["oauth1"], "endpoint": "http://127.0.0.1:1"}
    key = {"auth_type": "oauth1", "attributes": {"maas-oauth": "throwaway"}}
    for name in ["metal", "leaving-metal"]:
        site.prepare("AddCloud", name=name, definition=maas)
    site.prepare("AddCredential", cloud="metal", name="old", **key)
    site.change("AddCloud", name="new-metal", definition=maas)
    site.change("RemoveCloud", name="leaving-metal")
    site.change("AddCredential", cloud="metal", name="new", **key)
    site.change("RemoveCredential", cloud="metal", name="old")


def models_and_machines(site: Site) -> None:
    for name in ["doomed", "racks", "hosts"]:
        site.server.succeed("CreateModel", model=name)
    site.hold("CreateModel", {"model": "new"})
    site.hold("DestroyModel", {"model": "doomed"})
    no_retries = {"automatically-retry-hooks": False}
    site.change("SetModelConfig", model="racks", config=no_retries)
    site.prepare("CreateMachine", model="racks", wait=PROMPT)
    site.change("CreateMachine", model="racks", wait=PROMPT)
    site.change("RemoveMachines", model="racks", machines=["0"])
    # A test has no such host, so a machine of the cloud takes its number.
    site.hold("EnrolMachine", {"model": "hosts", "wait": SKIP, **site.ssh_login})
    stand_in = {"model": "hosts", "wait": PROMPT}
    site.changes.append({"rpc": "CreateMachine", "request": stand_in})


def deploy(site: Site, model: str, name: str, units: int = 1) -> Json:
    target = {"model": model, "application": name}
    web = {"source": charmhub("web"), "units": units, "wait": PROMPT}
    site.prepare("DeployApplication", **target, **web)
    return target


def applications(site: Site) -> None:
    def change(rpc: str, name: str, **fields: object) -> None:
        site.change(rpc, **deploy(site, "yard", name), wait=PROMPT, **fields)

    site.server.succeed("CreateModel", model="yard")
    new = {"model": "yard", "application": "new", "source": charmhub("web")}
    site.change("DeployApplication", wait=PROMPT, **new)
    change("RefreshApplication", "refreshed", channel="edge")
    change("SetApplicationConfig", "configured", config={"title": "Yard"})
    change("ScaleApplication", "scaled", count=2)
    change("AddUnits", "grown")
    shrunk = deploy(site, "yard", "shrunk", units=2)
    site.change("RemoveUnits", units=["shrunk/1"], wait=PROMPT, **shrunk)
    change("ResolveUnits", "resolved")
    change("DestroyApplication", "destroyed")
    site.change("ExposeApplication", **deploy(site, "yard", "exposed"))
    hidden = deploy(site, "yard", "hidden")
    site.prepare("ExposeApplication", **hidden)
    site.change("UnexposeApplication", **hidden)

    target = {"model": "yard", "applications": [{"name": "new"}], "wait": PROMPT}
    site.hold("Wait", {"steps": [{"targets": [{"juju": target}]}] * 2})
    db = {"model": "acting", "application": "db"}
    action = {"action": "run", "parameters": {"script": "action-log counting"}}
    site.server.succeed("Install", name="acting", source=bundle(site.server, LONE_DB))
    site.hold("RunAction", db | action)


def relations(site: Site) -> None:
    for model in ["market", "stall"]:
        site.server.succeed("CreateModel", model=model)
    offer = deploy(site, "market", "db") | {"endpoints": ["out"]}
    for name in ["orders", "leaving"]:
        site.prepare("CreateOffer", name=name, **offer)
    site.change("CreateOffer", name="new", **offer)
    site.change("RemoveOffer", model="market", name="leaving")

    orders = {"model": "stall", "url": "admin/market.orders"}
    site.prepare("ConsumeOffer", application="dropped", **orders)
    site.change("StopConsuming", model="stall", application="dropped")
    site.change("ConsumeOffer", **orders)

    for name in ["hub", "joined", "parted"]:
        deploy(site, "stall", name)
    parted = {"model": "stall", "endpoints": ["parted:in", "hub:out"], "wait": PROMPT}
    site.prepare("AddRelation", **parted)
    site.change("RemoveRelation", **parted)
    site.change("AddRelation", **parted | {"endpoints": ["joined:in", "hub:out"]})


def secrets(site: Site) -> None:
    content = {"text": {"pin": "throwaway"}}
    for name in ["updated", "granted", "leaving"]:
        site.server.succeed("CreateSecret", model="yard", name=name, content=content)
    site.hold("CreateSecret", {"model": "yard", "name": "new", "content": content})
    newer = {"text": {"pin": "thrown away"}}
    site.hold("UpdateSecret", {"model": "yard", "secret": "updated", "content": newer})
    grant = {"model": "yard", "secret": "granted", "applications": ["new"]}
    site.hold("GrantSecret", grant)
    site.hold("RemoveSecret", {"model": "yard", "secret": "leaving"})
