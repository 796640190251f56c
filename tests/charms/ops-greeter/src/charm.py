"""A charm that touches the parts of ops that most charms do."""

import logging

import ops

logger = logging.getLogger(__name__)


class Greeter(ops.CharmBase):
    stored = ops.StoredState()

    def __init__(self, framework: ops.Framework):
        super().__init__(framework)
        self.stored.set_default(greeted=0)
        framework.observe(self.on.start, self.on_start)
        framework.observe(self.on.greet_action, self.on_greet)
        framework.observe(self.on.collect_unit_status, self.on_collect_status)
        framework.observe(self.on.collect_app_status, self.on_collect_status)

    def on_start(self, _: ops.StartEvent):
        logger.info("starting from the status %s", self.unit.status.name)
        self.unit.set_workload_version("1.0")
        self.unit.set_ports(8080)

    def on_greet(self, event: ops.ActionEvent):
        name = event.params["name"]
        if not name:
            event.fail("there is nobody to greet")
            return
        event.log(f"greeting {name}")
        self.stored.greeted += 1
        friends = self.model.get_relation("friends")
        event.set_results(
            {
                "greeting": f"{self.config['greeting']}, {name}!",
                "counts": {
                    "greeted": self.stored.greeted,
                    "friends": len(friends.units),
                },
            }
        )

    def on_collect_status(self, event: ops.CollectStatusEvent):
        if self.config["greeting"]:
            event.add_status(ops.ActiveStatus("ready to greet"))
        else:
            event.add_status(ops.BlockedStatus("set a greeting"))


if __name__ == "__main__":
    ops.main(Greeter)
