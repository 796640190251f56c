"""A database with peers, storage, and a password that its clients get as a secret."""

import secrets
import sqlite3
from contextlib import closing

import ops

PASSWORD = "password"


class NotesDb(ops.CharmBase):
    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        for event in (
            self.on.start,
            self.on.leader_elected,
            self.on.update_status,
            self.on["cluster"].relation_created,
            self.on["cluster"].relation_changed,
            self.on["cluster"].relation_departed,
            self.on["database"].relation_created,
        ):
            framework.observe(event, self._reconcile)
        framework.observe(self.on["data"].storage_attached, self._create_tables)
        framework.observe(self.on["rotate-password"].action, self._rotate_password)

    def _create_tables(self, event: ops.StorageAttachedEvent) -> None:
        with closing(sqlite3.connect(event.storage.location / "notes.db")) as database:
            database.execute("CREATE TABLE IF NOT EXISTS notes (text)")

    def _reconcile(self, _: ops.EventBase) -> None:
        cluster = self.model.get_relation("cluster")
        binding = self.model.get_binding("cluster")
        if not (cluster and binding):
            self.unit.status = ops.WaitingStatus("waiting for the peer relation")
            return
        cluster.data[self.unit]["address"] = str(binding.network.bind_address)
        members = sorted(unit.name for unit in (self.unit, *cluster.units))
        if self.unit.is_leader():
            self._serve_clients(cluster, members)
        self.unit.status = ops.ActiveStatus(f"{len(members)} in the cluster")

    def _serve_clients(self, cluster: ops.Relation, members: list[str]) -> None:
        shared = cluster.data[self.app]
        if "secret" not in shared:
            shared["secret"] = str(
                self.app.add_secret(_new_password(), label=PASSWORD).id
            )
        for relation in self.model.relations["database"]:
            self.model.get_secret(label=PASSWORD).grant(relation)
            relation.data[self.app].update(
                secret=shared["secret"], members=",".join(members)
            )

    def _rotate_password(self, event: ops.ActionEvent) -> None:
        if self.unit.is_leader():
            self.model.get_secret(label=PASSWORD).set_content(_new_password())
        else:
            event.fail("run this on the leader")


def _new_password() -> dict[str, str]:
    return {"password": secrets.token_urlsafe()}


if __name__ == "__main__":
    ops.main(NotesDb)
