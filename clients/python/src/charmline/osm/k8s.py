"""OSM's connector for KDUs that are Juju bundles."""

import inspect
import logging
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from copy import deepcopy
from typing import Any

import yaml

from charmline import aio
from charmline.osm import environments, kdus, sources
from charmline.osm.actions import run_action
from charmline.osm.call import Call, Connect, begin
from charmline.osm.errors import as_k8s_exception, tolerating
from charmline.osm.exceptions import K8sException
from charmline.osm.forms import argument_is, older_form
from charmline.osm.lcm import Callback, Database, DbDict, FileSystem, Record, deployed, notify
from charmline.osm.names import model_name
from charmline.osm.progress import write, write_status
from charmline.osm.relations import Endpoint, relate
from charmline.osm.status import add_details, full_status, read_application, read_model
from charmline.osm.waits import until_deployed, until_hooks_have_run
from charmline.v1.application_service_pb2 import ScaleApplicationRequest
from charmline.v1.cloud_service_pb2 import ListCloudsRequest
from charmline.v1.cluster_service_pb2 import (
    AddClusterRequest,
    ListClusterServicesRequest,
    RemoveClusterRequest,
)
from charmline.v1.connector_service_pb2 import (
    InspectRequest,
    InstallRequest,
    RollbackRequest,
    UninstallRequest,
    UpgradeRequest,
)
from charmline.v1.inspection_pb2 import InspectResponse
from charmline.v1.operation_pb2 import OperationEvent
from charmline.v1.repository_service_pb2 import (
    AddRepositoryRequest,
    BasicCredentials,
    ListRepositoriesRequest,
    RemoveRepositoryRequest,
    SyncRepositoriesRequest,
)

_KDU_INSTANCE = "_admin.deployed.K8s.kdu-instance"


