"""What a row is given: the binary, a folder, and an owner for all that it starts."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parent.parent
# The deadline of any one wait, in seconds.
PATIENCE = 180.0

_T = TypeVar("_T")


class BenchError(Exception):
    """The work was not done, so there is nothing to measure."""


class UnavailableError(Exception):
    """Something that a measurement needs is missing."""


def check(condition: object, problem: str) -> None:
    if not condition:
        raise BenchError(problem)


@dataclass(frozen=True)
class Run:
    binary: Path
    quick: bool
    scratch: Path
    cleanup: ExitStack

    def pick(self, full: _T, *, quick: _T) -> _T:
        return quick if self.quick else full

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def environment(self) -> dict[str, str]:
        """Keeps the user's servers, credentials and settings from every child."""
        return {"PATH": os.environ["PATH"], "HOME": str(self.scratch), "TMPDIR": str(self.scratch)}

    @contextmanager
    def scope(self) -> Iterator["Run"]:
        """A run whose processes and files go at the end of the block."""
        with ExitStack() as cleanup:
            scratch = cleanup.enter_context(tempfile.TemporaryDirectory(dir=self.scratch))
            yield replace(self, scratch=Path(scratch), cleanup=cleanup)


def take_turns(rounds: int, *sides: Callable[[], _T], warm_up: int = 1) -> list[list[_T]]:
    """Each side's samples. The order is reversed each round, so that drift favours nobody."""
    samples: list[list[_T]] = [[] for _ in sides]
    turns = list(zip(sides, samples, strict=True))
    for _ in range(warm_up + rounds):
        for side, taken in turns:
            taken.append(side())
        turns.reverse()
    return [taken[warm_up:] for taken in samples]
