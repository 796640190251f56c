"""A mock of as much of LXD's API as Juju's provider calls."""

import json
import platform
import re
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import unquote, urlsplit

from .hosts import Host, Hosts
from .network import BRIDGE, SERVICES, mac_address
from .simplestreams import RELEASES
from .system import Json, RigError

# None means that there is no such thing.
Answer = Json | list[Any] | None


class Api:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._profiles = {"default"}

    def answer(self, method: str, url: str, body: Json) -> Answer:
        match method, unquote(urlsplit(url).path).strip("/").split("/")[1:]:
            case "GET", []:
                return _server()
            case _, ["profiles", *path]:
                return self._answer_profiles(method, path, body)
            case _, ["instances", *path]:
                return self._answer_instances(method, path, body)
            case "GET", ["storage-pools"]:
                return [{"name": "juju", "driver": "dir"}]
            case "GET", ["storage-pools", _, "volumes"]:
                return []
            case _, ["storage-pools", *_]:
                return {}
            case "GET", ["networks"] if "recursion" in url:
                return [{"name": BRIDGE, "type": "bridge"}]
            case "GET", ["networks"]:
                return [f"/1.0/networks/{BRIDGE}"]
            case "GET", ["networks", name, "state"] if name == BRIDGE:
                return _network_card(SERVICES) | {"bridge": {}}
            # An image's fingerprint is its alias, so that it still names the release.
            case "GET", ["images", "aliases", *alias]:
                return {"target": "-".join(RELEASES.get(word, word) for word in alias)}
            case "GET", ["images", fingerprint]:
                return {"fingerprint": fingerprint, "type": "container"}
            case "GET", ["operations", *_]:
                return _finished_operation()
        return None

    def _answer_profiles(self, method: str, path: list[str], body: Json) -> Answer:
        match method, path:
            case "GET", []:
                return [f"/1.0/profiles/{name}" for name in self._profiles.copy()]
            case "GET", [name]:
                card = {"type": "nic", "nictype": "bridged", "parent": BRIDGE}
                disk = {"type": "disk", "path": "/"}
                return {"name": name, "devices": {"eth0": card, "root": disk}}
            case "POST", []:
                self._profiles.add(body["name"])
            case "DELETE", [name]:
                self._profiles.discard(name)
            case _:
                return None
        return {}

    def _answer_instances(self, method: str, path: list[str], body: Json) -> Answer:
        hosts = self._hosts
        if path and path[0] not in hosts:
            return None
        match method, path:
            case "GET", []:
                return [_instance(host) for host in hosts.all()]
            case "GET", [name]:
                return _instance(hosts[name])
            case "GET", [name, "state"]:
                return _running() | {"network": {"eth0": _network_card(hosts[name].address)}}
            case "POST", [] if body["name"] not in hosts:
                release = re.search(r"\d\d\.\d\d", body.get("source", {}).get("fingerprint", ""))
                config, profiles = body.get("config") or {}, body.get("profiles") or []
                hosts.create(body["name"], release[0] if release else None, config, profiles)
            case "PUT", [name, "state"]:
                # Juju stops an instance only to delete it, which ends it here.
                hosts.start(name)
            case "PUT", [name]:
                hosts.attach(name, body["devices"] or {})
            case "DELETE", [name]:
                hosts.delete(name)
            case _:
                return None
        return _finished_operation()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, api: Api, *arguments: Any) -> None:
        self._api = api
        super().__init__(*arguments)

    def _serve(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            found = self._api.answer(self.command, self.path, json.loads(body or "{}"))
        except RigError as error:
            self._refuse(500, str(error))
            return
        if found is None:
            self._refuse(404, "not found")
        else:
            self._send(200, {"type": "sync", "status_code": 200, "metadata": found})

    def _refuse(self, status: int, message: str) -> None:
        self._send(status, {"type": "error", "error": message, "error_code": status})

    def _send(self, status: int, reply: Json) -> None:
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = _serve


def _server() -> Json:
    extensions = ["instances", "network", "network_state", "storage", "instance_force_delete"]
    return {
        "api_version": "1.0",
        "auth": "trusted",
        "api_extensions": extensions,
        "environment": {
            "server_name": "rig",
            "server_version": "5.21",
            "kernel_architecture": platform.machine(),
        },
    }


def _instance(host: Host) -> Json:
    kind = {"architecture": platform.machine(), "type": "container", "location": "none"}
    return asdict(host) | kind | _running()


def _running() -> Json:
    return {"status": "Running", "status_code": 103}


def _finished_operation() -> Json:
    return {"id": "done", "class": "task", "status": "Success", "status_code": 200}


def _network_card(address: str) -> Json:
    return {
        "addresses": [{"family": "inet", "address": address, "netmask": "24", "scope": "global"}],
        "hwaddr": mac_address(address),
        "mtu": 1500,
        "state": "up",
        "type": "broadcast",
    }
