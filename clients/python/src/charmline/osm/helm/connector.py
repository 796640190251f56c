"""The methods of OSM's Helm connector, each in terms of the server's."""

import logging
import os
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NoReturn

import yaml

from charmline import aio, from_struct, to_struct
from charmline.osm.call import Call, Connect, begin
from charmline.osm.errors import as_k8s_exception, tolerating
from charmline.osm.exceptions import K8sException
from charmline.osm.helm import charts, objects, releases, repositories
from charmline.osm.lcm import Callback, Database, DbDict, FileSystem, Record, deployed
from charmline.osm.progress import write_status
from charmline.v1.chart_pb2 import ChartOptions, Release
from charmline.v1.cluster_service_pb2 import (
    AddClusterRequest,
    ListClusterServicesRequest,
    RemoveClusterRequest,
)
from charmline.v1.connector_service_pb2 import (
    InstallRequest,
    ListInstanceServicesRequest,
    ListInstancesRequest,
    RollbackRequest,
    UninstallRequest,
    UpgradeRequest,
)
from charmline.v1.inspection_pb2 import InspectResponse
from charmline.v1.operation_pb2 import OperationEvent
from charmline.v1.repository_service_pb2 import SyncRepositoriesRequest
from charmline.v1.source_pb2 import Source
from charmline.v1.status_pb2 import WaitOptions

_STABLE_URL = "OSMLCM_VCA_STABLEREPOURL"
_HELMS_TIMEOUT = 300.0


