"""Finds and ends the first process of a pid namespace. When it ends, all the others there end."""

import contextlib
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class FirstProcess:
    pid_file: Path
    # The end of its command line, which tells it from a stranger that has reused the pid.
    arguments: tuple[str, ...]

    def pid(self) -> str | None:
        """Its pid in the outermost namespace, if it is alive."""
        try:
            pid = self.pid_file.read_text().strip()
            command_line = Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return None
        ending = b"".join(os.fsencode(argument) + b"\0" for argument in self.arguments)
        return pid if pid and command_line.endswith(ending) else None

    def kill(self) -> None:
        if not (pid := self.pid()):
            return
        # By descriptor, as the caller may be in a namespace where the number means nothing.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            process = os.open(f"/proc/{pid}", os.O_DIRECTORY)
            try:
                signal.pidfd_send_signal(process, signal.SIGKILL)
                while not _has_ended(pid):
                    time.sleep(0.05)
            finally:
                os.close(process)


def _has_ended(pid: str) -> bool:
    """A first process loses its command line at once, but is a zombie only after all the rest."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith(("Z", "X"))
