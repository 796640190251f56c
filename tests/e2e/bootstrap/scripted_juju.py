#!/usr/bin/env python3
"""Stands in for the `juju` command. Its controller is a `charmline sandbox`.

A test links to this file from a folder of its own, where `script.json` says how to behave and
`calls.jsonl` records each call. The cluster is real, and is reached with what the store says.
"""

import asyncio
import json
import os
import signal
import ssl
import subprocess
import sys
import urllib.request
import uuid
from pathlib import Path

import yaml

# The threaded client now and then hangs on a TLS connection.
from websockets.asyncio.client import connect

RIG = Path(sys.argv[0]).parent
STORE = Path(os.environ["JUJU_DATA"])
SCRIPT = json.loads((RIG / "script.json").read_text())
BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
NAMESPACES = "/api/v1/namespaces"


def read(path):
    return yaml.safe_load(path.read_text())


def write(name, controller, entry):
    draft = STORE / f"{name}.new"
    draft.write_text(yaml.safe_dump({"controllers": {controller: entry}}))
    draft.rename(STORE / name)


def say(line):
    print(line, file=sys.stderr, flush=True)


def record():
    call = {
        "arguments": sys.argv[1:],
        "environment": dict(os.environ),
        "files": {path.name: read(path) for path in STORE.glob("*.yaml")},
        "modes": sorted(
            {f"{it.stat().st_mode & 0o777:o}" for it in [STORE, *STORE.iterdir()]}
        ),
    }
    with (RIG / "calls.jsonl").open("a") as calls:
        print(json.dumps(call), file=calls)


def cloud():
    """The store's only cloud and credential, each with its name."""
    [(name, definition)] = read(STORE / "clouds.yaml")["clouds"].items()
    [credential] = read(STORE / "credentials.yaml")["credentials"][name].items()
    return name, definition, *credential


def kubernetes(method, path, body=None):
    _, definition, _, credential = cloud()
    request = urllib.request.Request(
        definition["endpoint"] + path,
        method=method,
        data=body and json.dumps(body).encode(),
        headers={
            "Authorization": f"Bearer {credential['Token']}",
            "Content-Type": "application/json",
        },
    )
    context = ssl.create_default_context(cadata="".join(definition["ca-certificates"]))
    urllib.request.urlopen(request, context=context, timeout=60).close()


def misbehave():
    match SCRIPT.get("fault"):
        case "fail":
            sys.exit("ERROR the scripted failure")
        case "signal":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            child = subprocess.Popen(["sleep", "600"])
            say(f"hanging as {os.getpid()} {child.pid}")
            child.wait()


def start_sandbox():
    """In a session of its own, as a controller outlives the command that made it."""
    folder = RIG / "sandbox"
    sandbox = subprocess.Popen(
        [SCRIPT["charmline"], "sandbox", "--juju-data", folder],
        env={"PATH": os.environ["PATH"]},
        cwd=RIG,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    (RIG / "sandbox.pid").write_text(str(sandbox.pid))
    sandbox.stdout.readline()
    files = ["controllers.yaml", "accounts.yaml"]
    return [read(folder / name)["controllers"]["sandbox"] for name in files]


async def give_cloud(controller, account):
    """A real controller is born with the cloud and the credential that it was made with."""
    name, definition, credential_name, attributes = cloud()
    credential = {"auth-type": attributes.pop("auth-type"), "attrs": attributes}
    tagged = {
        "tag": f"cloudcred-{name}_admin_{credential_name}",
        "credential": credential,
    }
    login = {"auth-tag": "user-admin", "credentials": account["password"]}
    calls = [
        ("Admin", 3, "Login", login | {"client-version": "3.6.14"}),
        ("Cloud", 7, "AddCloud", {"name": name, "cloud": definition}),
        ("Cloud", 7, "UpdateCredentialsCheckModels", {"credentials": [tagged]}),
    ]
    context = ssl.create_default_context(cadata=controller["ca-cert"])
    url = f"wss://{controller['api-endpoints'][0]}/api"
    async with connect(url, ssl=context, server_hostname="juju-apiserver") as socket:
        for number, (facade, version, request, params) in enumerate(calls, 1):
            call = {
                "type": facade,
                "version": version,
                "request": request,
                "params": params,
            }
            await socket.send(json.dumps(call | {"request-id": number}))
            reply = json.loads(await socket.recv())
            assert "error" not in reply, reply


def bootstrap(cloud_name, name, *flags):
    config = read(STORE / flags[flags.index("--config") + 1])
    if "fault" in SCRIPT:
        controller, account = (
            {"uuid": str(uuid.uuid4())},
            {"user": "admin", "password": "unused"},
        )
    else:
        controller, account = start_sandbox()
        asyncio.run(give_cloud(controller, account))
    controller["cloud"] = cloud_name
    if config["controller-service-type"] == "cluster" and "proxy" in SCRIPT:
        port = controller["api-endpoints"][0].split(":")[1]
        SCRIPT["proxy"]["config"]["remote-port"] = port
        controller |= {
            "api-endpoints": ["127.0.0.1:1"],
            "proxy-config": SCRIPT["proxy"],
        }
    write("accounts.yaml", name, account)
    write("controllers.yaml", name, controller)
    write("bootstrap-config.yaml", name, {"cloud": cloud_name})
    say(f'Creating Juju controller "{name}" on {cloud_name}')
    say(
        f"indiscreetly: {account['password']} {cloud()[3]['Token']} {config.get('admin-secret')}"
    )

    marks = {"controller.juju.is/id": SCRIPT.get("namespace_owner", controller["uuid"])}
    metadata = {"name": f"controller-{name}", "annotations": marks}
    role = {
        "apiGroup": "rbac.authorization.k8s.io",
        "kind": "ClusterRole",
        "name": "view",
    }
    kubernetes("POST", NAMESPACES, {"metadata": metadata})
    kubernetes("POST", BINDINGS, {"metadata": metadata, "roleRef": role})
    misbehave()
    print("Bootstrap complete")


def destroy_controller(name, *_):
    for file in ["controllers.yaml", "accounts.yaml", "bootstrap-config.yaml"]:
        assert name in read(STORE / file)["controllers"], file
    say("Destroying controller")
    misbehave()
    kubernetes("DELETE", f"{NAMESPACES}/controller-{name}")
    os.kill(int((RIG / "sandbox.pid").read_text()), signal.SIGTERM)
    (RIG / "sandbox.pid").unlink()


if sys.argv[1] == "version":
    print(f"{SCRIPT.get('version', '3.6.14')}-genericlinux-amd64")
else:
    record()
    {"bootstrap": bootstrap, "destroy-controller": destroy_controller}[sys.argv[1]](
        *sys.argv[2:]
    )
