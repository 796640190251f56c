"""The indexes in which Juju looks for agents and machine images."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Final

from .layout import Rig
from .system import ARCHITECTURE, Json, run, write_json

# Juju 2.9 names a release by its series.
RELEASES: Final[Mapping[str, str]] = MappingProxyType(
    {"bionic": "18.04", "focal": "20.04", "jammy": "22.04"}
)


def publish_agent(rig: Rig) -> None:
    """Lists the one agent, so that Juju looks for no other."""
    archive = rig / "www/tools/agent.tgz"
    archive.parent.mkdir(parents=True)
    run("tar", "-I", "gzip -1", "-cf", archive, "-C", rig / "bin", "jujuc", "jujud")
    with archive.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    agent = {
        "release": "ubuntu",
        "version": rig.version,
        "arch": ARCHITECTURE,
        "ftype": "tar.gz",
        "path": archive.name,
        "size": archive.stat().st_size,
        "sha256": digest,
    }
    product = {"arch": ARCHITECTURE, "versions": _one_version({"agent": agent})}
    _write_stream(
        rig / "www/tools/streams/v1/index2.json",
        content_id="com.ubuntu.juju:released:agents",
        datatype="content-download",
        products={f"com.ubuntu.juju:ubuntu:{ARCHITECTURE}": product},
    )


def list_images(rig: Rig) -> None:
    """Juju 2.9 asks Ubuntu's servers about any image that it was not told of at bootstrap."""
    products = {
        f"com.ubuntu.cloud:server:{release}:{ARCHITECTURE}": {
            "arch": ARCHITECTURE,
            "version": release,
            "region": "default",
            "versions": _one_version({series: {"id": series}}),
        }
        for series, release in RELEASES.items()
    }
    _write_stream(
        rig / "images/streams/v1/index.json",
        content_id="com.ubuntu.cloud",
        datatype="image-ids",
        products=products,
    )


def _one_version(items: Json) -> Json:
    return {"20260101": {"items": items}}


def _write_stream(index: Path, *, content_id: str, datatype: str, products: Json) -> None:
    listing = {"format": "products:1.0", "content_id": content_id, "products": products}
    write_json(index.with_name("products.json"), listing)
    entry = {
        "format": "products:1.0",
        "datatype": datatype,
        "path": "streams/v1/products.json",
        "products": list(products),
    }
    write_json(index, {"format": "index:1.0", "index": {content_id: entry}})
