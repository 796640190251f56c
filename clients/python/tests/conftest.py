import asyncio
import os
import subprocess
from contextlib import ExitStack, closing
from functools import partial

import pytest

import charmline.aio
import forms
from proxy import Proxy


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    """Keeps the developer's own server and credentials out of the tests."""
    for name in ("SERVER", "TOKEN", "TOKEN_FILE", "CA_CERTIFICATE", "CERTIFICATE", "KEY"):
        monkeypatch.delenv(f"CHARMLINE_{name}", raising=False)


@pytest.fixture
def server_flags():
    return ["--sandbox"]


@pytest.fixture
def server(_plain_environment, server_flags):
    """The address of a fresh server."""
    flags = [*server_flags, "--listen", "127.0.0.1:0", "--heartbeat-interval", "100ms"]
    command = [os.environ["CHARMLINE_BIN"], "serve", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            greeting = process.stdout.readline()
            assert greeting.startswith("charmline is listening on ")
            yield greeting.split()[-1]
        finally:
            process.terminate()


@pytest.fixture(params=["sync", "aio"])
def connect(request):
    """`connect` of each form in turn. Its clients block, and are closed after the test."""
    with closing(asyncio.new_event_loop()) as loop, ExitStack() as clients:
        make = charmline.connect
        if request.param == "aio":
            make = partial(forms.run, loop, charmline.aio.connect)
        yield lambda *args, **options: clients.enter_context(closing(make(*args, **options)))


@pytest.fixture
def proxy(server):
    """Makes proxies to the server."""
    with ExitStack() as proxies:
        yield lambda **options: proxies.enter_context(closing(Proxy(server, **options)))
