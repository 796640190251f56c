"""Fills a new rig's folder with all that bootstrap needs."""

import shlex
import shutil
from pathlib import Path

from . import charm, network, simplestreams
from .binaries import find, find_mongod, version_of
from .layout import Rig
from .system import ARCHITECTURE, RigError, libraries, run, write, write_json

_HOST_FILES = Path(__file__).resolve().with_name("host")


def furnish(rig: Rig, binaries: Path) -> None:
    programs = {name: find(binaries, name) for name in ("juju", "jujuc", "jujud")}
    version = version_of(binaries)
    mongod = find_mongod(version)
    if rig.folder.exists() and any(rig.folder.iterdir()):
        raise RigError(f"{rig.folder} is not empty; use a new directory")

    for folder in "bin", "home", "hosts", "old-logs":
        (rig / folder).mkdir(parents=True)
    rig.folder.chmod(0o700)
    write(rig / "version", version)
    for name, program in programs.items():
        shutil.copy(program, rig / "bin" / name)
    _make_host_image(rig, mongod)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", rig / "ssh_key")
    _make_client_store(rig)
    write_json(rig.model_config, dict(network.MODEL_CONFIG))
    (rig / "controller.charm").write_bytes(_controller_charm())
    simplestreams.publish_agent(rig)
    simplestreams.list_images(rig)


def _make_host_image(rig: Rig, mongod: Path | None) -> None:
    shutil.copy(_HOST_FILES / "init", rig / "init")
    shutil.copytree(_HOST_FILES / "overlay", rig / "image")
    # The checkout's modes depend on a umask, and sudo and sshd refuse loose ones.
    run("chmod", "-R", "u=rwX,go=rX", rig / "image")
    for name in "jujud", "jujuc":
        _share(rig, rig / "bin" / name, Path("/var/cache/agent", name))
    if mongod:
        # It stays at its own path, from which it finds its libraries.
        _share(rig, mongod, mongod)
        launcher = f'#!/bin/sh\nexec {shlex.quote(str(mongod))} "$@"\n'
        write(rig / "image/usr/local/bin/mongod", launcher, 0o755)


def _share(rig: Rig, program: Path, path: Path) -> None:
    """Gives every host a program at this path, and the libraries that /usr does not hold."""
    for source, target in [(program, path), *((it, it) for it in libraries(program))]:
        if not str(target).startswith(("/usr/", "/lib")):
            copy = rig / "shared" / target.relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)


def _make_client_store(rig: Rig) -> None:
    """One certificate serves the mock of LXD and its client."""
    run(
        *("openssl", "req", "-x509", "-days", "365", "-newkey", "rsa:2048", "-nodes"),
        *("-subj", "/CN=rig", "-keyout", rig / "lxd.key", "-out", rig / "lxd.crt"),
        *("-addext", "extendedKeyUsage=serverAuth,clientAuth"),
        *("-addext", f"subjectAltName=IP:{network.SERVICES}"),
    )
    cloud = {
        "type": "lxd",
        "auth-types": ["certificate"],
        "endpoint": network.LXD_URL,
        "regions": {"default": {}},
    }
    certificate = (rig / "lxd.crt").read_text()
    credential = {
        "auth-type": "certificate",
        "server-cert": certificate,
        "client-cert": certificate,
        "client-key": (rig / "lxd.key").read_text(),
    }
    write_json(rig.client_store / "clouds.yaml", {"clouds": {"rig": cloud}})
    credentials = {"credentials": {"rig": {"rig": credential}}}
    write_json(rig.client_store / "credentials.yaml", credentials, 0o600)


def _controller_charm() -> bytes:
    """A charm that does nothing, with the options that bootstrap sets."""
    metadata = {"name": "juju-controller", "summary": "Nothing.", "description": "Nothing."}
    base = {"name": "ubuntu", "channel": "24.04", "architectures": [ARCHITECTURE]}
    options = {
        "is-juju": {"type": "boolean"},
        "controller-url": {"type": "string"},
        "identity-provider-url": {"type": "string"},
    }
    return charm.pack(metadata, [base], options)
