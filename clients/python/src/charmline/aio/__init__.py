"""The client for asyncio. Errors and conversions are those of `charmline`."""

from charmline.aio._client import Client, connect
from charmline.aio._operation import Operation

__all__ = ["Client", "Operation", "connect"]
