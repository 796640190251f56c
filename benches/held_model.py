"""A model that is unready until it is told, at no cost in controller calls."""

from benches.run import PATIENCE
from benches.sandbox import Sandbox
from benches.server import Server
from benches.waiters import application_target
from benches.workloads import placeholder_bundle
from charmline.v1.status_pb2 import WaitOptions


class HeldModel:
    def __init__(self, sandbox: Sandbox, server: Server) -> None:
        self._sandbox = sandbox
        self.target = application_target("held", "app0")
        sandbox.control("limit-units", application="app0", count=0)
        wait = WaitOptions(skip=True)
        server.client.install("held", placeholder_bundle(1), wait=wait, timeout=PATIENCE).result()

    def release(self) -> None:
        self._sandbox.control("limit-units", application="app0", count=None)
