"""The rig's machines. Each is a set of namespaces over this machine's /usr and /etc."""

import json
import os
import shutil
import subprocess
import threading
from dataclasses import asdict, dataclass, field

from . import cloud_init
from .layout import Rig
from .network import BRIDGE, HOST_ADDRESSES, mac_address
from .system import SYSTEM_PATH, Json, RigError, run, write, write_json

_FOLDERS = "usr etc proc sys dev run mnt home root opt srv tmp var/tmp var/log var/lib"


@dataclass
class Host:
    name: str
    address: str
    config: dict[str, str]
    profiles: list[str]
    devices: Json = field(default_factory=dict)


class Hosts:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._lock = threading.Lock()
        self._hosts: dict[str, Host] = {}
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._hosts

    def __getitem__(self, name: str) -> Host:
        return self._hosts[name]

    def all(self) -> list[Host]:
        with self._lock:
            return list(self._hosts.values())

    def start_saved(self) -> None:
        for path in self._rig.folder.glob("hosts/*/host.json"):
            host = Host(**json.loads(path.read_text()))
            self._hosts[host.name] = host
            self.start(host.name)

    def create(
        self, name: str, release: str | None, config: dict[str, str], profiles: list[str]
    ) -> None:
        with self._lock:
            used = {host.address for host in self._hosts.values()}
            address = next((it for it in HOST_ADDRESSES if it not in used), None)
            if not address:
                raise RigError("the rig has no address left for another host")
            self._hosts[name] = host = Host(name, address, config, profiles)
        self._make_root(name)
        script = cloud_init.script(
            config.get("user.user-data", ""),
            address=address,
            release=release or self._rig.default_release,
            rig_key=(self._rig / "ssh_key.pub").read_text(),
        )
        write(self._rig.host_folder(name) / "root/first-boot", script, 0o600)
        self._save(host)

    def start(self, name: str) -> None:
        if name in self._running:
            return
        address = self[name].address
        namespaces = "unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork"
        self._running[name] = init = subprocess.Popen(
            [*namespaces, "bash", *self._rig.host_init(name).arguments],
            cwd=self._rig.host_folder(name),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": SYSTEM_PATH, "ADDRESS": address},
        )
        assert init.stdin and init.stdout
        # The host says when its namespaces exist, and then waits to be told of its network card.
        init.stdout.readline()
        run(
            *("ip", "link", "add", f"veth{init.pid}", "up", "master", BRIDGE, "type", "veth"),
            *("peer", "name", "eth0", "address", mac_address(address), "netns", str(init.pid)),
        )
        with init.stdin:
            init.stdin.write(b"\n")

    def attach(self, name: str, devices: Json) -> None:
        """A volume is only an empty folder, so its files do not follow it to another host."""
        self[name].devices = devices
        for device in devices.values():
            if device.get("type") == "disk":
                path = os.path.normpath(f"/{device['path']}").lstrip("/")
                (self._rig.host_folder(name) / "root" / path).mkdir(parents=True, exist_ok=True)
        self._save(self[name])

    def delete(self, name: str) -> None:
        if init := self._running.pop(name, None):
            self._rig.host_init(name).kill()
            init.wait()
        # Only now is its address free.
        with self._lock:
            del self._hosts[name]
        folder, kept_logs = self._rig.host_folder(name), self._rig / "old-logs" / name
        shutil.rmtree(kept_logs, ignore_errors=True)
        shutil.move(folder / "root/var/log", kept_logs)
        shutil.rmtree(folder)

    def _save(self, host: Host) -> None:
        write_json(self._rig.host_folder(host.name) / "host.json", asdict(host), 0o600)

    def _make_root(self, name: str) -> None:
        folder = self._rig.host_folder(name)
        root = folder / "root"
        for path in _FOLDERS.split():
            (root / path).mkdir(parents=True)
        for path in "usr", "etc", "usr.work", "etc.work":
            (folder / path).mkdir()
        for link in "bin", "sbin", "lib", "lib64":
            (root / link).symlink_to(f"usr/{link}")
        (root / "var/run").symlink_to("/run")
        shutil.copytree(self._rig / "shared", root, copy_function=os.link, dirs_exist_ok=True)
        (root / "tmp").chmod(0o1777)
