"""A mock of the part of Charmhub's API that a Juju controller calls."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler

from . import catalogue
from .network import CHARMHUB_URL
from .system import Json


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        installed = {it["instance-key"]: it for it in request.get("context") or []}
        results = [_refresh(it, installed.get(it["instance-key"], {})) for it in request["actions"]]
        self._send(json.dumps({"results": results}).encode())

    def do_GET(self) -> None:
        if found := re.fullmatch(r"/download/(charm|resource)/(.+)/(\d+)", self.path):
            self._send(catalogue.content(found[1], found[2], int(found[3])))
        elif found := re.fullmatch(r"/v2/charms/resources/.+/(.+)/revisions", self.path):
            revisions = [_resource(found[1], it) for it in reversed(catalogue.REVISIONS)]
            self._send(json.dumps({"revisions": revisions}).encode())
        else:
            self.send_error(404)

    def _send(self, data: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def _refresh(action: Json, installed: Json) -> Json:
    """One answer of the refresh call. A charm's id is its name."""
    name = action.get("name") or action["id"]
    answer: Json = {"instance-key": action["instance-key"], "id": name, "name": name}
    if not catalogue.has(name):
        return answer | _refusal("name-not-found", {})
    if action.get("revision") is not None:
        revision: int = action["revision"]
    else:
        if (action.get("base") or installed["base"])["name"] == "NA":
            return answer | _refusal("invalid-charm-base", {"default-bases": _bases()})
        channel = action.get("channel") or installed["tracking-channel"]
        answer["effective-channel"], revision = catalogue.head_of(channel)
    pinned = {it["name"]: it["revision"] for it in action.get("resource-revisions", [])}
    metadata = catalogue.metadata(name)
    resources = [_resource(it, pinned.get(it, revision)) for it in metadata.get("resources", {})]
    answer["charm"] = {
        "type": "charm",
        "id": name,
        "name": name,
        "revision": revision,
        "bases": _bases(),
        "download": _download("charm", name, revision),
        "resources": resources,
        "metadata-yaml": json.dumps(metadata),
        "config-yaml": json.dumps({"options": catalogue.options()}),
    }
    return answer


def _refusal(code: str, extra: Json) -> Json:
    return {"error": {"code": code, "message": code.replace("-", " "), "extra": extra}}


def _bases() -> list[Json]:
    return [
        {"name": "ubuntu", "channel": release, "architecture": architecture}
        for release in catalogue.RELEASES
        for architecture in ("amd64", "arm64")
    ]


def _resource(name: str, revision: int) -> Json:
    return {
        "name": name,
        "revision": revision,
        "type": "oci-image" if name == "image" else "file",
        "filename": name,
        "download": _download("resource", name, revision),
    }


def _download(kind: str, name: str, revision: int) -> Json:
    data = catalogue.content(kind, name, revision)
    return {
        "url": f"{CHARMHUB_URL}/download/{kind}/{name}/{revision}",
        "size": len(data),
        "hash-sha-256": hashlib.sha256(data).hexdigest(),
        "hash-sha-384": hashlib.sha384(data).hexdigest(),
    }
