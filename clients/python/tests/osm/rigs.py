"""Real programs on loopback: an API server, an SSH server and a second controller."""

import os
import shutil
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from charmline.v1.controller_service_pb2 import RegisterControllerRequest, UserPassword

KUBE_RIG = Path(__file__).parents[4] / "scripts/kube-rig"

# sshd runs as an ordinary user of a private namespace, with an /etc and a /home of its own.
LAUNCH_SSHD = """
mount --bind "$1/etc" /etc
mount --bind "$1/home" /home
sshd=$(command -v sshd)
exec unshare --map-user=1000 --map-group=1000 "$sshd" -i -f /etc/sshd_config -E /etc/sshd.log
"""
HOST_FILES = {
    "passwd": "guest:*:1000:1000::/home/guest:/bin/sh\n",
    "group": "guest:x:1000:\n",
    "os-release": 'ID=ubuntu\nVERSION_ID="22.04"\n',
    "sshd_config": "HostKey /etc/host_key\nAuthorizedKeysFile /etc/authorized_keys\n"
    "StrictModes no\nPasswordAuthentication no\nSetEnv PATH=/etc/bin:/usr/bin:/bin\n",
}
HOST_COMMANDS = {
    "sudo": 'shift; exec "$@"',
    "useradd": "echo ubuntu:x:1001:1000::/home/ubuntu:/bin/sh >>/etc/passwd; mkdir /home/ubuntu",
    "runuser": 'shift 3; HOME=/home/ubuntu exec "$@"',
    "systemctl": "",
}


def require(present, lack):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(lack)


def require_programs(*programs):
    for program in programs:
        require(shutil.which(program), f"{program} is not on PATH")


@contextmanager
def in_thread(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def kubernetes(folder):
    """Gives the administrator's kubeconfig."""
    require_programs("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
    subprocess.run([KUBE_RIG, "up", folder], check=True)
    try:
        yield folder / "kubeconfig"
    finally:
        subprocess.run([KUBE_RIG, "down", folder], check=True)


class Kubectl:
    """Reads and writes objects behind the connectors' backs."""

    def __init__(self, config_file):
        self.config_file = config_file

    def __call__(self, *arguments, input=None):
        command = ["kubectl", "--kubeconfig", self.config_file, *arguments]
        return subprocess.run(
            command, input=input, text=True, check=True, stdout=subprocess.PIPE
        ).stdout

    def get(self, namespace, object):
        return yaml.safe_load(
            self("get", "-n", namespace, object, "--ignore-not-found", "-o", "yaml")
        )

    def put(self, api_version, kind, name, namespace="default", **rest):
        metadata = {"name": name, "namespace": namespace}
        object = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}
        self("apply", "--server-side", "-f", "-", input=yaml.safe_dump(object))

    def define(self, group, version, kind):
        """Adds a kind with no schema, whose status is written with the rest."""
        name = f"{kind.lower()}s.{group}"
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        versions = [
            {
                "name": version,
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": schema},
            }
        ]
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
        self.put("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)
        self("wait", "--for=jsonpath={.status.acceptedNames.kind}=" + kind, f"crd/{name}")
        self("wait", "--for=condition=Established", f"crd/{name}")


@contextmanager
def ssh_host(root, public_key, booting=0):
    """Gives LCM's credentials for a host that hangs up on its first `booting` callers."""
    require_programs("sshd", "ssh-keygen", "unshare")
    isolate = ["unshare", "--map-root-user", "--mount"]
    nested = subprocess.run([*isolate, "unshare", "--map-user=1000", "true"])
    require(nested.returncode == 0, "unshare cannot make a user namespace")
    etc = root / "etc"
    for folder in ("etc/bin", "etc/sudoers.d", "etc/systemd/system", "home/guest"):
        (root / folder).mkdir(parents=True)
    for name, text in {**HOST_FILES, "authorized_keys": public_key}.items():
        (etc / name).write_text(text)
    for name, script in HOST_COMMANDS.items():
        (etc / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (etc / "bin" / name).chmod(0o755)
    keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", etc / "host_key"]
    subprocess.run(keygen, check=True)
    refusals = iter(range(booting))

    def serve(socket, *_):
        if next(refusals, None) is None:
            command = [*isolate, "sh", "-ec", LAUNCH_SSHD, "sh", root]
            subprocess.run(command, stdin=socket, stdout=socket, timeout=60)

    with in_thread(socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve)) as port:
        yield {"hostname": "127.0.0.1", "port": port, "username": "guest"}


@contextmanager
def controller(store, name, series):
    """Gives the request that registers a new sandbox."""
    command = [os.environ["CHARMLINE_BIN"], "sandbox", "--juju-data", store, "--series", series]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            details, account = (
                yaml.safe_load((store / file).read_text())["controllers"]["sandbox"]
                for file in ("controllers.yaml", "accounts.yaml")
            )
            yield RegisterControllerRequest(
                name=name,
                endpoints=details["api-endpoints"],
                ca_certificate=details["ca-cert"],
                user_password=UserPassword(user=account["user"], password=account["password"]),
            )
        finally:
            process.terminate()
