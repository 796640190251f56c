"""Writes a client's method for each RPC, given a JSON FileDescriptorSet on standard input.

Usage: python3 -m scripts.client_methods WRITER
"""

import json
import sys
from collections.abc import Callable, Iterator
from functools import partial

from . import go, python, rust, typescript
from .api import Api, read_api

WRITERS: dict[str, Callable[[Api], Iterator[str]]] = {
    "go": go.write,
    "python": partial(python.write, is_async=False),
    "python-aio": partial(python.write, is_async=True),
    "python-features": python.write_features,
    "rust": rust.write,
    "typescript": typescript.write,
    "typescript-features": typescript.write_features,
}

print("\n".join(WRITERS[sys.argv[1]](read_api(json.load(sys.stdin)))))
