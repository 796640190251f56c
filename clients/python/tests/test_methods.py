"""The generated methods, of each kind."""

import re
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import charmline
from charmline.v1.model_service_pb2 import CreateModelRequest

PROJECT = Path(__file__).parents[3]


def test_every_rpc_has_a_method():
    protos = "".join(it.read_text() for it in (PROJECT / "proto/charmline/v1").glob("*.proto"))
    rpcs = set(re.findall(r"^  rpc (\w+)", protos, re.MULTILINE))
    names = {re.sub(r"(?<=.)([A-Z])", r"_\1", rpc).lower() for rpc in rpcs}
    for client in (charmline.Client, charmline.aio.Client):
        assert names - set(dir(client)) == {"upload_artifact", "watch_operation"}


def test_native_values_reach_each_kind_of_rpc(connect, server, tmp_path):
    client = connect(server)
    client.create_model("spare", config={"automatically-retry-hooks": False}).result()
    config = charmline.from_struct(client.get_model_config("spare").config)
    assert config["automatically-retry-hooks"] is False

    wait = {"accept": ["WORKLOAD_STATE_ACTIVE"], "error_grace": timedelta(minutes=1)}
    probe = PROJECT / "tests/charms/probe"
    client.deploy_application("spare", "probe", probe, wait=wait, settle=0, timeout=100).result()
    assert "probe" in str(client.inspect(probe))

    content, path = bytes(range(256)) * 20_000, str(tmp_path / "copy")
    assert client.upload_file("spare", "probe/0", path, content).size == len(content)
    assert b"".join(client.download_file("spare", "probe/0", path)) == content
    with pytest.raises(TypeError, match="not binary"):
        client.upload_file("spare", "probe/0", path, "text")
    with pytest.raises(charmline.CharmlineError, match="COPY_FAILED"):
        list(client.download_file("spare", "probe/0", f"{path}-absent"))

    client.exec("spare", ["probe/0"], ["juju-log", "a  b"]).result()
    since = datetime.now() - timedelta(hours=1)
    assert "a  b" in [it.record.text for it in client.stream_model_log("spare", since=since)]

    client.create_secret("spare", "keys", {"word": "sesame", "blob": b"\xff"}).result()
    revealed = client.reveal_secret("spare", "keys").content
    assert (revealed.text["word"], revealed.binary["blob"]) == ("sesame", b"\xff")


def test_a_list_has_every_page_unless_their_size_is_set(connect, server):
    client = connect(server)
    client.create_model("spare").result()
    for number in range(120):
        client.set_model_constraints("spare", f"cores={number + 1}").result()
    whole = client.list_operations()
    assert (len(whole.operations), whole.next_page_token) == (121, "")
    assert len(client.list_operations(page_size=2, kind="SetModelConstraints").operations) == 2


def test_a_mistake_raises_before_anything_is_sent(connect, server):
    client = connect(server)
    with pytest.raises(TypeError, match="answers with a stream"):
        client.call(client.models.CreateModel, CreateModelRequest(model="spare"))
    with pytest.raises(TypeError, match="give a list"):
        client.exec("spare", "db/0", ["true"])
    with pytest.raises(TypeError, match="WaitOptions has no setle; it has skip"):
        client.destroy_model("spare", wait={"setle": 1})
    assert not client.list_operations().operations
