"""The status of one model, read by many callers at once."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

import grpc
from google.protobuf.message import Message

from benches.peers.libjuju import Libjuju
from benches.processes import since
from benches.report import Line, at_least
from benches.run import PATIENCE, Run, check, take_turns
from benches.sandbox import Sandbox
from benches.server import Server, check_active
from benches.workloads import placeholder_bundle
from charmline.v1.connector_service_pb2 import GetInstanceStatusRequest, GetInstanceStatusResponse
from charmline.v1.model_service_pb2 import GetModelStatusRequest, GetModelStatusResponse
from charmline.v1.status_pb2 import ModelStatus

_MODEL = "wide"
_APPLICATIONS = 50
_CALLERS = 64


@dataclass(frozen=True)
class _Round:
    latencies: list[float]
    rate: float
    # The share of a core that each used.
    cores: dict[str, float]


def status(run: Run) -> Iterator[Line]:
    sandbox = Sandbox(run)
    server = Server(run, sandbox)
    server.install(_MODEL, placeholder_bundle(_APPLICATIONS))
    libjuju = Libjuju(run, sandbox)
    model = libjuju.open(run, server.model_uuid(_MODEL))
    seconds = run.pick(2.0, quick=1.0)
    clocks = {
        "the callers": time.process_time,
        "the server": server.process.cpu_seconds,
        "the sandbox": sandbox.process.cpu_seconds,
    }

    async def read_with_libjuju() -> None:
        found = (await model.get_status()).applications
        check(len(found) == _APPLICATIONS, f"python-libjuju read {len(found)} applications")

    async def load_server(
        method: str, request: Message, decode: Callable[[bytes], ModelStatus]
    ) -> _Round:
        sent, checked = request.SerializeToString(), b""
        async with grpc.aio.insecure_channel(server.address) as channel:
            call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes]
            call = channel.unary_unary(f"/charmline.v1.{method}")

            async def read() -> None:
                nonlocal checked
                # Decoding every reply would measure Python. One equal to a checked one is right.
                reply = await call(sent, timeout=PATIENCE)
                if not checked or reply != checked:
                    check_active(decode(reply), _APPLICATIONS)
                    checked = reply

            await read()
            return await _load(read, seconds, clocks)

    def model_status() -> _Round:
        method, request = "ModelService/GetModelStatus", GetModelStatusRequest(model=_MODEL)
        decode = GetModelStatusResponse.FromString
        return libjuju.wait(load_server(method, request, lambda it: decode(it).status))

    def instance_status() -> _Round:
        method = "ConnectorService/GetInstanceStatus"
        request = GetInstanceStatusRequest(name=_MODEL, skip_drift=True)
        decode = GetInstanceStatusResponse.FromString
        return libjuju.wait(load_server(method, request, lambda it: decode(it).model))

    models, instances, peer = take_turns(
        run.pick(4, quick=1),
        model_status,
        instance_status,
        lambda: libjuju.wait(_load(read_with_libjuju, seconds, clocks)),
        warm_up=0,
    )
    yield from _lines(f"Status of {_APPLICATIONS} applications", models, peer)
    yield from _lines("The same as an instance, without drift", instances, peer)


async def _load(
    read: Callable[[], Awaitable[None]], seconds: float, clocks: dict[str, Callable[[], float]]
) -> _Round:
    latencies: list[float] = []
    used = {name: clock() for name, clock in clocks.items()}
    start = time.perf_counter()

    async def keep_calling() -> None:
        while (asked := time.perf_counter()) < start + seconds:
            await read()
            latencies.append(since(asked))

    await asyncio.gather(*(keep_calling() for _ in range(_CALLERS)))
    elapsed = time.perf_counter() - start
    cores = {name: (clock() - used[name]) / elapsed for name, clock in clocks.items()}
    return _Round(latencies, len(latencies) / elapsed, cores)


def _lines(work: str, ours: list[_Round], peer: list[_Round]) -> Iterator[Line]:
    beside = "python-libjuju, connected"
    cores = ", ".join(
        f"{name} {statistics.mean(it.cores[name] for it in ours):.2f}" for name in ours[0].cores
    )
    yield Line(
        f"{work}, {_CALLERS} callers",
        "calls/s",
        [it.rate for it in ours],
        at_least(10),
        beside,
        [it.rate for it in peer],
        note=f"cores used were {cores}.",
    )
    latencies = [[each for it in rounds for each in it.latencies] for rounds in (ours, peer)]
    yield Line(f"{work}, one call", "ms", latencies[0], None, beside, latencies[1])
