"""The blocking client."""

from __future__ import annotations

import grpc

from charmline._methods import Methods
from charmline._settings import Pem, Settings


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

    Any TLS option implies TLS. Certificates and the key are PEM, by path or as bytes. What is not
    given comes from CHARMLINE_SERVER, CHARMLINE_TOKEN or CHARMLINE_TOKEN_FILE,
    CHARMLINE_CA_CERTIFICATE, CHARMLINE_CERTIFICATE and CHARMLINE_KEY.
    """
    settings = Settings.resolve(address, token, tls, ca_certificate, certificate, key, server_name)
    if settings.credentials is None:
        channel = grpc.insecure_channel(settings.address, settings.options)
    else:
        channel = grpc.secure_channel(settings.address, settings.credentials, settings.options)
    return Client(channel, settings.token)


class Client(Methods):
    """A connection to a server, with a method for each RPC, and each service's stub."""

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Hangs up. Operations go on."""
        self._channel.close()
