"""One connector call's use of the server: one connection, one controller and one deadline."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from charmline import CharmlineError, to_duration
from charmline.aio import Client, Operation
from charmline.v1.operation_pb2 import OperationEvent

Connect = Callable[[], Client]
Observer = Callable[[OperationEvent], Awaitable[None]]

_DEFAULT_TIMEOUT = 3600.0
_READ_TIMEOUT = 120.0
_CANCEL_TIMEOUT = 10.0
_RETRY_PAUSE = 1.0
_PAGE_SIZE = 500


@dataclass(frozen=True)
class Call:
    """Sends requests, filling in the controller and what is left of the time."""

    client: Client
    log: logging.Logger
    controller: str
    deadline: float
    progress_timeout: float | None = None
    observer: Observer | None = None

    @property
    def remaining(self) -> float:
        # Zero would mean the server's default, so a spent limit becomes the shortest one.
        return max(self.deadline - time.monotonic(), 0.001)

    def on(self, vca_id: str | None) -> "Call":
        return replace(self, controller=vca_id or "")

    async def read(self, method: Any, request: Any) -> Any:
        timeout = min(self.remaining, _READ_TIMEOUT)
        return await self.client.call(method, self._addressed(request), timeout=timeout)

    async def read_all(self, method: Any, request: Any, field: str) -> list[Any]:
        """Gathers `field` from every page."""
        items: list[Any] = []
        request.page_size = _PAGE_SIZE
        while True:
            page = await self.read(method, request)
            items.extend(getattr(page, field))
            if not page.next_page_token:
                return items
            request.page_token = page.next_page_token

    async def run(self, method: Any, request: Any) -> Any:
        """Follows an operation to its result. LCM's tasks overlap, so it waits for its turn."""
        return await self.run_despite(
            {"OPERATION_CONFLICT"}, method, request, patience=self.remaining
        )

    async def run_despite(
        self, reasons: Collection[str], method: Any, request: Any, *, patience: float
    ) -> Any:
        """Sends the request again while it fails for these reasons, for `patience` seconds."""
        last_try = time.monotonic() + min(patience, self.remaining) - 2 * _RETRY_PAUSE
        while True:
            request.options.timeout.CopyFrom(to_duration(self.remaining))
            if self.progress_timeout:
                request.options.progress_timeout.CopyFrom(to_duration(self.progress_timeout))
            try:
                return await self._follow(self.client.follow(method, self._addressed(request)))
            except CharmlineError as error:
                if error.reason not in reasons or time.monotonic() > last_try:
                    raise
                self.log.debug("Trying again: %s", error.message)
            await asyncio.sleep(_RETRY_PAUSE)

    def _addressed(self, request: Any) -> Any:
        if "controller" in request.DESCRIPTOR.fields_by_name:
            request.controller = self.controller
        return request

    async def _follow(self, operation: Operation[Any]) -> Any:
        answered = asyncio.Event()
        following = asyncio.create_task(self._drain(operation, answered))
        following.add_done_callback(lambda _: answered.set())
        try:
            # Shielded, since an operation can be cancelled only once its id has arrived.
            return await asyncio.shield(following)
        except asyncio.CancelledError:
            try:
                await asyncio.wait_for(_cancel(operation, answered, following), _CANCEL_TIMEOUT)
            except (CharmlineError, asyncio.TimeoutError) as error:
                self.log.warning("Operation %s was not seen to stop: %r", operation.id, error)
            raise
        finally:
            following.cancel()
            await asyncio.gather(following, return_exceptions=True)

    async def _drain(self, operation: Operation[Any], answered: asyncio.Event) -> Any:
        async for event in operation:
            answered.set()
            if event.HasField("log"):
                level = logging.DEBUG if event.log.source else logging.WARNING
                self.log.log(level, "%s: %s", event.log.source or "charmline", event.log.text)
            if self.observer:
                await self.observer(event)
        return await operation.result()


async def _cancel(
    operation: Operation[Any], answered: asyncio.Event, following: "asyncio.Task[Any]"
) -> None:
    await answered.wait()
    if not following.done():
        await operation.cancel()
        await asyncio.wait([following])


@asynccontextmanager
async def begin(
    connect: Connect,
    log: logging.Logger,
    vca_id: str | None,
    timeout: float | None = None,
    progress_timeout: float | None = None,
    observer: Observer | None = None,
) -> AsyncIterator[Call]:
    """A connection for each call ties a connector to no event loop, and leaves nothing open."""
    deadline = time.monotonic() + float(timeout or _DEFAULT_TIMEOUT)
    client = connect()
    try:
        yield Call(client, log, vca_id or "", deadline, progress_timeout, observer)
    finally:
        await client.close()
