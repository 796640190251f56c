"""The command line of juju-rig."""

import subprocess
import sys
from pathlib import Path

from . import controller, enter, images
from .layout import Rig
from .system import RigError

USAGE = """\
A real Juju 2.9, 3.6 or 4.0 controller and agents, cut off from every network. Linux, as root.

usage: juju-rig up DIR BINARIES        bootstrap, and print the client store's path
       juju-rig up DIR                 start a stopped rig again
       juju-rig exec DIR CMD...        run CMD on the rig's network, with its juju and JUJU_DATA
       juju-rig host DIR NAME          start a bare host to enrol, and print its address;
                                       the user is ubuntu, and the key DIR/ssh_key
       juju-rig shell DIR NAME CMD...  run CMD as root in a host, or in "controller"
       juju-rig images DIR BINARIES    make the images for node-rig, and print their paths
       juju-rig down DIR               stop all but what "exec" started; DIR and its logs are kept

BINARIES is a folder with juju, jujuc, and jujud or jujud-controller; "images" needs containeragent
and pebble too. "up" needs PyYAML, and before Juju 4 a mongod on PATH, of version 4.4 or 5.0.
real-rig installs both.

Juju sees an LXD cloud, so a plain deploy works. Give a model on any other cloud the config in
DIR/model-config.yaml.

environment:
  JUJU_RIG_ARGS  extra "juju bootstrap" flags, space-separated"""


def main() -> None:
    try:
        if len(sys.argv) < 3 or not perform(sys.argv[1], Rig.at(sys.argv[2]), sys.argv[3:]):
            print(USAGE, file=sys.stderr)
            sys.exit(2)
    except (RigError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"juju-rig: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def perform(action: str, rig: Rig, arguments: list[str]) -> bool:
    """Returns false if there is no such command."""
    match action, arguments:
        case "up", []:
            controller.up(rig, None)
            print(rig.client_store)
        case "up", [binaries]:
            controller.up(rig, Path(binaries).resolve())
            print(rig.client_store)
        case "exec", [_, *_]:
            enter.exec_on_network(rig, arguments)
        case "host", [name]:
            print(enter.start_bare_host(rig, name))
        case "shell", [name, *command] if command:
            enter.exec_in_host(rig, name, command)
        case "images", [binaries]:
            print(*images.make_all(rig, Path(binaries).resolve()), sep="\n")
        case "down", []:
            rig.services.kill()
        case _:
            return False
    return True
