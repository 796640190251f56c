"""`kubectl wait`, a process for each object."""

from collections.abc import Iterable

from benches.cluster import KIND, Cluster
from benches.processes import Process
from benches.run import PATIENCE, Run


def start_kubectl_waits(run: Run, cluster: Cluster, names: Iterable[str]) -> list[Process]:
    """Returns once each is watching."""
    # At this level it logs each request once it is answered.
    flags = ["--for=condition=Ready", f"--timeout={2 * PATIENCE}s", "--v=6"]
    flags.append(f"--kubeconfig={cluster.kubeconfig}")
    waits = [
        Process(run, "kubectl", "wait", f"{KIND}/{name}", *flags, merge_output=True)
        for name in names
    ]
    for wait in waits:
        wait.read_until("watch=true")
    return waits
