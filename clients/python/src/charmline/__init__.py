"""A client for charmline. `charmline.aio` has the same for asyncio."""

from charmline._client import Client, connect
from charmline._errors import CharmlineError
from charmline._operation import Operation
from charmline._values import from_struct, to_duration, to_struct

__all__ = [
    "CharmlineError",
    "Client",
    "Operation",
    "connect",
    "from_struct",
    "to_duration",
    "to_struct",
]
