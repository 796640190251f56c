"""A proxy that can cut its connections, terminate TLS, or listen on a Unix socket."""

import asyncio
import contextlib
import threading


class Proxy:
    def __init__(self, upstream, *, tls=None, unix=None, host="127.0.0.1"):
        self.connections = 0
        self.bytes_sent = 0
        # Cuts the connection in place of delivering the first reply that has these bytes.
        self.lose = None
        self._upstream = upstream.rsplit(":", 1)
        self._relays = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        if unix:
            self._listener = self._run(asyncio.start_unix_server(self._relay, unix, ssl=tls))
            self.address = f"unix:{unix}"
        else:
            self._listener = self._run(asyncio.start_server(self._relay, host, 0, ssl=tls))
            self.address = f"{host}:{self._listener.sockets[0].getsockname()[1]}"

    def cut(self):
        self._run(self._cut())

    def refuse(self):
        """Cuts, and accepts no more connections."""
        self._loop.call_soon_threadsafe(self._listener.close)
        self.cut()

    def close(self):
        self.refuse()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=30)

    async def _cut(self):
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    async def _relay(self, from_client, to_client):
        self.connections += 1
        from_server, to_server = await asyncio.open_connection(*self._upstream)

        async def requests():
            while data := await from_client.read(1 << 16):
                self.bytes_sent += len(data)
                to_server.write(data)
                await to_server.drain()

        async def replies():
            while data := await from_server.read(1 << 16):
                if self.lose and self.lose in data:
                    self.lose = None
                    return
                to_client.write(data)
                await to_client.drain()

        pumps = [asyncio.create_task(pump()) for pump in (requests, replies)]
        self._relays.add(asyncio.current_task())
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        for pump in pumps:
            pump.cancel()
        to_client.transport.abort()
        to_server.transport.abort()
        await asyncio.gather(*pumps, return_exceptions=True)
