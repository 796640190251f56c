"""Parses one template with micado-parser, and prints how many nodes it has.

It runs as a script, in micado-parser's own environment.
"""

import socket
import sys
from typing import NoReturn


def _refuse(*_: object, **__: object) -> NoReturn:
    raise SystemExit("micado-parser tried to use the network; its imports must all be local")


if __name__ == "__main__":
    # Templates name outside hosts, and every way to one starts here.
    socket.getaddrinfo = _refuse

    from micadoparser import set_template

    print(len(set_template(sys.argv[1]).nodetemplates))
