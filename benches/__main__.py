"""Runs the named rows, and prints their table."""

import argparse
import gc
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from benches import report
from benches.rig import is_in_rig
from benches.rows import (
    changes,
    charts,
    crowd,
    idle,
    kubernetes,
    scale,
    shared_model,
    status,
    store,
    tasks,
    translate,
)
from benches.run import Run, UnavailableError

_Rows = dict[str, Callable[[Run], Iterator[report.Line]]]
_REAL_ROWS: _Rows = {
    "tasks": tasks.tasks,
    "status": status.status,
    "waiters": shared_model.waiters,
    "chart": charts.upgrade,
    "changes": changes.changes,
}
_LOCAL_ROWS: _Rows = {
    "operations": store.operations,
    "upload": store.upload,
    "ready": kubernetes.ready,
    "outage": kubernetes.outage,
    "waits": kubernetes.waits,
    "pods": crowd.pods,
    "idle": idle.idle,
    "translate": translate.translate,
    "scale-streams": scale.streams,
    "scale-applications": scale.applications,
    "scale-operations": scale.operations,
    "scale-objects": scale.objects,
    "scale-tenants": scale.tenants,
    "scale-artifact": scale.artifact,
}
_ROWS = _REAL_ROWS | _LOCAL_ROWS


def main() -> int:
    names, quick = _arguments()
    _isolate()
    # Otherwise a collection walks python-libjuju's many classes in the middle of a sample.
    gc.freeze()
    # Unwinding is what stops the children.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)

    lines: list[report.Line] = []
    gaps: list[str] = []
    failed = False
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        whole = Run(Path(os.environ["CHARMLINE_BIN"]), quick, scratch, cleanup)
        machine = report.machine(scratch)
        for name in names:
            start = time.monotonic()
            try:
                with whole.scope() as run:
                    lines.extend(_ROWS[name](run))
            except UnavailableError as missing:
                gaps.append(f"- `{name}` was **not measured**: {missing}.")
            except KeyboardInterrupt:
                gaps.append(f"- `{name}` was **interrupted**, and no later row was run.")
                failed = True
                break
            except Exception:
                traceback.print_exc()
                gaps.append(f"- `{name}` **failed**.")
                failed = True
            print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)

    print(report.table(lines), *gaps, sep="\n")
    print(f"\n{'A quick run' if quick else 'Measured'} on {machine}.")
    return int(failed)


def _arguments() -> tuple[list[str], bool]:
    parser = argparse.ArgumentParser(
        prog="scripts/bench [--real FOLDER]",
        description="Measures charmline beside its peers. With --real it runs the first five "
        "rows on the Juju programs in FOLDER, and otherwise the rest.",
    )
    rows = f"{', '.join(_ROWS)}, or scale for all those"
    parser.add_argument("names", nargs="*", metavar="NAME", help=rows)
    parser.add_argument("--quick", action="store_true", help="take few samples")
    arguments = parser.parse_intermixed_args()
    names = []
    for asked in arguments.names or (_REAL_ROWS if is_in_rig() else _LOCAL_ROWS):
        found = [name for name in _ROWS if asked in (name, name.partition("-")[0])]
        if not found:
            parser.error(f"there is no row {asked!r}; choose from {', '.join(_ROWS)}")
        names += found
    return names, arguments.quick


def _isolate() -> None:
    """Keeps the user's proxies and credentials from the clients in this process."""
    credentials = {f"CHARMLINE_{it}" for it in ("TOKEN", "CA_CERTIFICATE", "CERTIFICATE", "KEY")}
    for name in list(os.environ):
        if name in credentials or name.lower().endswith("_proxy"):
            del os.environ[name]


if __name__ == "__main__":
    sys.exit(main())
