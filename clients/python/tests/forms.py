"""Drives the asyncio client by blocking, so that one test serves both forms."""

import inspect

import charmline.aio


class Blocking:
    def __init__(self, loop, target):
        self._loop, self._target = loop, target

    def __getattr__(self, name):
        found = getattr(self._target, name)
        if not inspect.ismethod(found):
            return found
        return lambda *args, **options: run(self._loop, found, *args, **options)

    def __iter__(self):
        return self

    def __next__(self):
        event = run(self._loop, anext, self._target, None)
        if event is None:
            raise StopIteration
        return event


def run(loop, function, /, *args, **options):
    async def call():
        value = function(*args, **options)
        if inspect.isawaitable(value):
            return await value
        if isinstance(value, charmline.aio.Operation):
            return Blocking(loop, await value.start())
        if isinstance(value, charmline.aio.Client) or inspect.isasyncgen(value):
            return Blocking(loop, value)
        return value

    return loop.run_until_complete(call())
