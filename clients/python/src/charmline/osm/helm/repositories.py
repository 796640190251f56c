"""OSM's repositories, which belong to one cluster, as the server's, which all clusters share."""

import hashlib
import re

from charmline.osm.call import Call
from charmline.osm.errors import tolerating
from charmline.osm.lcm import Database, Record
from charmline.v1.repository_pb2 import Repository
from charmline.v1.repository_service_pb2 import (
    AddRepositoryRequest,
    BasicCredentials,
    ListRepositoriesRequest,
    RemoveRepositoryRequest,
)

STABLE = "stable"
_REGISTRY_SCHEMES = {"": "oci", "https": "oci", "http": "oci+http"}


def cluster_mark(cluster: str) -> str:
    """Tells one cluster's repositories and instances from another's of the same name."""
    return hashlib.sha256(cluster.encode()).hexdigest()[:8]


def server_name(cluster: str, name: str) -> str:
    return f"{cluster_mark(cluster)}.{name}"


def server_url(url: str, is_registry: object) -> str:
    scheme, _, rest = url.rpartition("://")
    scheme = _REGISTRY_SCHEMES.get(scheme, scheme) if is_registry else scheme
    return f"{scheme}://{rest.rstrip('/')}/"


async def everywhere(call: Call) -> list[Repository]:
    listing = call.client.repositories.ListRepositories
    return await call.read_all(listing, ListRepositoriesRequest(), "repositories")


async def urls(call: Call, cluster: str) -> dict[str, str]:
    """The cluster's repositories, by OSM's names for them."""
    prefix = server_name(cluster, "")
    own = [each for each in await everywhere(call) if each.name.startswith(prefix)]
    return {each.name.removeprefix(prefix): each.url for each in own}


async def add(call: Call, cluster: str, record: Record) -> None:
    """Adds what a `k8srepos` record describes, in place of any repository of its name."""
    name, url = record["name"], server_url(record["url"], record.get("oci"))
    if (await urls(call, cluster)).get(name, url) != url:
        await remove(call, cluster, name)
    user, password = record.get("user") or "", record.get("password") or ""
    request = AddRepositoryRequest(
        name=server_name(cluster, name),
        url=url,
        ca_certificate=record.get("ca_cert") or "",
        basic=BasicCredentials(user=user, password=password) if user or password else None,
    )
    await call.run(call.client.repositories.AddRepository, request)


async def remove(call: Call, cluster: str, name: str) -> None:
    with tolerating("REPOSITORY_NOT_FOUND"):
        request = RemoveRepositoryRequest(name=server_name(cluster, name))
        await call.run(call.client.repositories.RemoveRepository, request)


async def synchronize(call: Call, db: Database, cluster: str) -> tuple[list[str], dict[str, str]]:
    """Gives the ids of the replaced and the names of the removed, and then the added by id."""
    query = {"_admin.helm-chart-v3.id": cluster}
    ids = db.get_one("k8sclusters", query)["_admin"].get("helm_chart_repos") or []
    wanted = {id: db.get_one("k8srepos", {"_id": id}) for id in ids}
    present = await urls(call, cluster)
    deleted, added = [], {}
    for id, record in wanted.items():
        earlier = present.pop(record["name"], None)
        if earlier != server_url(record["url"], record.get("oci")):
            await add(call, cluster, record)
            added[id] = record["name"]
            if earlier:
                deleted.append(id)
    for name in sorted(present.keys() - {STABLE}):
        await remove(call, cluster, name)
        deleted.append(name)
    return deleted, added


async def find(call: Call, name: str, url: str | None) -> str:
    """The server's name for a repository of any cluster, by its URL or else by OSM's name."""
    known = await everywhere(call)
    if url:
        spellings = server_url(url, False), server_url(url, True)
        found = [each for each in known if each.url in spellings]
    else:
        found = [each for each in known if re.fullmatch(rf"\w{{8}}\.{re.escape(name)}", each.name)]
    if not found:
        raise ValueError(f"no cluster has the repository {url or name}; call repo_add first")
    if len({each.url for each in found}) > 1:
        raise ValueError(f"clusters have different repositories named {name}; give repo_url")
    return found[0].name
