"""The first process of a rig's namespaces. It makes the network, and serves the mocks on it."""

import os
import socketserver
import ssl
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import charmhub, lxd
from .hosts import Hosts
from .layout import Rig
from .network import BRIDGE, CHARMHUB_PORT, FILES_PORT, LXD_PORT, SERVICES, mac_address
from .system import run, write


class _Server(ThreadingHTTPServer):
    # Many models connect at once, and the default of 5 makes them wait for a retransmission.
    request_queue_size = 128


def serve(rig: Rig) -> None:
    os.chdir(rig.folder)
    _make_network(rig)
    hosts = Hosts(rig)
    files = partial(SimpleHTTPRequestHandler, directory=str(rig / "www"))
    for server in (
        _lxd_server(rig, hosts),
        _Server((SERVICES, FILES_PORT), files),
        _Server((SERVICES, CHARMHUB_PORT), charmhub.Handler),
        _syslog_server(),
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    hosts.start_saved()
    # /proc is still the outer one, so this is the pid that callers see.
    write(rig.services.pid_file, os.readlink("/proc/self"))
    threading.Event().wait()


def _make_network(rig: Rig) -> None:
    run("mount", "--bind", rig / "image/etc/resolv.conf", "/etc/resolv.conf")
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", BRIDGE, "address", mac_address(SERVICES), "up", "type", "bridge")
    run("ip", "address", "add", f"{SERVICES}/24", "dev", BRIDGE)


def _lxd_server(rig: Rig, hosts: Hosts) -> socketserver.BaseServer:
    server = _Server((SERVICES, LXD_PORT), partial(lxd.Handler, lxd.Api(hosts)))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(rig / "lxd.crt", rig / "lxd.key")
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    return server


def _syslog_server() -> socketserver.BaseServer:
    """A Juju 3 controller does not start without a syslog to write to."""
    # The path is relative because a socket's may have only 107 bytes.
    Path("syslog").unlink(missing_ok=True)
    return socketserver.UnixDatagramServer("syslog", socketserver.BaseRequestHandler)


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("only juju-rig may start this, in namespaces of its own")
    serve(Rig.at(sys.argv[1]))
