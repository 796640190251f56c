"""An application that keeps its database's members and password in a settings file."""

import json

import ops


class Guestbook(ops.CharmBase):
    _stored = ops.StoredState()

    def __init__(self, framework: ops.Framework) -> None:
        super().__init__(framework)
        self._stored.set_default(rotations=0)
        framework.observe(self.on.start, self._configure)
        framework.observe(self.on["database"].relation_changed, self._configure)
        framework.observe(self.on["database"].relation_broken, self._configure)
        framework.observe(self.on.secret_changed, self._on_rotation)

    def _on_rotation(self, event: ops.SecretChangedEvent) -> None:
        self._stored.rotations += 1
        self._configure(event)

    def _configure(self, _: ops.EventBase) -> None:
        database = self.model.get_relation("database")
        offered = database.data[database.app] if database and database.active else {}
        if "secret" not in offered:
            self.unit.status = ops.BlockedStatus("integrate it with notesdb")
            return
        password = self.model.get_secret(id=offered["secret"]).get_content(
            refresh=True
        )["password"]
        settings = self.charm_dir / "settings.json"
        settings.touch(0o600)
        settings.write_text(
            json.dumps({"members": offered["members"], "password": password})
        )
        self.unit.status = ops.ActiveStatus(
            f"password rotations: {self._stored.rotations}"
        )


if __name__ == "__main__":
    ops.main(Guestbook)
