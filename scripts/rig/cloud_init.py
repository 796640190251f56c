"""The part of cloud-init that Juju relies on."""

import shlex

import yaml

from .system import Json


def script(user_data: str, *, address: str, release: str, rig_key: str) -> str:
    """What a host runs at its first boot: the rig's preparation, then Juju's own commands."""
    config: Json = yaml.safe_load(user_data) or {}
    keys = [key for user in config.get("users", []) for key in user.get("ssh_authorized_keys", [])]
    keys += [*config.get("ssh_authorized_keys", []), rig_key]
    preparation = ["prepare-host", address, release, "\n".join(keys)]
    for kind, key in config.get("ssh_keys", {}).items():
        if kind.endswith("_private"):
            preparation += [kind.removesuffix("_private"), key]
    commands = [preparation, *config.get("bootcmd", []), *config.get("runcmd", [])]
    return "".join(f"{it if isinstance(it, str) else shlex.join(it)}\n" for it in commands)
