"""Makes a store with an unfinished operation of every kind, and saves how each must end.

A trigger refuses each operation's final event. So each is saved with its plan and its whole
journal, as if the server had crashed at the last moment.
"""

import sqlite3
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import every_kind
import rig
import save
import stand_ins
from expected import ending_of
from rig import Json, Server

REFUSE_ENDINGS = """
    CREATE TRIGGER refuse_endings BEFORE UPDATE OF ended_at ON operations
    WHEN NEW.ended_at IS NOT NULL AND NEW.request_id LIKE 'unfinished %'
    BEGIN SELECT RAISE(ABORT, 'the ending is refused'); END
"""
# These wait for a cluster or a controller that no test has.
ENDED_BY_CANCEL = {"AddCluster", "BootstrapController"}


def execute(database: Path, statement: str) -> None:
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(statement)


def fill(scratch: Path, flags: list[str | Path], peers_url: str) -> Json:
    """Gives what another controller needs in order to look like this one."""
    database, log = scratch / "state/charmline.db", scratch / "server.log"
    with rig.server(*flags):
        pass
    execute(database, REFUSE_ENDINGS)

    def hold(rpc: str, request: Json) -> None:
        options = {"request_id": f"unfinished {time.monotonic_ns()}"}
        operation = server.start(rpc, options=options, **request)
        give_up = time.monotonic() + 120
        while not any(
            operation.id in line and "the ending is refused" in line
            for line in log.read_text().splitlines()
        ):
            if time.monotonic() > give_up:
                raise RuntimeError(f"{rpc} did not end:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)

    with ExitStack() as stack:
        enter = stack.enter_context
        stack.callback(save.stop_bootstrapped_controller, scratch)
        sandbox, other = (enter(rig.sandbox(scratch / it)) for it in ["first", "other"])
        kubeconfig = enter(rig.kubernetes(scratch / "kubernetes"))
        web_url = enter(rig.web(scratch / "first"))
        ssh_login = enter(stand_ins.ssh_host(scratch / "etc"))
        server = enter(rig.server("--juju-data", sandbox.juju_data, *flags, log=log))
        site = every_kind.Site(
            server, hold, other, kubeconfig, web_url, peers_url, ssh_login
        )
        every_kind.fill(site)
        models = [
            {"name": model["name"], "uuid": model["uuid"]}
            for model in server.call("ListModels")["models"]
            if model["name"] != "controller"
        ]
    execute(database, "DROP TRIGGER refuse_endings")
    return {"empty_models": models, "changes": site.changes}


def end_all(server: Server, ids: list[tuple[str, str]]) -> list[Json]:
    endings = []
    for id, kind in ids:
        if cancel := kind in ENDED_BY_CANCEL:
            server.call("CancelOperation", id=id)
        *_, last = server.stream("WatchOperation", id=id)
        print(kind, last["outcome"].get("error", {}).get("message", "succeeded"))
        ending = {"outcome": ending_of(last["outcome"])}
        endings.append({"kind": kind, "id": id, "cancel": cancel, "ends_with": ending})
    return endings


def make(release: Path) -> None:
    out = release / "unfinished"
    out.mkdir(exist_ok=True)
    with ExitStack() as stack:
        enter = stack.enter_context
        scratch = Path(enter(TemporaryDirectory()))
        peers_url = enter(stand_ins.peers())
        flags: list[str | Path] = ["--state-dir", scratch / "state"]
        flags += ["--store-key-file", release / "key"]
        flags += save.stand_in_flags(scratch, stand_ins.peer_adaptors(peers_url))
        expected = fill(scratch, flags, peers_url)
        save.save_sqlite(scratch / "state/charmline.db", out)
        with closing(sqlite3.connect(out / "charmline.db")) as connection:
            running = (
                "SELECT id, kind FROM operations WHERE ended_at IS NULL ORDER BY id"
            )
            ids = list(connection.execute(running))

        sandbox = enter(rig.sandbox(scratch / "later"))
        for model in expected["empty_models"]:
            sandbox.control("adopt-model", **model)
        juju = ["--juju-data", sandbox.juju_data]
        with rig.server(*juju, "--state-dir", scratch / "helper") as helper:
            for change in expected["changes"]:
                helper.succeed(change["rpc"], **change["request"])
        expected["operations"] = end_all(enter(rig.server(*juju, *flags)), ids)
    (out / "expected.json").write_text(save.an_item_to_a_line(expected))
    print(f"Saved {len(ids)} unfinished operations in {out}")


if __name__ == "__main__":
    if not Path(sys.argv[1], "unfinished/expected.json").exists():
        make(Path(sys.argv[1]))
