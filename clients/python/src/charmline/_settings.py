"""Where and how to connect, from arguments and the environment."""

from __future__ import annotations

import ipaddress
import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from charmline._token import Token, find_token

# A PEM file's path, or its content.
Pem = str | os.PathLike[str] | bytes

_DEFAULT_ADDRESS = "127.0.0.1:50051"
_CHANNEL_OPTIONS: dict[str, int | str] = {
    "grpc.max_receive_message_length": -1,
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    # gRPC would otherwise wait up to two minutes before it notices that a server is back.
    "grpc.initial_reconnect_backoff_ms": 250,
    "grpc.max_reconnect_backoff_ms": 2_000,
}


@dataclass(frozen=True)
class Settings:
    address: str
    credentials: grpc.ChannelCredentials | None
    options: list[tuple[str, int | str]]
    token: Token | None = field(repr=False)

    @classmethod
    def resolve(
        cls,
        address: str | None,
        token: str | None,
        tls: bool,
        ca_certificate: Pem | None,
        certificate: Pem | None,
        key: Pem | None,
        server_name: str | None,
    ) -> Settings:
        address = address or os.environ.get("CHARMLINE_SERVER") or _DEFAULT_ADDRESS
        options = _CHANNEL_OPTIONS | _address_options(address)
        if server_name:
            options["grpc.ssl_target_name_override"] = server_name
            options["grpc.default_authority"] = server_name

        roots = _read_pem(ca_certificate, "ca_certificate")
        chain, private_key = _read_pem(certificate, "certificate"), _read_pem(key, "key")
        if bool(chain) != bool(private_key):
            raise ValueError("mutual TLS needs both a certificate and its key; give the other too")
        credentials = None
        if tls or roots or chain or server_name:
            credentials = grpc.ssl_channel_credentials(roots or _system_roots(), private_key, chain)
        return cls(address, credentials, list(options.items()), find_token(token))


def _address_options(address: str) -> dict[str, int | str]:
    if re.fullmatch(r"unix:.+", address):
        # Some releases of gRPC send the path as the authority, which the server refuses.
        return {"grpc.default_authority": "localhost", "grpc.enable_http_proxy": 0}
    parts = re.fullmatch(r"(?P<host>[^\s:/]+|\[[^\s/]+\]):(?P<port>[0-9]{1,5})", address)
    if not parts or not 0 < int(parts["port"]) < 2**16:
        raise ValueError(f"{address!r} is not a server's address; write HOST:PORT or unix:PATH")
    return {"grpc.enable_http_proxy": 0} if _is_loopback(parts["host"]) else {}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _read_pem(given: Pem | None, name: str) -> bytes | None:
    variable = f"CHARMLINE_{name.upper()}"
    if given is None:
        given, name = os.environ.get(variable) or None, variable
    if given is None:
        return None
    content = given if isinstance(given, bytes) else Path(given).read_bytes()
    if b"-----BEGIN " not in content:
        raise ValueError(f"{name} is not in PEM form; give a PEM file's path, or its bytes")
    return content


def _system_roots() -> bytes | None:
    """None leaves the choice to gRPC, which carries roots of its own."""
    bundle = ssl.get_default_verify_paths().cafile
    return Path(bundle).read_bytes() if bundle else None
