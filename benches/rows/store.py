"""What the store adds to the disk's own time."""

import asyncio
import hashlib
import os
import statistics
import time
from collections.abc import Iterator
from functools import partial

import grpc
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from benches.processes import since
from benches.report import Line, Target, within
from benches.run import PATIENCE, Run, check, take_turns
from benches.sandbox import Sandbox
from benches.server import Server
from benches.workloads import placeholder_bundle
from charmline.v1.artifact_service_pb2 import UploadArtifactRequest
from charmline.v1.connector_service_pb2 import SetInstanceLabelsRequest
from charmline.v1.connector_service_pb2_grpc import ConnectorServiceStub

_CALLERS = 50
_RATE = Target("2,000", lambda line: statistics.median(line.ours) >= 2000)


def operations(run: Run) -> Iterator[Line]:
    server, seconds = Server(run, Sandbox(run)), run.pick(3.0, quick=1.0)
    for number in range(_CALLERS):
        server.install(f"caller-{number}", placeholder_bundle(1))
    cores: list[tuple[float, float]] = []

    async def label_for_a_while() -> float:
        async def keep_labelling(name: str) -> int:
            count = 0
            while time.perf_counter() < start + seconds:
                request = SetInstanceLabelsRequest(name=name, labels={"at": str(time.time_ns())})
                events = [it async for it in stub.SetInstanceLabels(request, timeout=PATIENCE)]
                check(events[-1].outcome.HasField("set_instance_labels"), f"it gave {events}")
                count += 1
            return count

        async with grpc.aio.insecure_channel(server.address) as channel:
            stub, start = ConnectorServiceStub(channel), time.perf_counter()
            own, served = time.process_time(), server.process.cpu_seconds()
            counts = await asyncio.gather(*(keep_labelling(f"caller-{n}") for n in range(_CALLERS)))
            elapsed = time.perf_counter() - start
        used = time.process_time() - own, server.process.cpu_seconds() - served
        cores.append((used[0] / elapsed, used[1] / elapsed))
        return sum(counts) / elapsed

    def sync_for_a_while() -> float:
        with (run.folder() / "log").open("wb", buffering=0) as log:
            count, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                log.write(bytes(4096))
                os.fdatasync(log.fileno())
                count += 1
        return count / elapsed

    ours, disk = take_turns(
        run.pick(5, quick=1), lambda: asyncio.run(label_for_a_while()), sync_for_a_while
    )
    callers, served = map(statistics.mean, zip(*cores, strict=True))
    note = f"the callers used {callers:.2f} cores, and the server {served:.2f}."
    work = f"Operations stored, {_CALLERS} callers"
    yield Line(work, "a second", ours, _RATE, "the disk's synced writes", disk, note)


def upload(run: Run) -> Iterator[Line]:
    server, mebibytes = Server(run), run.pick(128, quick=16)

    def by_hand() -> float:
        chunk, cipher = os.urandom(1 << 20), ChaCha20Poly1305(os.urandom(32))
        digest, start = hashlib.sha256(), time.perf_counter()
        with (run.folder() / "sealed").open("wb", buffering=0) as file:
            for _ in range(mebibytes):
                digest.update(chunk)
                file.write(cipher.encrypt(os.urandom(12), chunk, None))
            os.fsync(file.fileno())
        return since(start)

    ours, floor = take_turns(run.pick(5, quick=1), partial(time_upload, server, mebibytes), by_hand)
    beside = "hashing, sealing and writing"
    yield Line(f"An upload of {mebibytes} MiB", "ms", ours, within(2), beside, floor)


def time_upload(server: Server, mebibytes: int) -> float:
    chunk, digest = os.urandom(1 << 20), hashlib.sha256()
    for _ in range(mebibytes):
        digest.update(chunk)
    first = UploadArtifactRequest(chunk=chunk, sha256=digest.hexdigest())
    requests = [first, *[UploadArtifactRequest(chunk=chunk)] * (mebibytes - 1)]
    start = time.perf_counter()
    stored = server.client.artifacts.UploadArtifact(iter(requests), timeout=PATIENCE).artifact
    elapsed = since(start)
    check((stored.sha256, stored.size) == (first.sha256, mebibytes << 20), f"it stored {stored}")
    return elapsed