class K8sHelm3Connector:
    """Deploys and operates KDUs that are Helm charts. It runs neither `helm` nor `kubectl`.

    Beyond OSM's arguments, `connect` opens a connection to the server, `no_wait_for` names the
    kinds whose readiness does not count, `destroy_storage` deletes a KDU's claims with it, and
    `recover_pending` takes up a release that another Helm left pending.
    """

    def __init__(
        self,
        fs: FileSystem | None = None,
        db: Database | None = None,
        kubectl_command: str = "/usr/bin/kubectl",
        helm_command: str = "/usr/bin/helm3",
        log: logging.Logger | None = None,
        on_update_db: Callback | None = None,
        *,
        connect: Connect = aio.connect,
        no_wait_for: tuple[str, ...] = (),
        destroy_storage: bool = False,
        recover_pending: bool = False,
        **unused: object,
    ) -> None:
        if db is None:
            raise K8sException("db must be given")
        self.fs = fs
        self.db = db
        self.log = log or logging.getLogger(__name__)
        self.on_update_db = on_update_db
        self._connect = connect
        self._no_wait_for = no_wait_for
        self._destroy_storage = destroy_storage
        self._recover = recover_pending

    # Clusters

    async def init_env(
        self,
        k8s_creds: str,
        namespace: str = "kube-system",
        reuse_cluster_uuid: str | None = None,
        **kwargs: Any,
    ) -> tuple[str, bool]:
        """Registers the cluster in a kubeconfig's text, and makes the namespace."""
        name = reuse_cluster_uuid or str(uuid.uuid4())
        async with self._call() as call:
            request = AddClusterRequest(name=name, kubeconfig=k8s_creds, readiness_only=True)
            await call.run(call.client.clusters.AddCluster, request)
            await objects.ensure_namespace(call, name, namespace)
            if url := os.environ.get(_STABLE_URL):
                await repositories.add(call, name, {"name": repositories.STABLE, "url": url})
        return name, False

    async def reset(
        self, cluster_uuid: str, force: bool = False, uninstall_sw: bool = False, **kwargs: Any
    ) -> bool:
        """Forgets the cluster. With both flags, the KDUs that the server knows are uninstalled."""
        async with self._call() as call:
            with tolerating("CLUSTER_NOT_FOUND"):
                listing = call.client.connector.ListInstances
                query = ListInstancesRequest(cluster=cluster_uuid)
                for instance in await call.read_all(listing, query, "instances"):
                    is_kdu = not instance.release.startswith(objects.PREFIX)
                    destroys = bool(force and uninstall_sw and is_kdu)
                    await self._remove(call, instance.name, destroys=destroys, force=destroys)
                removal = RemoveClusterRequest(name=cluster_uuid)
                await call.run(call.client.clusters.RemoveCluster, removal)
            for name in await repositories.urls(call, cluster_uuid):
                await repositories.remove(call, cluster_uuid, name)
        return True

    # Repositories

    async def repo_add(
        self,
        cluster_uuid: str,
        name: str,
        url: str,
        repo_type: str = "chart",
        cert: str | None = None,
        user: str | None = None,
        password: str | None = None,
        oci: bool = False,
    ) -> None:
        """Adds a Helm repository, or with `oci` a registry."""
        login = {"ca_cert": cert, "user": user, "password": password}
        async with self._call() as call:
            await repositories.add(
                call, cluster_uuid, {"name": name, "url": url, "oci": oci, **login}
            )

    async def repo_update(self, cluster_uuid: str, name: str, repo_type: str = "chart") -> None:
        """Only checks that it answers, since the server reads the index afresh for each chart."""
        request = SyncRepositoriesRequest(names=[repositories.server_name(cluster_uuid, name)])
        try:
            async with self._call() as call:
                await call.run(call.client.repositories.SyncRepositories, request)
        except K8sException as error:
            self.log.warning("Repository %s cannot be used: %s", name, error)

    async def repo_list(self, cluster_uuid: str) -> list[Record]:
        """Each repository's `name` and `url`. None, if they cannot be read."""
        try:
            async with self._call() as call:
                urls = await repositories.urls(call, cluster_uuid)
        except K8sException as error:
            self.log.warning("Cannot list the repositories: %s", error)
            return []
        return [{"name": name, "url": url.rstrip("/")} for name, url in urls.items()]

    async def repo_remove(self, cluster_uuid: str, name: str) -> None:
        """Forgets a repository."""
        async with self._call() as call:
            await repositories.remove(call, cluster_uuid, name)

    async def synchronize_repos(self, cluster_uuid: str) -> tuple[list[str], dict[str, str]]:
        """Gives the cluster the repositories that its record names, and no others."""
        async with self._call() as call:
            return await repositories.synchronize(call, self.db, cluster_uuid)

    # A KDU's life

    @staticmethod
    def generate_kdu_instance_name(**kwargs: Any) -> str:
        """The chart's name, and ten random digits."""
        if not kwargs.get("kdu_model"):
            raise K8sException("kdu_model must be given, to name the KDU after")
        return charts.release_name(kwargs["kdu_model"])

    async def install(
        self,
        cluster_uuid: str,
        kdu_model: str,
        kdu_instance: str,
        atomic: bool = True,
        timeout: float | None = _HELMS_TIMEOUT,
        params: Mapping[str, Any] | None = None,
        db_dict: DbDict | None = None,
        kdu_name: str | None = None,
        namespace: str | None = None,
        **kwargs: Any,
    ) -> bool:
        """With `atomic`, it waits until the KDU is ready, and removes one that fails."""
        async with self._call(timeout or _HELMS_TIMEOUT, db_dict, "install") as call:
            labels = charts.labels_of(self.db, db_dict, kdu_instance)
            request = InstallRequest(
                name=releases.instance_name(cluster_uuid, kdu_instance),
                cluster=cluster_uuid,
                namespace=namespace or "default",
                release=kdu_instance,
                source=await charts.source_of(call, kdu_model, cluster_uuid),
                values=to_struct(charts.values_of(params)),
                chart_options=ChartOptions(object_labels=labels, no_wait_for=self._no_wait_for),
                atomic=atomic,
                wait=WaitOptions(skip=not atomic),
            )
            await call.run(call.client.connector.Install, request)
        await self._report_end(cluster_uuid, kdu_instance, request.namespace, db_dict, "install")
        return True

    async def upgrade(
        self,
        cluster_uuid: str,
        kdu_instance: str,
        kdu_model: str | None = None,
        atomic: bool = True,
        timeout: float | None = _HELMS_TIMEOUT,
        params: Mapping[str, Any] | None = None,
        db_dict: DbDict | None = None,
        namespace: str | None = None,
        targetHostK8sLabels: Mapping[str, str] | None = None,
        reset_values: bool = False,
        reuse_values: bool = True,
        reset_then_reuse_values: bool = False,
        force: bool = False,
    ) -> int:
        """Gives the new revision. Earlier values are kept unless they are reset."""
        async with self._call(timeout or _HELMS_TIMEOUT, db_dict, "upgrade") as call:
            release = await releases.require(call, cluster_uuid, kdu_instance, namespace)
            request = UpgradeRequest(
                values=to_struct(charts.values_of(params)),
                keep_parameters=not reset_values,
                chart_options=ChartOptions(node_selector=targetHostK8sLabels),
            )
            if kdu_model:
                request.source.CopyFrom(await charts.source_of(call, kdu_model, cluster_uuid))
            else:
                request.source.CopyFrom(await _own_chart(call, cluster_uuid, release, None))
            revision = await self._upgrade(call, release, request, atomic, db_dict)
        await self._report_end(cluster_uuid, kdu_instance, release.namespace, db_dict, "upgrade")
        return revision

    async def rollback(
        self, cluster_uuid: str, kdu_instance: str, revision: int = 0, db_dict: DbDict | None = None
    ) -> int:
        """Goes back to a revision, by default the one before. Gives the new revision."""
        async with self._call(_HELMS_TIMEOUT, db_dict, "rollback") as call:
            release = await releases.require(call, cluster_uuid, kdu_instance)
            request = RollbackRequest(
                name=release.instance,
                revision=int(revision or 0),
                destroy_storage=self._destroy_storage,
                recover=self._recover,
            )
            result = await call.run(call.client.connector.Rollback, request)
        await self._report_end(cluster_uuid, kdu_instance, release.namespace, db_dict, "rollback")
        return int(result.instance.revision)

    async def scale(
        self,
        kdu_instance: str,
        scale: int,
        resource_name: str | None,
        total_timeout: float | None = 1800,
        cluster_uuid: str | None = None,
        kdu_model: str | None = None,
        atomic: bool = True,
        db_dict: DbDict | None = None,
        **kwargs: Any,
    ) -> bool:
        """Sets the chart's `replicaCount` or `replicas`, and changes nothing else."""
        cluster = cluster_uuid or ""
        async with self._call(total_timeout, db_dict, "scale") as call:
            release = await releases.require(call, cluster, kdu_instance)
            source = await _own_chart(call, cluster, release, kdu_model)
            path = charts.count_path(await charts.defaults_of(call, source), resource_name)
            values: Any = int(scale)
            for key in reversed(path):
                values = {key: values}
            request = UpgradeRequest(source=source, values=to_struct(values), keep_parameters=True)
            await self._upgrade(call, release, request, atomic, db_dict)
        await self._report_end(cluster, kdu_instance, release.namespace, db_dict, "scale")
        return True

    async def get_scale_count(
        self,
        resource_name: str | None,
        kdu_instance: str,
        cluster_uuid: str,
        kdu_model: str | None = None,
        **kwargs: Any,
    ) -> int:
        """The count in the release's values, or else in the chart's defaults."""
        async with self._call() as call:
            release = await releases.require(call, cluster_uuid, kdu_instance)
            source = await _own_chart(call, cluster_uuid, release, kdu_model)
            defaults = await charts.defaults_of(call, source)
            path = charts.count_path(defaults, resource_name)
            own = _at(from_struct((await releases.latest(call, release)).values), path)
            return int(_at(defaults, path) if own is None else own)

    async def migrate(self, nsr_id: str, target: Record) -> bool | None:
        """Moves a KDU's pods to the nodes that have the target's labels."""
        nsr = self.db.get_one("nsrs", {"_id": nsr_id}, fail_on_empty=False)
        for entry in deployed(nsr, "K8s"):
            if entry.get("kdu-instance") != target["vdu"]["vduId"]:
                continue
            cluster = entry["k8scluster-uuid"]
            async with self._call(_HELMS_TIMEOUT) as call:
                release = await releases.require(call, cluster, entry["kdu-instance"])
                request = UpgradeRequest(
                    source=await _own_chart(call, cluster, release, entry.get("kdu-model")),
                    keep_parameters=True,
                    chart_options=ChartOptions(node_selector=target["targetHostK8sLabels"]),
                )
                await self._upgrade(call, release, request, True, {"filter": {"_id": nsr_id}})
            return True
        return None

    async def uninstall(
        self, cluster_uuid: str, kdu_instance: str, **kwargs: Any
    ) -> list[list[str]] | bool:
        """Removes a release, pending or not. Gives True if there is none."""
        async with self._call(kwargs.get("total_timeout")) as call:
            release = await releases.find(call, cluster_uuid, kdu_instance)
            if not release:
                with tolerating("INSTANCE_NOT_FOUND", "CONTROLLER_NOT_FOUND"):
                    name = releases.instance_name(cluster_uuid, kdu_instance)
                    await self._remove(call, name, destroys=True, force=False)
                return True
            is_stuck = release.status.startswith("pending-") or release.status == "uninstalling"
            await self._remove(call, release.instance, destroys=True, force=is_stuck)
        return [["release", f'"{kdu_instance}"', "uninstalled"]]

    async def exec_primitive(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Always raises, as in OSM."""
        raise K8sException("a KDU that is a Helm chart has no primitives but rollback and upgrade")

    async def upgrade_charm(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Always raises, as in OSM."""
        raise K8sException("a KDU that is a Helm chart has no charm to upgrade")

    # Queries

    async def instances_list(self, cluster_uuid: str) -> list[Record]:
        """Every release on the cluster, pending ones too."""
        async with self._call() as call:
            found = await releases.on_cluster(call, cluster_uuid)
        return [releases.as_listed(it) for it in found if not it.name.startswith(objects.PREFIX)]

    async def get_instance_info(self, cluster_uuid: str, kdu_instance: str) -> Record | None:
        """One entry of `instances_list`."""
        async with self._call() as call:
            found = await releases.on_cluster(call, cluster_uuid, kdu_instance)
        return releases.as_listed(found[0]) if found else None

    async def status_kdu(
        self, cluster_uuid: str, kdu_instance: str, yaml_format: bool = False, **kwargs: Any
    ) -> Record | str:
        """As `helm status` has it, with a null for each of a Secret's values."""
        async with self._call() as call:
            release = await releases.require(call, cluster_uuid, kdu_instance)
            latest = await releases.latest(call, release)
        status = releases.as_summary(release, latest.revision)
        status["config"] = from_struct(latest.values)
        status["manifest"] = [from_struct(each) for each in latest.objects]
        if not yaml_format:
            return status
        status["info"]["notes"] = latest.notes
        status["manifest"] = yaml.safe_dump_all(status["manifest"], explicit_start=True)
        return yaml.safe_dump(status)

    async def get_values_kdu(self, kdu_instance: str, namespace: str, kubeconfig: str) -> str:
        """The release's own values. OSM keeps a kubeconfig at `<cluster id>/.kube/config`."""
        async with self._call() as call:
            cluster = Path(kubeconfig).parent.parent.name
            release = await releases.require(call, cluster, kdu_instance, namespace)
            return yaml.safe_dump(from_struct((await releases.latest(call, release)).values))

    async def get_services(
        self, cluster_uuid: str, kdu_instance: str, namespace: str
    ) -> list[Record]:
        """The Services of the KDU's chart."""
        async with self._call() as call:
            release = await releases.require(call, cluster_uuid, kdu_instance, namespace)
            listing = call.client.connector.ListInstanceServices
            request = ListInstanceServicesRequest(name=release.instance)
            return list(map(releases.as_service, await call.read_all(listing, request, "services")))

    async def get_service(self, cluster_uuid: str, service_name: str, namespace: str) -> Record:
        """One Kubernetes Service, by its whole name."""
        async with self._call() as call:
            request = ListClusterServicesRequest(cluster=cluster_uuid, namespace=namespace)
            found = await call.read_all(
                call.client.clusters.ListClusterServices, request, "services"
            )
        for service in found:
            if service.name == service_name:
                return releases.as_service(service)
        raise K8sException(f"namespace {namespace} has no Service {service_name!r}")

    async def inspect_kdu(self, kdu_model: str, repo_url: str | None = None) -> str:
        """The chart's description, values and README."""

        def whole(found: InspectResponse) -> str:
            parts = found.chart.chart_yaml, found.chart.values_yaml, found.readme
            return "\n---\n".join(filter(None, parts))

        return await self._show(kdu_model, repo_url, whole)

    async def values_kdu(self, kdu_model: str, repo_url: str | None = None) -> str:
        """The chart's values.yaml."""
        return await self._show(kdu_model, repo_url, lambda found: found.chart.values_yaml)

    async def help_kdu(self, kdu_model: str, repo_url: str | None = None) -> str:
        """The chart's README."""
        return await self._show(kdu_model, repo_url, lambda found: found.readme)

    # Plain objects, for the Helm execution environment

    async def create_namespace(
        self, namespace: str, cluster_uuid: str, labels: dict[str, str] | None = None
    ) -> None:
        """Makes a namespace, or labels one that exists."""
        async with self._call() as call:
            await objects.put(call, cluster_uuid, "", [objects.namespace(namespace, labels)])

    async def delete_namespace(self, namespace: str, cluster_uuid: str) -> None:
        """Deletes a namespace, with all that is in it."""
        async with self._call() as call:
            await objects.delete_namespace(call, cluster_uuid, namespace)

    async def create_certificate(
        self,
        cluster_uuid: str,
        namespace: str,
        dns_prefix: str,
        name: str,
        secret_name: str,
        usage: str,
    ) -> None:
        """Asks cert-manager's issuer `ca-issuer` for a certificate."""
        spec = objects.certificate_spec(f"{dns_prefix}.{namespace}", secret_name, usage)
        async with self._call() as call:
            await objects.put(call, cluster_uuid, namespace, [objects.certificate(name, **spec)])

    async def delete_certificate(
        self, cluster_uuid: str, namespace: str, certificate_name: str
    ) -> None:
        """Deletes a Certificate, if it exists."""
        async with self._call() as call:
            await objects.delete(
                call, cluster_uuid, namespace, objects.certificate(certificate_name)
            )

    async def copy_secret_data(
        self,
        src_secret: str,
        dst_secret: str,
        cluster_uuid: str,
        data_key: str,
        src_namespace: str = "osm",
        dst_namespace: str = "osm",
    ) -> None:
        """Makes a Secret with one key of another. The value never reaches LCM."""
        copy = {"namespace": src_namespace, "name": src_secret, "key": data_key}
        async with self._call() as call:
            await objects.put(call, cluster_uuid, dst_namespace, [objects.secret(dst_secret)], copy)

    async def setup_default_rbac(
        self,
        name: str,
        namespace: str,
        cluster_uuid: str,
        api_groups: list[str],
        resources: list[str],
        verbs: list[str],
        service_account: str,
    ) -> None:
        """Makes a Role, and binds it to an account of the namespace."""
        rule = {"apiGroups": api_groups, "resources": resources, "verbs": verbs}
        role = objects.role(name, rule, {"name": service_account, "namespace": namespace})
        async with self._call() as call:
            await objects.put(call, cluster_uuid, namespace, role)

    # LCM's database

    async def write_app_status_to_db(
        self, db_dict: DbDict | None, status: str, detailed_status: str, operation: str
    ) -> bool:
        """Records progress under `db_dict`'s path, and tells whether that worked."""
        fields = {"operation": operation, "status": status, "detailed-status": detailed_status}
        return await write_status(self.db, db_dict, fields, self.on_update_db, self.log)

    async def _upgrade(
        self,
        call: Call,
        release: Release,
        request: UpgradeRequest,
        atomic: bool,
        db_dict: DbDict | None,
    ) -> int:
        labels = charts.labels_of(self.db, db_dict, release.name)
        # New labels would restart the pods of a KDU that was deployed without them.
        if labels and releases.has_labels(await releases.latest(call, release), labels):
            request.chart_options.object_labels.update(labels)
        request.chart_options.no_wait_for.extend(self._no_wait_for)
        request.name, request.atomic, request.wait.skip = release.instance, atomic, not atomic
        request.destroy_storage, request.recover = self._destroy_storage, self._recover
        return int((await call.run(call.client.connector.Upgrade, request)).instance.revision)

    async def _remove(self, call: Call, instance: str, *, destroys: bool, force: bool) -> None:
        request = UninstallRequest(
            name=instance,
            force=force,
            destroy_model=destroys,
            destroy_storage=self._destroy_storage,
            wait=WaitOptions(skip=True),
        )
        await call.run(call.client.connector.Uninstall, request)

    async def _show(
        self, kdu_model: str, repo_url: str | None, part: Callable[[InspectResponse], str]
    ) -> str:
        try:
            async with self._call() as call:
                source = await charts.source_of(call, kdu_model, repo_url=repo_url)
                return part(await charts.inspect(call, source))
        except K8sException as error:
            return f"Error: {error.message}"

    async def _report_end(
        self, cluster: str, name: str, namespace: str, db_dict: DbDict | None, operation: str
    ) -> None:
        """The work is done, and LCM would repeat it if a fault here were raised."""
        if not db_dict:
            return
        try:
            async with self._call() as call:
                release = await releases.require(call, cluster, name, namespace)
                summary = releases.as_summary(
                    release, (await releases.latest(call, release)).revision
                )
        except K8sException as error:
            self.log.warning("Cannot record the status of %s: %s", name, error)
            return
        description = summary["info"]["description"]
        await self.write_app_status_to_db(db_dict, description, str(summary), operation)

    @asynccontextmanager
    async def _call(
        self, timeout: float | None = None, db_dict: DbDict | None = None, operation: str = ""
    ) -> AsyncIterator[Call]:
        async def observe(event: OperationEvent) -> None:
            if event.HasField("progress"):
                detail = ": ".join(filter(None, [event.progress.subject, event.progress.message]))
                await self.write_app_status_to_db(db_dict, "running", detail, operation)

        try:
            with as_k8s_exception():
                async with begin(self._connect, self.log, None, timeout, None, observe) as call:
                    yield call
        except K8sException as error:
            await self.write_app_status_to_db(db_dict, "failed", error.message, operation)
            raise


async def _own_chart(call: Call, cluster: str, release: Release, kdu_model: str | None) -> Source:
    """The chart that a release runs. A `kdu_model` with no version could mean a later one."""
    chart = (await releases.latest(call, release)).revision.chart
    if chart.sha256:
        return Source(artifact=chart.sha256)
    if not kdu_model:
        raise K8sException(f"{release.name} was not deployed through charmline; give kdu_model")
    source = await charts.source_of(call, kdu_model, cluster)
    if source.HasField("chart"):
        source.chart.version = chart.version
    return source


def _at(values: Record, path: list[str]) -> Any:
    node: Any = values
    for key in path:
        node = (node or {}).get(key)
    return node
