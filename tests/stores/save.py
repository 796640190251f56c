"""Makes a store of each kind, and saves it with what a server must read from it."""

import json
import os
import secrets
import signal
import sqlite3
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import contents
import expected
import rig
from rig import ROOT, Json, run

CENTURY_MICROSECONDS = 100 * 365 * 24 * 60 * 60 * 10**6
# Timeouts and retention last a year at most, and a saved store must outlast both.
POSTPONE = f"""
    UPDATE operations SET ended_at = ended_at + {CENTURY_MICROSECONDS};
    UPDATE operations SET deadline = deadline + {CENTURY_MICROSECONDS} WHERE ended_at IS NULL;
    UPDATE artifacts SET used_at = used_at + {CENTURY_MICROSECONDS};
"""
COUNT_EVENTS = "SELECT id, last_sequence FROM operations ORDER BY id"


def save_sqlite(database: Path, out: Path) -> dict[str, int]:
    """Gives each operation's number of events."""
    (out / "charmline.db").unlink(missing_ok=True)
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(POSTPONE)
        connection.execute("VACUUM INTO ?", [str(out / "charmline.db")])
        return dict(connection.execute(COUNT_EVENTS))


def save_postgres(url: str, out: Path) -> dict[str, int]:
    """Gives each operation's number of events."""
    psql = ["psql", "--no-psqlrc", "--no-align", "--tuples-only", url, "--command"]
    run(*psql, POSTPONE)
    run("pg_dump", "--no-owner", "--file", out / "dump.sql", url)
    rows = (line.split("|") for line in run(*psql, COUNT_EVENTS).splitlines())
    return {id: int(count) for id, count in rows}


def stand_in_flags(scratch: Path, adaptors: Json) -> list[str | Path]:
    """The e2e tests' scripted `juju` and `tofu` each work in the folder that links to them."""
    juju, tofu = scratch / "juju/juju", scratch / "tofu/tofu"
    for link, script in [
        (juju, "bootstrap/scripted_juju.py"),
        (tofu, "topologies/terraform/scripted_tofu.py"),
    ]:
        link.parent.mkdir()
        link.symlink_to(ROOT / "tests/e2e" / script)
    (juju.parent / "script.json").write_text(json.dumps({"charmline": rig.BINARY}))
    keys = {"accesskey": "throwaway", "secretkey": "throwaway"}
    credentials = scratch / "auth_data.yaml"
    credentials.write_text(
        json.dumps({"resource": [{"type": "ec2", "auth_data": keys}]})
    )
    terraform = {
        "executable": str(tofu),
        "folder": str(scratch / "terraform"),
        "credentials": str(credentials),
        "clouds": {"ec2": {}},
    }
    config = scratch / "config.yaml"
    config.write_text(
        json.dumps({"topologies": {"adaptors": adaptors | {"terraform": terraform}}})
    )
    return ["--juju-cli", juju, "--config", config]


def stop_bootstrapped_controller(scratch: Path) -> None:
    if (pid := scratch / "juju/sandbox.pid").exists():
        os.kill(int(pid.read_text()), signal.SIGTERM)


def make(kind: str, release: Path) -> None:
    out = release / kind
    out.mkdir(exist_ok=True)
    with ExitStack() as stack:
        enter = stack.enter_context
        scratch = Path(enter(TemporaryDirectory()))
        flags: list[str | Path] = ["--state-dir", scratch / "state"]
        flags += ["--store-key-file", release / "key"]
        flags += stand_in_flags(scratch, {})
        url = enter(rig.postgres(scratch / "postgres")) if kind == "postgres" else None
        flags += ["--store", url] if url else []
        fill(scratch, flags)
        database = scratch / "state/charmline.db"
        stored_events = save_postgres(url, out) if url else save_sqlite(database, out)

        sandbox = enter(rig.sandbox(scratch / "later"))
        sandbox.control("stop")
        server = enter(rig.server("--juju-data", sandbox.juju_data, *flags))
        calls = expected.read_back(server, stored_events)
        calls["once_it_is_back"] = expected.carry_on(
            server, sandbox, calls["empty_models"]
        )
    (out / "expected.json").write_text(an_item_to_a_line(calls))
    print(f"Saved {len(stored_events)} operations in {out}")


def fill(scratch: Path, flags: list[str | Path]) -> None:
    with ExitStack() as stack:
        enter = stack.enter_context
        stack.callback(stop_bootstrapped_controller, scratch)
        kubeconfig = enter(rig.kubernetes(scratch / "kubernetes"))
        for repository in ["basic", "bearer", "open", "brief"]:
            (scratch / "web" / repository).mkdir(parents=True)
        web_url = enter(rig.web(scratch / "web"))
        sandbox, other = (enter(rig.sandbox(scratch / it)) for it in ["first", "other"])
        server = enter(rig.server("--juju-data", sandbox.juju_data, *flags))
        contents.fill(contents.Site(server, sandbox, other, kubeconfig, web_url))


def an_item_to_a_line(lists: dict[str, list[Json]]) -> str:
    def lines(items: list[Json]) -> str:
        return ",\n".join(json.dumps(item, separators=(",", ":")) for item in items)

    members = (f'"{name}": [\n{lines(items)}\n]' for name, items in lists.items())
    return "{" + ",\n".join(members) + "}\n"


if __name__ == "__main__":
    release = Path(sys.argv[1])
    release.mkdir(exist_ok=True)
    if not (release / "key").exists():
        (release / "key").write_text(secrets.token_hex(32) + "\n")
    for kind in ["sqlite", "postgres"]:
        if not (release / kind / "expected.json").exists():
            make(kind, release)
