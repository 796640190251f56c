import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
import trustme

import charmline
from charmline.v1 import operation_service_pb2_grpc
from charmline.v1.operation_pb2 import Operation, OperationEvent
from charmline.v1.operation_service_pb2 import (
    GetOperationResponse,
    ListOperationsRequest,
    ListOperationsResponse,
)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


def terminator(authority, name="127.0.0.1", *, mutual=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["h2"])
    authority.issue_cert(name).configure_cert(context)
    if mutual:
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def reaches(client):
    try:
        client.call(client.operations.ListOperations, ListOperationsRequest())
    except charmline.CharmlineError as error:
        if error.code != grpc.StatusCode.UNAVAILABLE:
            raise
        return False
    return True


def test_unix_socket(connect, proxy, tmp_path_factory):
    assert reaches(connect(proxy(unix=tmp_path_factory.mktemp("unix") / "socket").address))


def test_tls(connect, proxy, authority, monkeypatch, tmp_path):
    address = proxy(tls=terminator(authority)).address
    assert reaches(connect(address, ca_certificate=authority.cert_pem.bytes()))
    assert not reaches(connect(address, tls=True))
    authority.cert_pem.write_to_path(tmp_path / "roots.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
    assert reaches(connect(address, tls=True))


def test_server_name(connect, proxy, authority):
    address = proxy(tls=terminator(authority, "charmline.test")).address
    roots = authority.cert_pem.bytes()
    assert not reaches(connect(address, ca_certificate=roots))
    assert reaches(connect(address, ca_certificate=roots, server_name="charmline.test"))


def test_mutual_tls_from_the_environment(connect, proxy, authority, monkeypatch, tmp_path):
    def provide(name, pem):
        pem.write_to_path(tmp_path / name)
        monkeypatch.setenv(f"CHARMLINE_{name}", str(tmp_path / name))

    monkeypatch.setenv("CHARMLINE_SERVER", proxy(tls=terminator(authority, mutual=True)).address)
    provide("CA_CERTIFICATE", authority.cert_pem)
    assert not reaches(connect())
    identity = authority.issue_cert("caller.test")
    provide("CERTIFICATE", identity.cert_chain_pems[0])
    provide("KEY", identity.private_key_pem)
    assert reaches(connect())


def test_loopback_skips_the_http_proxy(connect, server, proxy, monkeypatch):
    unwanted = proxy()
    monkeypatch.setenv("grpc_proxy", f"http://{unwanted.address}")
    monkeypatch.setenv("no_grpc_proxy", "")
    assert reaches(connect(server))
    assert unwanted.connections == 0


class Echo(operation_service_pb2_grpc.OperationServiceServicer):
    """Answers with what it was sent."""

    def ListOperations(self, request, context):
        seen = Operation(id=dict(context.invocation_metadata())["authorization"])
        seen.deadline.seconds = round(context.time_remaining())
        return ListOperationsResponse(operations=[seen], next_page_token="x" * (5 << 20))

    def GetOperation(self, request, context):
        return GetOperationResponse(operation=Operation(id=request.id))

    def WatchOperation(self, request, context):
        yield OperationEvent(log={"text": dict(context.invocation_metadata())["authorization"]})


@pytest.fixture
def echo():
    with ThreadPoolExecutor(1) as threads:
        server = grpc.server(threads)
        operation_service_pb2_grpc.add_OperationServiceServicer_to_server(Echo(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"127.0.0.1:{port}"
        server.stop(0).wait()


def test_token_deadline_and_large_reply(connect, echo, monkeypatch):
    monkeypatch.setenv("CHARMLINE_TOKEN", "inherited")
    client = connect(echo)
    reply = client.call(client.operations.ListOperations, ListOperationsRequest(), timeout=None)
    assert reply.operations[0].id == "Bearer inherited"
    assert 110 < reply.operations[0].deadline.seconds < 122
    assert len(reply.next_page_token) == 5 << 20
    assert next(connect(echo, token="given").watch("any")).log.text == "Bearer given"


def test_what_an_old_server_would_ignore_is_refused(connect, echo):
    client = connect(echo)
    with pytest.raises(
        charmline.CharmlineError, match=r"ListOperationsRequest\.kind.*SERVER_TOO_OLD"
    ):
        client.list_operations(kind="Install")
    with pytest.raises(
        charmline.CharmlineError, match=r"ApplicationTarget\.message.*SERVER_TOO_OLD"
    ):
        client.wait(
            [{"juju": {"model": "shop", "applications": [{"name": "db", "message": "up"}]}}]
        )


def test_a_token_file_is_read_again(connect, echo, monkeypatch, tmp_path):
    file = tmp_path / "token"
    monkeypatch.setenv("CHARMLINE_TOKEN_FILE", str(file))
    file.write_text("\n")
    with pytest.raises(ValueError, match="is empty"):
        connect(echo)
    file.write_text("first\n")
    client = connect(echo)
    assert client.list_operations(page_size=1).operations[0].id == "Bearer first"
    file.write_bytes(b"\xef\xbb\xbfsecond\r\n")
    assert next(client.watch("any")).log.text == "Bearer second"
    assert next(connect(echo, token="given").watch("any")).log.text == "Bearer given"


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"address": "http://127.0.0.1:1"}, "HOST:PORT"),
        ({"address": "127.0.0.1"}, "HOST:PORT"),
        ({"address": "unix:"}, "unix:PATH"),
        ({"token": "secret\n"}, "line ending"),
        ({"ca_certificate": b""}, "PEM"),
        ({"key": b"-----BEGIN PRIVATE KEY-----"}, "both a certificate and its key"),
    ],
)
def test_bad_settings(options, remedy):
    with pytest.raises(ValueError, match=remedy):
        charmline.connect(**options)


def test_every_service_has_a_stub(echo):
    protos = (Path(__file__).parents[3] / "proto/charmline/v1").glob("*.proto")
    lines = [line for proto in protos for line in proto.read_text().splitlines()]
    services = {line.split()[1] + "Stub" for line in lines if line.startswith("service ")}
    with charmline.connect(echo) as client:
        attributes = {type(getattr(client, name)).__name__ for name in dir(client)}
    assert services == {name for name in attributes if name.endswith("ServiceStub")}
