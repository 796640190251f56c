"""Writes a client's method for each RPC, given a JSON FileDescriptorSet on standard input.

Usage: python3 -m scripts.client_methods go | python | python-aio | rust | typescript
"""

import json
import sys
from functools import partial

from . import go, python, rust, typescript
from .api import read_services

WRITERS = {
    "go": go.write,
    "python": partial(python.write, is_async=False),
    "python-aio": partial(python.write, is_async=True),
    "rust": rust.write,
    "typescript": typescript.write,
}

print("\n".join(WRITERS[sys.argv[1]](read_services(json.load(sys.stdin)))))
