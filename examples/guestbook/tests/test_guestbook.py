import json
import sqlite3
from contextlib import closing

import pytest


@pytest.fixture(scope="module")
def client(charmline_client):
    return charmline_client


@pytest.fixture(scope="module")
def model(client, charmline_model, built):
    db = client.deploy_application(charmline_model, "db", built("notesdb"), units=2)
    app = client.deploy_application(
        charmline_model,
        "app",
        built("guestbook"),
        wait={"accept": ["WORKLOAD_STATE_BLOCKED"]},
    )
    db.result()
    app.result()
    client.add_relation(charmline_model, ["app", "db"]).result()
    return charmline_model


def output(client, model, unit, *command):
    [task] = client.exec(model, [unit], command).result().tasks
    return task.stdout.strip()


def settings(client, model):
    return json.loads(output(client, model, "app/0", "cat", "settings.json"))


def password(client, model):
    return client.reveal_secret(model, "password", owner="db").content.text["password"]


def test_the_peers_know_each_other(client, model):
    [cluster] = [
        it
        for it in client.get_unit(model, "db/0").relations
        if it.endpoint == "cluster"
    ]
    address = output(client, model, "db/1", "network-get", "cluster", "--bind-address")
    assert cluster.units["db/1"].data["address"] == address


def test_the_application_has_the_password_and_the_relation_does_not(client, model):
    [database] = client.get_unit(model, "app/0").relations
    assert database.application_data["members"] == "db/0,db/1"
    assert settings(client, model) == {
        "members": "db/0,db/1",
        "password": password(client, model),
    }
    assert password(client, model) not in str(database)


def test_a_new_password_reaches_the_application(client, model):
    before = password(client, model)
    client.run_action(model, "db", "rotate-password").result()
    rotated = {"name": "app", "message": "rotations: 1"}
    client.wait([{"juju": {"model": model, "applications": [rotated]}}]).result()
    assert settings(client, model)["password"] == password(client, model) != before


def test_the_database_is_copied_out_changed_and_put_back(client, model, tmp_path):
    [disk] = [it for it in client.list_storage(model).storage if it.unit == "db/0"]
    path, copy = f"{disk.location}/notes.db", tmp_path / "notes.db"
    copy.write_bytes(b"".join(client.download_file(model, "db/0", path)))
    with closing(sqlite3.connect(copy)) as database, database:
        database.execute("INSERT INTO notes VALUES ('hello')")
    with copy.open("rb") as file:
        client.upload_file(model, "db/0", path, file)

    read = "import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute('SELECT * FROM notes'))"
    assert output(client, model, "db/0", "python3", "-c", read, path) == "('hello',)"
