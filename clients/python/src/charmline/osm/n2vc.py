"""OSM's connector for the proxy and native charms that configure a network service."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from charmline import CharmlineError, aio
from charmline.osm import environments, hosts
from charmline.osm.actions import defined_actions, run_action, to_config
from charmline.osm.call import Call, Connect, begin
from charmline.osm.errors import BadArgument, as_n2vc_exception, tolerating
from charmline.osm.exceptions import N2VCNotFound
from charmline.osm.forms import argument_is, older_form
from charmline.osm.lcm import Callback, Database, DbDict, FileSystem, Record, deployed
from charmline.osm.models import destroy_model, ensure_model, existing_models
from charmline.osm.names import KUBERNETES_MACHINE, Environment, Namespace, model_name
from charmline.osm.naming import choose_application_name
from charmline.osm.progress import EntityState, N2VCDeploymentStatus, write, write_status
from charmline.osm.relations import Endpoint, RelationEndpoint, relate, unrelate
from charmline.osm.status import add_details, full_status, read_application, read_model
from charmline.osm.waits import until_deployed, until_hooks_have_run
from charmline.v1.application_service_pb2 import (
    ListApplicationMetricsRequest,
    SetApplicationConfigRequest,
)
from charmline.v1.controller_service_pb2 import CheckControllerRequest
from charmline.v1.machine_service_pb2 import CreateMachineRequest
from charmline.v1.operation_pb2 import OperationEvent

_NATIVE = "native_charm"
_VERIFY = "verify-ssh-credentials"
_older_relation = older_form("ee_id_1 ee_id_2 endpoint_1 endpoint_2", argument_is(0, str))


class N2VCJujuConnector:
    """Makes execution environments and runs primitives. `vca_id` is a controller's name.

    Of `vca_config`, `cloud`, `k8s_cloud` and `api_proxy` count, for the default controller; the
    server holds its address and login. Beyond OSM's arguments, `connect` opens a connection to the
    server, `settle` is for how many seconds readiness must hold, `force_removal` removes charms
    despite errors, and `private_key_path` is the SSH key for native charms' hosts.
    """

    verify_attempts = 20
    verify_interval = 15.0

    def __init__(
        self,
        db: Database,
        fs: FileSystem,
        log: logging.Logger | None = None,
        on_update_db: Callback | None = None,
        *,
        vca_config: Mapping[str, Any] | None = None,
        connect: Connect = aio.connect,
        settle: float | None = None,
        force_removal: bool = False,
        private_key_path: str | Path = "~/.ssh/id_n2vc_rsa",
        **unused: object,
    ) -> None:
        self.db = db
        self.fs = fs
        self.log = log or logging.getLogger(__name__)
        self.on_update_db = on_update_db
        self.vca_config = vca_config or {}
        self.private_key_path = Path(private_key_path).expanduser()
        self._connect = connect
        self._settle = settle
        self._force_removal = force_removal

    # Making environments

    def get_public_key(self) -> str:
        """The key that LCM puts on native charms' hosts."""
        with as_n2vc_exception():
            return hosts.public_key(self.private_key_path)

    async def create_execution_environment(
        self,
        namespace: str,
        db_dict: DbDict | None,
        reuse_ee_id: str | None = None,
        progress_timeout: float | None = None,
        total_timeout: float | None = None,
        vca_id: str | None = None,
        *,
        config: Mapping[str, Any] | None = None,
        artifact_path: str | None = None,
        vca_type: str | None = None,
    ) -> tuple[str, Record | None]:
        """Gets a machine for a proxy charm. A `k8s_proxy_charm` needs none, and is deployed."""
        if vca_type == "k8s_proxy_charm":
            charm = artifact_path or ""
            limits = progress_timeout, total_timeout
            ee_id = await self.install_k8s_proxy_charm(
                Path(charm).name, namespace, charm, db_dict, *limits, config, vca_id
            )
            return ee_id, None
        async with self._call(vca_id, db_dict, progress_timeout, total_timeout) as call:
            if reuse_ee_id:
                environment = Environment.parse(reuse_ee_id)
                reused = await environments.present_machine(call, environment)
                environment = replace(environment, machine=reused)
            else:
                environment = await self._new_environment(call, namespace, db_dict)
            request = CreateMachineRequest(model=environment.model, machine=environment.machine)
            machine = (await call.run(call.client.machines.CreateMachine, request)).machine
            ee_id = self._record(replace(environment, machine=machine.id), db_dict)
            await self._report(db_dict, EntityState("machine", machine.raw_state, machine.message))
        return ee_id, {"hostname": next(iter(machine.addresses), None)}

    async def register_execution_environment(
        self,
        namespace: str,
        credentials: Mapping[str, Any],
        db_dict: DbDict | None,
        progress_timeout: float | None = None,
        total_timeout: float | None = None,
        vca_id: str | None = None,
    ) -> str:
        """Enrols a native charm's host over SSH."""
        async with self._call(vca_id, db_dict, progress_timeout, total_timeout) as call:
            model, proxy = (
                Namespace.parse(namespace).machine_model,
                self._setting(call, "api_proxy"),
            )
            request = hosts.enrolment(model, credentials, self.private_key_path, proxy)
            environment = await self._new_environment(call, namespace, db_dict)
            machine = await hosts.enrol(call, request)
            await self._report(db_dict, EntityState("machine", "started", ""))
        return str(replace(environment, machine=machine))

    async def install_configuration_sw(
        self,
        ee_id: str,
        artifact_path: str,
        db_dict: DbDict | None,
        progress_timeout: float | None = None,
        total_timeout: float | None = None,
        config: Mapping[str, Any] | None = None,
        num_units: int = 1,
        vca_id: str | None = None,
        scaling_out: bool = False,
        vca_type: str | None = None,
    ) -> None:
        """Deploys a charm on the environment's machine, and waits until it is active or blocked."""
        async with self._call(vca_id, db_dict, progress_timeout, total_timeout) as call:
            environment = Environment.parse(ee_id)
            await environments.deploy(
                call,
                environment,
                self._artifact(artifact_path),
                config,
                until_deployed(self._settle),
                units=int(num_units),
                native=vca_type == _NATIVE,
            )
            await self._report_application(call, environment, db_dict)

    async def install_k8s_proxy_charm(
        self,
        charm_name: str,
        namespace: str,
        artifact_path: str,
        db_dict: DbDict | None,
        progress_timeout: float | None = None,
        total_timeout: float | None = None,
        config: Mapping[str, Any] | None = None,
        vca_id: str | None = None,
    ) -> str:
        """Deploys a proxy charm on Kubernetes, and gives its `ee_id`."""
        async with self._call(vca_id, db_dict, progress_timeout, total_timeout) as call:
            charm = self._artifact(artifact_path)
            environment = await self._new_environment(call, namespace, db_dict, kubernetes=True)
            # Recorded first, so that LCM can delete a charm that fails to start.
            ee_id = self._record(environment, db_dict)
            await environments.deploy(
                call, environment, charm, config, until_deployed(self._settle)
            )
            await self._report_application(call, environment, db_dict)
        return ee_id

    # Operating charms

    async def get_ee_ssh_public__key(
        self,
        ee_id: str,
        db_dict: DbDict | None,
        progress_timeout: float | None = None,
        total_timeout: float | None = None,
        vca_id: str | None = None,
    ) -> Any:
        """The key with which a proxy charm logs in to its VNF."""
        limits = progress_timeout, total_timeout
        async with self._call(vca_id, db_dict, *limits, "get-ssh-public-key") as call:
            environment = Environment.parse(ee_id)
            charm = environment.model, environment.application
            # A charm may have a key from the start, and then refuse to make another.
            with tolerating("ACTION_NOT_FOUND", "ACTION_FAILED"):
                await run_action(call, *charm, "generate-ssh-key")
            results = await run_action(call, *charm, "get-ssh-public-key")
        return results.get("pubkey", results)

    async def exec_primitive(
        self,
        ee_id: str,
        primitive_name: str,
        params_dict: Mapping[str, Any] | None,
        db_dict: DbDict | None = None,
        progress_timeout: float | None = None,
        total_timeout: float | None = None,
        vca_id: str | None = None,
        vca_type: str | None = None,
    ) -> Record | str:
        """Runs an action and gives its results. The primitive `config` sets config instead."""
        limits = progress_timeout, total_timeout
        async with self._call(vca_id, db_dict, *limits, primitive_name) as call:
            environment = Environment.parse(ee_id)
            units = await _action_units(call, environment, vca_type)
            if primitive_name == "config":
                await self._configure(call, environment, params_dict or {})
                await self._verify_ssh(call, environment, units)
                return "CONFIG OK"
            charm = environment.model, environment.application
            return await run_action(call, *charm, primitive_name, params_dict, units)

    @_older_relation
    async def add_relation(
        self, provider: Endpoint | None = None, requirer: Endpoint | None = None, **older: str
    ) -> None:
        """Relates two charms, also given as `ee_id_1`, `ee_id_2`, `endpoint_1`, `endpoint_2`."""
        async with self._call(None) as call:
            ends = _ends(provider, requirer, older)
            await relate(call, *ends, until_hooks_have_run(self._settle))

    @_older_relation
    async def remove_relation(
        self, provider: Endpoint | None = None, requirer: Endpoint | None = None, **older: str
    ) -> None:
        """Removes what `add_relation` made with the same arguments."""
        async with self._call(None) as call:
            await unrelate(call, *_ends(provider, requirer, older))

    async def upgrade_charm(
        self,
        ee_id: str | None = None,
        path: str | None = None,
        charm_id: str | None = None,
        charm_type: str | None = None,
        timeout: float | None = None,
    ) -> str:
        """Refreshes an environment's charm from `path`, on the controller `charm_id`."""
        async with self._call(charm_id, total_timeout=timeout) as call:
            return await environments.refresh(call, ee_id, path, self._settle)

    # Removing

    async def delete_execution_environment(
        self,
        ee_id: str,
        db_dict: DbDict | None = None,
        total_timeout: float | None = None,
        scaling_in: bool = False,
        vca_type: str | None = None,
        vca_id: str | None = None,
        application_to_delete: str | None = None,
    ) -> None:
        """Removes the charm and its machine, and the model once that is empty.

        Scaling in keeps the model, and a native charm's other units.
        """
        force = self._force_removal
        async with self._call(vca_id, db_dict, total_timeout=total_timeout) as call:
            environment = Environment.parse(ee_id)
            shrinking = scaling_in and application_to_delete != environment.application
            with tolerating("MODEL_NOT_FOUND"):
                if vca_type != _NATIVE:
                    machine = await environments.present_machine(call, environment)
                    environment = replace(environment, machine=machine)
                if shrinking and vca_type == _NATIVE:
                    wait = until_hooks_have_run(self._settle)
                    await environments.remove_unit(call, environment, wait, force=force)
                else:
                    await environments.remove_application(call, environment, force=force)
                with tolerating("MACHINE_IN_USE"):
                    await environments.remove_machine(call, environment)
                if not shrinking:
                    await environments.remove_model_if_empty(call, environment.model, force=force)

    async def deregister_execution_environments(
        self, *ee_ids: str, vca_id: str | None = None
    ) -> None:
        """Releases the machines of environments that have no charm."""
        async with self._call(vca_id) as call:
            if not ee_ids:
                raise BadArgument("ee_ids", "name the execution environments")
            chosen = [Environment.parse(ee_id) for ee_id in ee_ids]
            await _all(environments.remove_machine(call, each) for each in chosen)

    async def delete_namespace(
        self,
        namespace: str,
        db_dict: DbDict | None = None,
        total_timeout: float | None = None,
        vca_id: str | None = None,
    ) -> None:
        """Destroys a network service's two models of charms, if they are still there."""

        async def destroy(model: str) -> None:
            try:
                await destroy_model(call, model, force=self._force_removal)
            except CharmlineError as error:
                # A KDU with no name of its own has the service's, and is `uninstall`'s to remove.
                if not (error.reason == "MODEL_IN_USE" and "instance" in error.metadata):
                    raise

        async with self._call(vca_id, db_dict, total_timeout=total_timeout) as call:
            service = Namespace.parse(namespace)
            await _all(map(destroy, [service.machine_model, service.kubernetes_model]))

    # Reading

    async def get_status(
        self, namespace: str, yaml_format: bool = True, vca_id: str | None = None
    ) -> Record | str:
        """The whole status of each model of a network service, its KDUs' included."""
        statuses = {}
        async with self._call(vca_id) as call:
            for model in await existing_models(call, self._models(Namespace.parse(namespace))):
                with tolerating("MODEL_NOT_FOUND"):
                    statuses[model] = full_status(await read_model(call, model))
        return yaml.safe_dump(statuses) if yaml_format else statuses

    async def update_vca_status(self, vcastatus: Record, vca_id: str | None = None) -> None:
        """Adds action history, config and actions to what `get_status` gave."""
        async with self._call(vca_id) as call:
            for model, status in vcastatus.items():
                await add_details(call, model, status)

    async def get_metrics(
        self, model_name: str, application_name: str, vca_id: str | None = None
    ) -> dict[str, list[Record]]:
        """Each unit's latest metrics."""
        async with self._call(vca_id) as call:
            request = ListApplicationMetricsRequest(model=model_name, application=application_name)
            listing = call.client.applications.ListApplicationMetrics
            metrics = await call.read_all(listing, request, "metrics")
        by_unit: dict[str, list[Record]] = {}
        for metric in metrics:
            by_unit.setdefault(metric.unit, []).append(
                {
                    "unit": metric.unit,
                    "key": metric.key,
                    "value": metric.value,
                    "labels": dict(metric.labels),
                    "time": metric.time.ToJsonString(),
                }
            )
        return by_unit

    async def validate_vca(self, vca_id: str | None) -> None:
        """Raises unless the server can log in to that controller now."""
        async with self._call(vca_id) as call:
            request = CheckControllerRequest(name=call.controller)
            await call.read(call.client.controllers.CheckController, request)

    async def disconnect(self, vca_id: str | None = None) -> None:
        """Has nothing to close: each call closes its own connection, and no other's."""

    # LCM's database

    async def write_app_status_to_db(
        self,
        db_dict: DbDict | None,
        status: N2VCDeploymentStatus | str,
        detailed_status: str,
        vca_status: str,
        entity_type: str,
    ) -> None:
        """Records progress under `db_dict`'s path."""
        fields = {
            "status": getattr(status, "value", status),
            "detailed-status": detailed_status,
            "VCA-status": vca_status,
            "entity-type": entity_type,
        }
        await write_status(self.db, db_dict, fields, self.on_update_db, self.log)

    async def _report(self, db_dict: DbDict | None, state: EntityState) -> None:
        await self.write_app_status_to_db(
            db_dict, state.status, state.message, state.vca_status, state.entity_type
        )

    async def _report_application(
        self, call: Call, environment: Environment, db_dict: DbDict | None
    ) -> None:
        if db_dict:
            state = (
                await read_application(call, environment.model, environment.application)
            ).status
            await self._report(db_dict, EntityState("application", state.raw_state, state.message))

    def _record(self, environment: Environment, db_dict: DbDict | None) -> str:
        if db_dict:
            write(self.db, db_dict, {"ee_id": str(environment)})
        return str(environment)

    def _models(self, service: Namespace) -> list[str]:
        models = [service.machine_model, service.kubernetes_model]
        nsr = self.db.get_one("nsrs", {"_id": service.ns}, fail_on_empty=False)
        for kdu in deployed(nsr, "K8s"):
            model = kdu.get("namespace") or kdu.get("kdu-instance")
            if model and kdu.get("k8scluster-type") in ("juju", "juju-bundle"):
                models.append(model_name(model))
        return models

    # Steps

    async def _new_environment(
        self, call: Call, namespace: str, db_dict: DbDict | None, *, kubernetes: bool = False
    ) -> Environment:
        """One whose model exists. Off Kubernetes, its machine is still to be filled in."""
        service = Namespace.parse(namespace)
        model = service.kubernetes_model if kubernetes else service.machine_model
        application = choose_application_name(self.db, service, db_dict)
        cloud = self._setting(call, "k8s_cloud" if kubernetes else "cloud")
        await ensure_model(call, model, kubernetes=kubernetes, cloud=cloud)
        return Environment(model, application, KUBERNETES_MACHINE if kubernetes else "")

    def _setting(self, call: Call, key: str) -> str | None:
        """`vca_config` describes the default controller alone."""
        return None if call.controller else self.vca_config.get(key)

    def _artifact(self, artifact_path: str) -> Path:
        charm = Path(self.fs.path) / (artifact_path or "").lstrip("/")
        if not artifact_path or not charm.exists():
            raise BadArgument("artifact_path", f"there is no charm at {charm}")
        return charm

    async def _configure(
        self, call: Call, environment: Environment, params: Mapping[str, Any]
    ) -> None:
        # LCM wraps them when `config` is run as an action. No option's value can be a map.
        if params.keys() == {"params"} and isinstance(params["params"], Mapping):
            params = params["params"]
        if params:
            request = SetApplicationConfigRequest(
                model=environment.model,
                application=environment.application,
                config=to_config(params),
                wait=until_hooks_have_run(self._settle),
            )
            await call.run(call.client.applications.SetApplicationConfig, request)

    async def _verify_ssh(self, call: Call, environment: Environment, units: list[str]) -> None:
        """Tries repeatedly, since the VNF that a proxy charm logs in to may still be booting."""
        charm = environment.model, environment.application
        if _VERIFY not in await defined_actions(call, *charm):
            return
        for attempts_left in reversed(range(self.verify_attempts)):
            try:
                await run_action(call, *charm, _VERIFY, units=units)
            except CharmlineError as error:
                can_wait = attempts_left and call.remaining > self.verify_interval
                if error.reason != "ACTION_FAILED" or not can_wait:
                    raise
                await asyncio.sleep(self.verify_interval)
            else:
                return

    @asynccontextmanager
    async def _call(
        self,
        vca_id: str | None,
        db_dict: DbDict | None = None,
        progress_timeout: float | None = None,
        total_timeout: float | None = None,
        primitive: str | None = None,
    ) -> AsyncIterator[Call]:
        async def observe(event: OperationEvent) -> None:
            for state in EntityState.in_event(event):
                await self._report(db_dict, state)

        limits = total_timeout, progress_timeout
        with as_n2vc_exception(primitive):
            async with begin(self._connect, self.log, vca_id, *limits, observe) as call:
                yield call


async def _action_units(call: Call, environment: Environment, vca_type: str | None) -> list[str]:
    """A native charm's action belongs on its own host. No unit means the leader."""
    if vca_type != _NATIVE:
        return []
    units = await environments.own_units(call, environment)
    if not units:
        raise N2VCNotFound(
            f"{environment.application} has no unit on machine {environment.machine}"
        )
    return units[:1]


def _ends(
    provider: Endpoint | None, requirer: Endpoint | None, older: Mapping[str, str]
) -> tuple[Endpoint, Endpoint]:
    if provider and requirer and not older:
        return provider, requirer
    if provider or requirer or older.keys() != {"ee_id_1", "ee_id_2", "endpoint_1", "endpoint_2"}:
        problem = "give it with requirer, or else ee_id_1, ee_id_2, endpoint_1 and endpoint_2"
        raise BadArgument("provider", problem)
    return (
        RelationEndpoint(older["ee_id_1"], None, older["endpoint_1"]),
        RelationEndpoint(older["ee_id_2"], None, older["endpoint_2"]),
    )


async def _all(steps: Iterable[Awaitable[None]]) -> None:
    """Lets every step end before it raises the first failure."""
    for outcome in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
