"""Turns a `kdu_model` into a source, and LCM's parameters and records into a chart's settings."""

import re
import secrets
from collections.abc import Mapping
from typing import Any

import yaml

from charmline import from_struct
from charmline.osm.call import Call
from charmline.osm.errors import BadArgument
from charmline.osm.helm import repositories
from charmline.osm.lcm import Database, DbDict, Record, deployed
from charmline.v1.chart_pb2 import HelmChart
from charmline.v1.connector_service_pb2 import InspectRequest
from charmline.v1.inspection_pb2 import InspectResponse
from charmline.v1.source_pb2 import Source

_YAML_MARK = "!!yaml"
_COUNT_KEYS = "replicaCount", "replicas"
_LONGEST_STEM = 35


def release_name(kdu_model: str) -> str:
    is_located = kdu_model.startswith("/") or "://" in kdu_model
    stem = kdu_model.rstrip("/").rpartition("/")[2] if is_located else kdu_model
    stem = re.sub("[^A-Za-z0-9]", "-", stem)[:_LONGEST_STEM]
    start = "" if stem[:1].isalpha() else "a"
    return f"{start}{stem}-{secrets.randbelow(10**10):010}".lower()


async def source_of(
    call: Call, kdu_model: str, cluster: str | None = None, repo_url: str | None = None
) -> Source:
    """Without a cluster, a repository is looked for among those of every cluster."""
    if not kdu_model:
        raise BadArgument("kdu_model", "name a chart")
    if kdu_model.startswith("oci://"):
        folder, _, chart = kdu_model.rpartition("/")
        name, _, version = chart.partition(":")
        return Source(chart=HelmChart(name=f"{folder}/{name}", version=version))
    if kdu_model.count("/") > 1:
        return await call.client.source(kdu_model)
    chart, _, version = kdu_model.partition(":")
    repository, _, name = chart.rpartition("/")
    if not (repository or repo_url):
        raise BadArgument("kdu_model", "write REPO/CHART, REPO/CHART:VERSION, a URL or a path")
    if cluster:
        repository = repositories.server_name(cluster, repository)
    else:
        repository = await repositories.find(call, repository, repo_url)
    return Source(chart=HelmChart(repository=repository, name=name, version=version))


async def inspect(call: Call, source: Source) -> InspectResponse:
    request = InspectRequest(source=source)
    found: InspectResponse = await call.read(call.client.connector.Inspect, request)
    if not found.HasField("chart"):
        raise BadArgument("kdu_model", "it is not a Helm chart")
    return found


async def defaults_of(call: Call, source: Source) -> Record:
    return from_struct((await inspect(call, source)).chart.values)


def values_of(params: Mapping[str, Any] | None) -> Record:
    """LCM writes a structured value as text that begins with `!!yaml`."""
    values = dict(params or {})
    for key, value in values.items():
        if isinstance(value, str) and value.startswith(_YAML_MARK):
            try:
                values[key] = yaml.safe_load(value.removeprefix(_YAML_MARK))
            except yaml.YAMLError:
                # The parser's own error would quote the value.
                raise BadArgument("params", f"{key} is not valid YAML") from None
    return values


def count_path(defaults: Record, resource_name: str | None) -> list[str]:
    """The keys that lead to the number of replicas."""
    section = defaults.get(resource_name) if resource_name else defaults
    found = [key for key in _COUNT_KEYS if isinstance(section, dict) and key in section]
    if len(found) != 1:
        where = f" under {resource_name}" if resource_name else ""
        problem = f"the chart's values must have either replicaCount or replicas{where}"
        raise BadArgument("resource_name", problem)
    return [resource_name, *found] if resource_name else found


def labels_of(db: Database, db_dict: DbDict | None, kdu_instance: str) -> dict[str, str]:
    """The labels that tie a KDU's objects to its network service. None without an entry for it."""
    if not db_dict:
        return {}
    nsr = db.get_one("nsrs", db_dict["filter"], fail_on_empty=False)
    entries = (each for each in deployed(nsr, "K8s") if each.get("kdu-instance") == kdu_instance)
    entry = next(entries, None)
    if not entry:
        return {}
    query = {"nsr-id-ref": nsr["_id"], "member-vnf-index-ref": entry["member-vnf-index"]}
    vnfr = db.get_one("vnfrs", query)
    ids = {
        "ns-id": nsr["_id"],
        "nsd-id": nsr["nsd"]["_id"],
        "vnf-id": vnfr["_id"],
        "vnfd-id": vnfr["vnfd-id"],
        "kdu-id": kdu_instance,
        "kdu-name": entry["kdu-name"],
    }
    return {"managed-by": "osm.etsi.org"} | {f"osm.etsi.org/{key}": id for key, id in ids.items()}
