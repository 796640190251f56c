"""The asyncio client."""

from __future__ import annotations

import grpc

from charmline._settings import Pem, Settings
from charmline.aio._methods import Methods


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    tls: bool = False,
    ca_certificate: Pem | None = None,
    certificate: Pem | None = None,
    key: Pem | None = None,
    server_name: str | None = None,
) -> Client:
    """Makes a client for `HOST:PORT` or `unix:PATH`. The first call opens the connection.

    Call it in the event loop that will use it. The options are those of `charmline.connect`.
    """
    settings = Settings.resolve(address, token, tls, ca_certificate, certificate, key, server_name)
    if settings.credentials is None:
        channel = grpc.aio.insecure_channel(settings.address, settings.options)
    else:
        channel = grpc.aio.secure_channel(settings.address, settings.credentials, settings.options)
    return Client(channel, settings.token)


class Client(Methods):
    """A connection to a server, with a method for each RPC, and each service's stub."""

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Hangs up. Operations go on."""
        await self._channel.close()
