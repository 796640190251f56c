"""A host to enrol and MiCADO's peer services, which accept all that they are sent."""

import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from rig import Json, run

# sshd runs as an ordinary user, whose /etc is a temporary folder.
LAUNCH = """
mount --bind "$1" /etc
exec unshare --map-user=1000 --map-group=1000 "$(command -v sshd)" -i -f /etc/sshd_config
"""
FILES = {
    "passwd": "guest:*:1000:1000::/:/bin/sh\n",
    "group": "guest:x:1000:\n",
    "os-release": 'ID=ubuntu\nVERSION_ID="22.04"\n',
    "sshd_config": "HostKey /etc/host_key\nAuthorizedKeysFile /etc/guest_key.pub\n"
    "StrictModes no\nForceCommand /bin/sh /etc/survey-only\n",
    # Only the script that reads the host's facts is run.
    "survey-only": "script=$(cat)\n"
    'case $script in *useradd* | *agent.conf*) ;; *) echo "$script" | bash ;; esac\n',
}


@contextmanager
def ssh_host(etc: Path) -> Iterator[Json]:
    """Gives the fields of an EnrolMachine request that log in to it."""
    etc.mkdir()
    for name, text in FILES.items():
        (etc / name).write_text(text)
    for key in ["host_key", "guest_key"]:
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", etc / key)

    def serve(listener: socket.socket) -> None:
        sshd = ["unshare", "--mount", "sh", "-ec", LAUNCH, "sh", str(etc)]
        with suppress(OSError):
            while True:
                with listener.accept()[0] as caller:
                    subprocess.Popen(sshd, stdin=caller, stdout=caller)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        yield {
            "host": "127.0.0.1",
            "port": listener.getsockname()[1],
            "user": "guest",
            "private_key": (etc / "guest_key").read_text(),
            "host_key": (etc / "host_key.pub").read_text(),
        }


class Peers(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # Occopus spells it so.
        self.answer(404 if "appsecrets" in self.path else 200, '{"infrastuctures": []}')

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        done = '{"response": "OK", "infraid": "charmline-peers"}'
        self.answer(201 if "appsecrets" in self.path else 200, done)

    def answer(self, status: int, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *_: object) -> None:
        pass


@contextmanager
def peers() -> Iterator[str]:
    """Occopus, Policy Keeper and the security service. Gives their one URL."""
    with HTTPServer(("127.0.0.1", 0), Peers) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def peer_adaptors(url: str) -> Json:
    occopus = {
        "url": url,
        "import_command": ["/bin/true"],
        "build_command": ["/bin/true"],
        "allowed_endpoints": [f"{url}/cloud"],
    }
    return {"security": {"url": url}, "policy_keeper": {"url": url}, "occopus": occopus}
