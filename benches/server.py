"""A charmline server with the default store, and a client of it."""

from pathlib import Path

import charmline
from benches.controller import Controller
from benches.processes import Process, since
from benches.run import PATIENCE, Run, check
from charmline.v1.model_service_pb2 import GetModelStatusRequest, ListModelsRequest
from charmline.v1.operation_service_pb2 import ListOperationsRequest
from charmline.v1.source_pb2 import Source
from charmline.v1.status_pb2 import WORKLOAD_STATE_ACTIVE, ModelStatus


class Server:
    def __init__(
        self,
        run: Run,
        controller: Controller | None = None,
        *,
        kubeconfig: Path | None = None,
        state: Path | None = None,
        config: Path | None = None,
        token: str | None = None,
    ) -> None:
        self.state = state or run.folder()
        flags = ["--listen", "127.0.0.1:0", "--state-dir", str(self.state)]
        if controller:
            flags += ["--juju-data", str(controller.juju_data)]
        if kubeconfig:
            flags += ["--kubeconfig", str(kubeconfig)]
        if config:
            flags += ["--config", str(config)]
        self.process = Process(run, run.binary, "serve", *flags)
        self.address = self.process.read_until("listening on").split()[-1]
        self.client = run.cleanup.enter_context(charmline.connect(self.address, token=token))
        self.client.call(self.client.operations.ListOperations, ListOperationsRequest(page_size=1))
        self.milliseconds_to_serve = since(self.process.start_time)

    def stop(self) -> None:
        self.client.close()
        self.process.stop()

    def install(self, name: str, source: Source | Path) -> None:
        self.client.install(name, source, settle=0, timeout=PATIENCE).result()

    def uninstall(self, name: str) -> None:
        self.client.uninstall(name, force=True, timeout=PATIENCE).result()

    def status(self, model: str) -> ModelStatus:
        request = GetModelStatusRequest(model=model)
        return self.client.call(self.client.models.GetModelStatus, request).status

    def model_uuid(self, name: str) -> str:
        models = self.client.call(self.client.models.ListModels, ListModelsRequest()).models
        return next(model.uuid for model in models if model.name == name)


def check_active(status: ModelStatus, count: int) -> None:
    """Checks for that many applications, each with one active unit."""
    states = [[unit.workload.state for unit in it.units] for it in status.applications]
    check(states == [[WORKLOAD_STATE_ACTIVE]] * count, f"not {count} active applications: {states}")
