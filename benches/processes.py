"""Starts, times, weighs and stops child processes."""

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from benches.run import PATIENCE, BenchError, Run, check

_STOP_GRACE = 30


class Process:
    """A child that lives no longer than its run."""

    def __init__(
        self,
        run: Run,
        *command: str | Path,
        environment: Mapping[str, str] | None = None,
        merge_output: bool = False,
    ) -> None:
        self._name = f"{Path(command[0]).name} {command[1]}"
        self._log = run.folder() / "stderr"
        with self._log.open("w") as log:
            self.start_time = time.perf_counter()
            self._child = subprocess.Popen(
                command,
                env={**run.environment(), **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge_output else log,
                text=True,
                start_new_session=True,
            )
        run.cleanup.callback(self.stop)

    def read_until(self, text: str, patience: float = PATIENCE) -> str:
        """The next line of output that has the text."""
        assert self._child.stdout
        line = ""
        with self._deadline(patience):
            for line in self._child.stdout:
                if text in line:
                    return line
        raise BenchError(f"{self._name} ended without printing {text!r}: {line}{self._errors()}")

    def finish(self) -> str:
        """Waits for a successful exit, and gives the output."""
        # subprocess's own timeouts poll, which would round short times up.
        with self._deadline(PATIENCE):
            output, _ = self._child.communicate()
        if code := self._child.returncode:
            raise BenchError(f"{self._name} exited with {code}: {output}{self._errors()}")
        return output

    def stop(self) -> None:
        self._signal(signal.SIGTERM)
        with self._deadline(_STOP_GRACE):
            self._child.wait()

    def resident(self) -> float:
        return self._mebibytes("status", "VmRSS")

    def anonymous(self) -> float:
        """The part of the resident size that is not a file's pages, which the kernel can drop."""
        return self._mebibytes("status", "RssAnon")

    def peak_resident(self) -> float:
        return self._mebibytes("status", "VmHWM")

    def proportional(self) -> float:
        """The resident size, with each shared page divided among its users."""
        return self._mebibytes("smaps_rollup", "Pss")

    def cpu_seconds(self) -> float:
        fields = self._read("stat").rpartition(")")[2].split()
        user, system = fields[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def _mebibytes(self, file: str, key: str) -> float:
        found = re.findall(rf"^{key}:\s+(\d+) kB", self._read(file), re.MULTILINE)
        check(found, f"{self._name} has ended")
        return int(found[0]) / 1024

    def _read(self, file: str) -> str:
        return Path(f"/proc/{self._child.pid}/{file}").read_text()

    def _errors(self) -> str:
        return self._log.read_text()[-2000:]

    def _signal(self, number: signal.Signals) -> None:
        # Once it has been reaped, its id may be somebody else's.
        if self._child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)

    @contextmanager
    def _deadline(self, seconds: float) -> Iterator[None]:
        timer = threading.Timer(seconds, self._signal, [signal.SIGKILL])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def since(start: float) -> float:
    """Milliseconds since a reading of `time.perf_counter`."""
    return (time.perf_counter() - start) * 1000


def time_command(run: Run, *command: str | Path) -> tuple[float, str]:
    """Milliseconds from spawn to exit, and the output."""
    process = Process(run, *command)
    output = process.finish()
    return since(process.start_time), output
