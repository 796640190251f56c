"""The floor for Kubernetes: one watch on one object, read line by line."""

import json
from contextlib import closing

from benches.cluster import OBJECTS, Cluster
from benches.run import BenchError, Run, check


class BareWatch:
    def __init__(self, run: Run, cluster: Cluster, name: str, version: str) -> None:
        connection = run.cleanup.enter_context(closing(cluster.connect()))
        query = f"watch=true&fieldSelector=metadata.name%3D{name}&resourceVersion={version}"
        connection.request("GET", f"{OBJECTS}?{query}")
        self._events = connection.getresponse()
        check(self._events.status == 200, f"the watch was answered {self._events.status}")

    def until(self, *, ready: bool) -> None:
        for line in self._events:
            if json.loads(line)["object"]["status"]["conditions"][0]["status"] == str(ready):
                return
        raise BenchError("the watch ended")