class K8sJujuConnector:
    """Deploys and operates KDUs. Each method takes `vca_id`, a controller's name, by keyword.

    Beyond OSM's arguments, `connect` opens a connection to the server, `settle` is for how many
    seconds readiness must hold, and `force_removal` removes a KDU despite errors in it.
    """

    def __init__(
        self,
        fs: FileSystem | None = None,
        db: Database | None = None,
        kubectl_command: str = "/usr/bin/kubectl",
        juju_command: str = "/usr/bin/juju",
        log: logging.Logger | None = None,
        on_update_db: Callback | None = None,
        *,
        connect: Connect = aio.connect,
        settle: float | None = None,
        force_removal: bool = False,
        **unused: object,
    ) -> None:
        if db is None:
            raise K8sException("db must be given")
        self.fs = fs
        self.db = db
        self.log = log or logging.getLogger(__name__)
        self.on_update_db = on_update_db
        self._connect = connect
        self._settle = settle
        self._force_removal = force_removal

    # Clusters

    async def init_env(
        self,
        k8s_creds: str,
        namespace: str = "kube-system",
        reuse_cluster_uuid: str | None = None,
        **kwargs: Any,
    ) -> tuple[str, bool]:
        """Makes a cloud of the cluster in a kubeconfig's text."""
        name = reuse_cluster_uuid or str(uuid.uuid4())
        async with self._call(kwargs) as call:
            request = AddClusterRequest(name=name, kubeconfig=k8s_creds)
            await call.run(call.client.clusters.AddCluster, request)
        return name, True

    async def reset(
        self, cluster_uuid: str, force: bool = False, uninstall_sw: bool = False, **kwargs: Any
    ) -> bool:
        """Takes back what `init_env` made. With `force`, the cluster's KDUs go first."""
        request = RemoveClusterRequest(name=cluster_uuid)
        if force:
            request.uninstall = request.destroy_storage = True
            request.force = self._force_removal
        async with self._call(kwargs) as call:
            with tolerating("CLUSTER_NOT_FOUND"):
                await call.run(call.client.clusters.RemoveCluster, request)
            listing = call.client.clouds.ListClouds
            clouds = await call.read_all(listing, ListCloudsRequest(), "clouds")
        if any(cloud.name == cluster_uuid for cloud in clouds):
            raise K8sException(
                f"cloud {cluster_uuid} was not added through charmline; use `juju remove-k8s`"
            )
        return True

    def get_credentials(self, cluster_uuid: str) -> str:
        """The kubeconfig that OSM keeps for a cluster."""
        record = self.db.get_one("k8sclusters", {"_id": cluster_uuid}, fail_on_empty=False)
        if not record:
            raise K8sException(f"k8sclusters has no record {cluster_uuid}")
        credentials = deepcopy(record["credentials"])
        self.db.encrypt_decrypt_fields(
            credentials,
            "decrypt",
            ["password", "secret"],
            schema_version=record.get("schema_version"),
            salt=record["_id"],
        )
        return yaml.safe_dump(credentials)

    def get_namespace(self, cluster_uuid: str) -> None:
        """A cluster has no namespace of its own: each KDU has one."""

    # Repositories, which all clusters share

    @older_form("cluster_uuid name url repo_type", lambda args: "://" in str(args[2:3]))
    async def repo_add(
        self,
        name: str,
        url: str,
        _type: str = "charm",
        cert: str | None = None,
        user: str | None = None,
        password: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Lets the server download bundles from under a URL."""
        async with self._call(kwargs) as call:
            basic = BasicCredentials(user=user or "", password=password or "")
            request = AddRepositoryRequest(
                name=name,
                url=url,
                ca_certificate=cert or "",
                basic=basic if user or password else None,
            )
            await call.run(call.client.repositories.AddRepository, request)

    async def repo_list(self, cluster_uuid: str | None = None, **kwargs: Any) -> list[Record]:
        """Each repository's `name` and `url`."""
        async with self._call(kwargs) as call:
            listing = call.client.repositories.ListRepositories
            found = await call.read_all(listing, ListRepositoriesRequest(), "repositories")
        return [{"name": repository.name, "url": repository.url} for repository in found]

    @older_form("cluster_uuid name", argument_is(1, str))
    async def repo_remove(self, name: str, **kwargs: Any) -> None:
        """Forgets a repository."""
        async with self._call(kwargs) as call:
            request = RemoveRepositoryRequest(name=name)
            await call.run(call.client.repositories.RemoveRepository, request)

    async def synchronize_repos(
        self, cluster_uuid: str | None = None, name: str | None = None, **kwargs: Any
    ) -> None:
        """Checks that one repository, or each, answers."""
        async with self._call(kwargs) as call:
            request = SyncRepositoriesRequest(names=[name] if name else [])
            await call.run(call.client.repositories.SyncRepositories, request)

    # A KDU's life

    @staticmethod
    def generate_kdu_instance_name(**kwargs: Any) -> str:
        """`<kdu_name>-<id>`, where the id is the one that `db_dict` filters by."""
        record_id = ((kwargs.get("db_dict") or {}).get("filter") or {}).get("_id")
        if not record_id:
            raise K8sException("db_dict must have a filter with an _id, to name the KDU after")
        return f"{kwargs['kdu_name']}-{record_id}" if kwargs.get("kdu_name") else str(record_id)

    @older_form(
        "cluster_uuid kdu_model atomic timeout params db_dict kdu_name namespace",
        argument_is(2, bool),
    )
    async def install(
        self,
        cluster_uuid: str,
        kdu_model: str,
        kdu_instance: str | None = None,
        atomic: bool = True,
        timeout: float | None = 1800,
        params: Mapping[str, Any] | None = None,
        db_dict: DbDict | None = None,
        kdu_name: str | None = None,
        namespace: str | None = None,
        **kwargs: Any,
    ) -> bool | str:
        """Gives True. Without `kdu_instance`, it chooses the name and gives that."""
        name = kdu_instance or self.generate_kdu_instance_name(db_dict=db_dict, kdu_name=kdu_name)
        model = model_name(namespace or name)
        async with self._call(kwargs, timeout, db_dict, "install") as call:
            overlay = sources.overlay_of(params, self.log)
            request = InstallRequest(
                name=model_name(name),
                model=model,
                source=await sources.source_of(call.client, kdu_model, overlay),
                atomic=atomic,
                wait=until_deployed(self._settle, skip=not atomic),
            )
            await kdus.place_on_cluster(call, request, cluster_uuid)
            self._record_model(name, model, db_dict)
            await kdus.run_trusting(call, call.client.connector.Install, request)
        await self._announce(cluster_uuid, name, db_dict, kwargs)
        return True if kdu_instance else name

    @older_form(
        "cluster_uuid kdu_instance kdu_model atomic timeout params db_dict", argument_is(3, bool)
    )
    async def upgrade(
        self,
        cluster_uuid: str,
        kdu_instance: str,
        kdu_model: str | None = None,
        params: Mapping[str, Any] | None = None,
        *,
        atomic: bool = True,
        timeout: float | None = 1800,
        db_dict: DbDict | None = None,
        namespace: str | None = None,
        force: bool = False,
        **kwargs: Any,
    ) -> int:
        """Brings a KDU to a bundle, or applies an overlay to its own. Gives the new revision."""
        async with self._call(kwargs, timeout, db_dict, "upgrade") as call:
            overlay = sources.overlay_of(params, self.log)
            request = UpgradeRequest(
                name=model_name(kdu_instance),
                source=await sources.source_of(call.client, kdu_model, overlay)
                if kdu_model
                else None,
                parameters=None if kdu_model else sources.parameters_of(overlay),
                prune=True,
                force=bool(force),
                atomic=atomic,
                wait=until_deployed(self._settle, skip=not atomic),
            )
            await kdus.adopt_if_older(call, request.name, self._model(kdu_instance, namespace))
            result = await kdus.run_trusting(call, call.client.connector.Upgrade, request)
        await self._announce(cluster_uuid, kdu_instance, db_dict, kwargs)
        return int(result.instance.revision)

    async def rollback(
        self,
        cluster_uuid: str,
        kdu_instance: str,
        revision: int = 0,
        db_dict: DbDict | None = None,
        **kwargs: Any,
    ) -> int:
        """Goes back to a revision, by default the one before. Gives the new revision."""
        async with self._call(kwargs, kwargs.get("timeout"), db_dict, "rollback") as call:
            request = RollbackRequest(
                name=model_name(kdu_instance),
                revision=int(revision or 0),
                wait=until_deployed(self._settle),
            )
            result = await call.run(call.client.connector.Rollback, request)
        await self._announce(cluster_uuid, kdu_instance, db_dict, kwargs)
        return int(result.instance.revision)

    async def scale(
        self,
        kdu_instance: str,
        scale: int,
        resource_name: str,
        total_timeout: float | None = 1800,
        namespace: str | None = None,
        **kwargs: Any,
    ) -> bool:
        """Brings the application `resource_name` to a number of units."""
        async with self._call(kwargs, total_timeout, kwargs.get("db_dict"), "scale") as call:
            request = ScaleApplicationRequest(
                model=self._model(kdu_instance, namespace),
                application=resource_name,
                count=int(scale),
                wait=until_deployed(self._settle),
            )
            await call.run(call.client.applications.ScaleApplication, request)
        return True

    async def exec_primitive(
        self,
        cluster_uuid: str | None = None,
        kdu_instance: str | None = None,
        primitive_name: str | None = None,
        timeout: float | None = 300,
        params: Mapping[str, Any] | None = None,
        db_dict: DbDict | None = None,
        namespace: str | None = None,
        **kwargs: Any,
    ) -> Record:
        """Runs an action on the leader of `params["application-name"]`, and gives its results."""
        parameters = dict(params or {})
        application = parameters.pop("application-name", None)
        if not (kdu_instance and primitive_name and application):
            raise K8sException(
                'kdu_instance, primitive_name and params["application-name"] must all be given'
            )
        async with self._call(kwargs, timeout, db_dict, primitive_name) as call:
            model = self._model(kdu_instance, namespace)
            results = await run_action(call, model, application, primitive_name, parameters)
        await self._announce(cluster_uuid, kdu_instance, db_dict, kwargs)
        return results

    async def add_relation(self, provider: Endpoint, requirer: Endpoint) -> None:
        """Relates two applications, through an offer if their models differ."""
        async with self._call({}) as call:
            await relate(call, provider, requirer, until_hooks_have_run(self._settle))

    async def upgrade_charm(
        self,
        ee_id: str | None = None,
        path: str | None = None,
        charm_id: str | None = None,
        charm_type: str | None = None,
        timeout: float | None = None,
    ) -> str:
        """Refreshes `<model>.<application>.k8s` on the controller `charm_id`."""
        async with self._call({"vca_id": charm_id}, timeout) as call:
            return await environments.refresh(call, ee_id, path, self._settle)

    async def uninstall(
        self, cluster_uuid: str, kdu_instance: str, namespace: str | None = None, **kwargs: Any
    ) -> bool:
        """Gives True once the KDU's model and storage are gone, or if they were already."""
        async with self._call(kwargs) as call:
            request = UninstallRequest(
                name=model_name(kdu_instance),
                force=self._force_removal,
                destroy_storage=True,
                destroy_model=True,
            )
            await kdus.adopt_if_older(call, request.name, self._model(kdu_instance, namespace))
            with tolerating("INSTANCE_NOT_FOUND"):
                await call.run(call.client.connector.Uninstall, request)
        return True

    # Reading

    async def instances_list(self, cluster_uuid: str, **kwargs: Any) -> list[Record]:
        """The `name`, `namespace`, `revision` and `status` of each KDU on a cluster."""
        async with self._call(kwargs) as call:
            instances = await kdus.instances_on(call, cluster_uuid)
        return [kdus.describe_instance(instance) for instance in instances]

    async def get_scale_count(
        self, resource_name: str, kdu_instance: str, namespace: str | None = None, **kwargs: Any
    ) -> int:
        """How many units the application `resource_name` has."""
        async with self._call(kwargs) as call:
            model = self._model(kdu_instance, namespace)
            return len((await read_application(call, model, resource_name)).units)

    async def status_kdu(
        self,
        cluster_uuid: str,
        kdu_instance: str,
        complete_status: bool = False,
        yaml_format: bool = False,
        namespace: str | None = None,
        **kwargs: Any,
    ) -> Record | str:
        """Each application's state, or the model's whole status as a dict or as YAML."""
        async with self._call(kwargs) as call:
            model = await read_model(call, self._model(kdu_instance, namespace))
        if not complete_status:
            return {each.name: {"status": each.status.raw_state} for each in model.applications}
        return yaml.safe_dump(full_status(model)) if yaml_format else full_status(model)

    async def update_vca_status(
        self, vcastatus: Record, kdu_instance: str, namespace: str | None = None, **kwargs: Any
    ) -> None:
        """Adds the KDU's action history, config and actions to each status in `vcastatus`."""
        async with self._call(kwargs) as call:
            for status in vcastatus.values():
                await add_details(call, self._model(kdu_instance, namespace), status)

    async def get_services(
        self, cluster_uuid: str, kdu_instance: str, namespace: str | None = None, **kwargs: Any
    ) -> list[Record]:
        """Every Kubernetes Service in the KDU's namespace."""
        return await self._services(cluster_uuid, self._model(kdu_instance, namespace))

    async def get_service(
        self, cluster_uuid: str, service_name: str, namespace: str | None = None, **kwargs: Any
    ) -> Record:
        """One Kubernetes Service, by its whole name."""
        found = await self._services(cluster_uuid, model_name(namespace or ""))
        services = {service["name"]: service for service in found}
        if service_name not in services:
            known = ", ".join(services) or "none"
            raise K8sException(f"the namespace has no Service {service_name!r}; it has {known}")
        return services[service_name]

    async def inspect_kdu(
        self, kdu_model: str, repo_url: str | None = None, **kwargs: Any
    ) -> Record:
        """The bundle's `applications`."""
        async with self._call(kwargs) as call:
            if not repo_url and (bundle := sources.local_bundle(kdu_model)):
                return sources.applications_in(bundle)
            inspected = await _inspect(call, kdu_model, repo_url)
        return {each.name: kdus.describe_application(each) for each in inspected.applications}

    async def help_kdu(
        self, kdu_model: str, repo_url: str | None = None, **kwargs: Any
    ) -> str | None:
        """The bundle's README, if it has one."""
        async with self._call(kwargs) as call:
            if not repo_url and (bundle := sources.local_bundle(kdu_model)):
                return sources.readme_beside(bundle)
            return (await _inspect(call, kdu_model, repo_url)).readme or None

    # LCM's database

    async def write_app_status_to_db(
        self, db_dict: DbDict | None, status: str, detailed_status: str, operation: str
    ) -> bool:
        """Records progress under `db_dict`'s path, and tells whether that worked."""
        fields = {"operation": operation, "status": status, "detailed-status": detailed_status}
        callback = None if _wants_kdu(self.on_update_db) else self.on_update_db
        return await write_status(self.db, db_dict, fields, callback, self.log)

    async def _announce(
        self, cluster_uuid: str | None, kdu_instance: str, db_dict: DbDict | None, kwargs: Record
    ) -> None:
        if not (self.on_update_db and db_dict and _wants_kdu(self.on_update_db)):
            return
        try:
            await notify(
                self.on_update_db,
                cluster_uuid=cluster_uuid,
                kdu_instance=kdu_instance,
                filter=db_dict["filter"],
                vca_id=kwargs.get("vca_id"),
            )
        except Exception as error:
            # The work is done, and LCM would repeat it if it were told otherwise.
            self.log.warning("on_update_db failed for %s: %s", kdu_instance, error)

    def _record_model(self, kdu_instance: str, model: str, db_dict: DbDict | None) -> None:
        if db_dict and db_dict["path"].startswith("_admin.deployed.K8s."):
            # An older LCM stores the instance's name only once `install` has given it.
            write(self.db, db_dict, {"namespace": model})
        else:
            update = {"_admin.deployed.K8s.$.namespace": model}
            self.db.set_one("nsrs", {_KDU_INSTANCE: kdu_instance}, update, fail_on_empty=False)

    def _model(self, kdu_instance: str, namespace: str | None) -> str:
        if not namespace:
            nsr = self.db.get_one("nsrs", {_KDU_INSTANCE: kdu_instance}, fail_on_empty=False)
            for entry in deployed(nsr, "K8s"):
                if entry.get("kdu-instance") == kdu_instance:
                    namespace = entry.get("namespace")
        return model_name(namespace or kdu_instance)

    # The server

    async def _services(self, cluster_uuid: str, namespace: str) -> list[Record]:
        async with self._call({}) as call:
            request = ListClusterServicesRequest(cluster=cluster_uuid, namespace=namespace)
            listing = call.client.clusters.ListClusterServices
            services = await call.read_all(listing, request, "services")
        return [kdus.describe_service(service) for service in services]

    @asynccontextmanager
    async def _call(
        self,
        kwargs: Record,
        timeout: float | None = None,
        db_dict: DbDict | None = None,
        operation: str = "",
    ) -> AsyncIterator[Call]:
        async def report(status: str, detail: str) -> None:
            await self.write_app_status_to_db(db_dict, status, detail, operation)

        async def observe(event: OperationEvent) -> None:
            if event.HasField("progress"):
                parts = event.progress.subject, event.progress.message
                await report("running", ": ".join(filter(None, parts)))

        vca_id = kwargs.get("vca_id")
        try:
            with as_k8s_exception():
                async with begin(self._connect, self.log, vca_id, timeout, None, observe) as call:
                    yield call
        except K8sException as error:
            await report("failed", error.message)
            raise
        await report("completed", f"{operation} completed")


def _wants_kdu(callback: Callback | None) -> bool:
    """Tells today's `on_update_db` from the older one, which takes a table and an update."""
    if callback is None:
        return False
    try:
        inspect.signature(callback).bind(cluster_uuid="", kdu_instance="", filter={}, vca_id=None)
    except TypeError:
        return False
    return True


async def _inspect(call: Call, kdu_model: str, repo_url: str | None) -> InspectResponse:
    location = f"{repo_url.rstrip('/')}/{kdu_model}" if repo_url else kdu_model
    request = InspectRequest(source=await sources.source_of(call.client, location))
    inspected: InspectResponse = await call.read(call.client.connector.Inspect, request)
    return inspected
