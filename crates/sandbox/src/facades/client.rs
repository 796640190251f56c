//! A model's whole status.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Method::Plain;
use super::wire::{self, ADDRESS, null_if_empty, omit_empty};
use super::{Call, Facade, Socket, all_watcher, origin, status_history, storage};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{
    Application, Life, Machine, MachineId, Model, Offer, Provisioning, Relation, RemoteApplication,
    State, Status, Unit,
};

pub const FACADE: Facade = Facade {
    name: "Client",
    socket: Socket::Model,
    versions: |series| match series {
        Series::V2_9 => &[1, 2, 3, 4, 5, 6],
        Series::V3_6 => &[6, 7, 8],
        Series::V4_0 => &[8],
    },
    methods: &[
        ("FullStatus", Plain(full_status)),
        ("StatusHistory", Plain(status_history::get)),
        ("WatchAll", Plain(all_watcher::start)),
    ],
};

const NOT_COMMUNICATING: &str = "agent is not communicating with the server";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct StatusParams {
    include_storage: bool,
    patterns: Vec<String>,
}

fn full_status(call: &Call) -> Result<Value> {
    let StatusParams { patterns, include_storage } = call.params()?;
    if !patterns.is_empty() {
        return Err(match call.series() {
            Series::V2_9 | Series::V3_6 => Error::not_supported("patterns in the sandbox"),
            Series::V4_0 => Error::not_implemented("patterns are"),
        });
    }
    let model = &*call.model;
    if call.controller().faults.redirects.lock().contains_key(&model.uuid) {
        return Ok(remains_of(model));
    }
    let frozen = call.controller().faults.frozen_status.lock().as_ref().map(|by_model| {
        let empty = || Report { model, state: &State::new(model.cloud.is_kubernetes()) }.whole();
        by_model.get(&model.uuid).cloned().unwrap_or_else(empty)
    });
    let mut status = frozen.unwrap_or_else(|| status_of(model));
    if include_storage && call.series() > Series::V2_9 {
        storage::add_to_status(&mut status, &model.read(), call.series());
    }
    Ok(status)
}

/// What a socket that stays open shows of a model that has been migrated.
fn remains_of(model: &Model) -> Value {
    let mut state = State::new(model.cloud.is_kubernetes());
    state.status =
        Status::new("busy", "migrating: successful, removing model from source controller");
    Report { model, state: &state }.whole()
}

pub fn status_of(model: &Model) -> Value {
    Report { model, state: &model.read() }.whole()
}

struct Report<'a> {
    model: &'a Model,
    state: &'a State,
}

impl Report<'_> {
    fn whole(&self) -> Value {
        let Self { model, state } = self;
        let applications = state
            .applications
            .iter()
            .map(|(name, application)| (name, self.application(application)));
        let hosts = state.machines.iter().filter(|(id, _)| id.host().is_none());
        let machines = hosts.map(|(id, machine)| (id.to_string(), self.machine(*id, machine)));
        let mut relations: Vec<_> =
            state.relations.values().map(|relation| self.relation(relation)).collect();
        // Juju collects relations from a map, in no order.
        relations.sort_by_cached_key(|_| Uuid::new_v4());
        let offers = state.offers.iter().map(|(name, offer)| (name, self.offer(name, offer)));
        let remotes = state
            .remote_applications
            .iter()
            .map(|(name, remote)| (name, self.remote(name, remote)));
        let mut whole = json!({
            "model": {
                "name": model.name,
                "type": model.cloud.model_type(),
                "cloud-tag": model.cloud.tag(),
                "region": model.region,
                "version": model.series.version(),
                "available-version": "",
                "model-status": detailed(&state.status),
            },
            "remote-applications": Value::from_iter(remotes),
            "offers": Value::from_iter(offers),
            "controller-timestamp": Timestamp::now(),
        });
        // The large values are moved in, as `json!` would copy them.
        whole["applications"] = applications.collect();
        whole["machines"] = machines.collect();
        whole["relations"] = null_if_empty(relations.into());
        if model.series < Series::V4_0 {
            whole["branches"] = json!({});
            whole["model"]["sla"] = json!("unsupported");
            whole["model"]["meter-status"] = json!({"color": "", "message": ""});
        } else {
            whole["branches"] = Value::Null;
            whole["model"]["model-status"]["data"] = Value::Null;
            whole["model"]["model-status"]["since"] = json!(Timestamp::now());
        }
        whole
    }

    fn application(&self, application: &Application) -> Value {
        let principals: BTreeSet<&String> = (self.state.relations.values())
            .filter(|relation| application.is_subordinate() && relation.is_container_scoped())
            .filter_map(|relation| Some(&relation.seen_from(&application.name)?.1.application))
            .collect();
        let on_kubernetes = self.model.cloud.is_kubernetes();
        let status = application.status.clone();
        let mut described = json!({
            "charm": application.origin.url,
            "charm-channel": application.origin.channel,
            "charm-rev": application.origin.revision().filter(|_| self.model.series > Series::V2_9),
            "charm-version": "",
            "charm-profile": "",
            "can-upgrade-to": "",
            "exposed": !application.exposed.is_empty(),
            "exposed-endpoints": application.exposed,
            "life": self.life(application.lifecycle.life),
            "relations": self.related_to(&application.name),
            "subordinate-to": principals,
            "status": detailed(&status.unwrap_or_else(|| self.state.derived_status(application))),
            "workload-version": self.state.workload_version(&application.name),
            "endpoint-bindings": self.state.spaces_of(application, self.model.series),
            "int": if on_kubernetes { application.scale } else { 0 },
            "public-address": if on_kubernetes { ADDRESS } else { "" },
        });
        let units = self.state.units_of(&application.name).filter(|unit| unit.principal.is_none());
        described["units"] = self.units(units);
        if self.model.series < Series::V4_0 {
            described["meter-statuses"] = Value::Null;
        } else {
            described["status"]["data"] = Value::Null;
        }
        let mut described =
            origin::with_base(described, &application.origin.base, self.model.series);
        if on_kubernetes && self.model.series == Series::V2_9 {
            described["base"] = json!({"name": "kubernetes", "channel": "kubernetes"});
            described["series"] = json!("kubernetes");
        }
        omit_empty(described, &["charm-channel", "charm-rev", "exposed-endpoints", "int"])
    }

    /// The related applications, by endpoint.
    fn related_to(&self, application: &str) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut related = BTreeMap::<&str, BTreeSet<&str>>::new();
        for (own, far) in
            self.state.relations.values().filter_map(|relation| relation.seen_from(application))
        {
            related.entry(&own.name).or_default().insert(&far.application);
        }
        related
    }

    fn offer(&self, name: &str, offer: &Offer) -> Value {
        let endpoints = offer.ends.iter().map(|end| (&end.name, wire::remote_endpoint(end)));
        let connections = self.model.connections.to(offer).len();
        json!({
            "offer-name": name,
            "application-name": offer.application,
            "charm": self.state.applications.get(&offer.application).map(|application| &application.origin.url),
            "endpoints": Value::from_iter(endpoints),
            "active-connected-count": connections,
            "total-connected-count": connections,
        })
    }

    fn remote(&self, name: &str, remote: &RemoteApplication) -> Value {
        json!({
            "offer-url": remote.offer_url,
            "offer-name": name,
            "endpoints": Value::from_iter(remote.ends.iter().map(wire::remote_endpoint)),
            "life": self.life(remote.lifecycle.life),
            "relations": self.related_to(name),
            "status": detailed(&remote.status),
        })
    }

    fn units<'a>(&self, units: impl Iterator<Item = &'a Unit>) -> Value {
        null_if_empty(units.map(|unit| (&unit.name, self.unit(unit))).collect())
    }

    fn unit(&self, unit: &Unit) -> Value {
        let in_pod = unit.machine.is_none();
        let wanted = self
            .state
            .applications
            .get(&unit.application)
            .map(|application| &application.origin.url);
        let outdated =
            unit.charm_url.as_deref().filter(|url| wanted.is_some_and(|wanted| wanted != url));
        // 4.0 never says which charm a unit is still on.
        let outdated = outdated.filter(|_| self.model.series < Series::V4_0);
        let (agent, workload) = self.statuses_of(unit);
        let machine = unit.machine.filter(|_| unit.principal.is_none());
        let mut described = json!({
            "agent-status": self.agent(&agent, unit.lifecycle.life),
            "workload-status": detailed(&workload),
            "workload-version": unit.workload_version,
            "machine": machine.map(|id| id.to_string()).unwrap_or_default(),
            "opened-ports": null_if_empty(json!(unit.opened_ports)),
            "public-address": if in_pod || !self.state.has_agent(unit) { "" } else { ADDRESS },
            "address": in_pod.then_some(ADDRESS),
            "provider-id": in_pod.then(|| unit.name.replace('/', "-")),
            "charm": outdated.unwrap_or_default(),
            "leader": self.state.is_leader(unit),
        });
        described["subordinates"] = self.units(self.state.subordinates_of(&unit.name));
        omit_empty(described, &["address", "provider-id", "leader"])
    }

    /// The agent's and the workload's statuses. An error shows even while the agent is lost.
    fn statuses_of(&self, unit: &Unit) -> (Status, Status) {
        let (mut agent, mut workload) = (unit.agent().clone(), unit.shown_workload().clone());
        if self.model.stalls().agents && unit.charm_url.is_some() {
            agent = Status::since(agent.since, "lost", NOT_COMMUNICATING);
            if !unit.has_failed_hook() {
                let message = format!("agent lost, see 'juju show-status-log {}'", unit.name);
                workload = Status::since(workload.since, "unknown", message);
            }
        }
        (agent, workload)
    }

    fn machine(&self, id: MachineId, machine: &Machine) -> Value {
        let agent = match machine.provisioning {
            // With no agent to hear from, status says so in place of the error.
            Provisioning::Failed(_) => Status::since(machine.since, "down", NOT_COMMUNICATING),
            _ => machine.agent_status(),
        };
        let addresses = wire::addresses_of(machine);
        let containers = self
            .state
            .containers_on(id)
            .map(|(id, container)| (id.to_string(), self.machine(*id, container)));
        let mut described = json!({
            "id": id.to_string(),
            "agent-status": self.agent(&agent, machine.lifecycle.life),
            "instance-status": detailed(&machine.instance_status()),
            "modification-status": detailed(&Status::since(machine.since, "idle", "")),
            "instance-id": machine.instance_id(id).as_deref().unwrap_or("pending"),
            "display-name": "",
            "dns-name": addresses.first().copied().unwrap_or_default(),
            "ip-addresses": addresses,
            "containers": Value::from_iter(containers),
            "constraints": machine.constraints.to_string(),
            "hardware": machine.manual.as_ref().map(|host| host.hardware.to_string()).unwrap_or_default(),
            "jobs": ["JobHostUnits"],
            "has-vote": false,
            "wants-vote": false,
        });
        if self.model.series >= Series::V4_0 {
            described["instance-status"]["since"] = Value::Null;
            let unset = &mut described["modification-status"];
            (unset["status"], unset["since"], unset["data"]) =
                ("".into(), Value::Null, Value::Null);
        }
        origin::with_base(
            omit_empty(described, &["ip-addresses"]),
            &machine.base,
            self.model.series,
        )
    }

    fn relation(&self, relation: &Relation) -> Value {
        let endpoints = relation.ends.iter().map(|end| {
            let application = self.state.applications.get(&end.application);
            json!({
                "application": end.application,
                "name": end.name,
                "role": end.role(),
                "subordinate": application.is_some_and(Application::is_subordinate),
            })
        });
        let mut units = relation.ends.iter().flat_map(|end| self.state.units_of(&end.application));
        let entered = units.any(|unit| unit.scopes.contains(&relation.id));
        let word = if entered { "joined" } else { "joining" };
        let mut status = detailed(&Status::since(relation.created, word, ""));
        if !relation.lifecycle.is_alive() {
            status["life"] = json!(relation.lifecycle.life);
        }
        json!({
            "id": relation.id,
            "key": relation.key(),
            "interface": relation.ends.first().map(|end| &end.endpoint.interface),
            "scope": relation.scope(),
            "endpoints": Value::from_iter(endpoints),
            "status": status,
        })
    }

    fn agent(&self, status: &Status, of: Life) -> Value {
        let mut described = detailed(status);
        described["version"] = self.model.series.version().into();
        described["life"] = self.life(of);
        described
    }

    /// Before 4.0, status leaves out the life of an entity that is alive, unlike deltas.
    fn life(&self, life: Life) -> Value {
        if life == Life::Alive && self.model.series < Series::V4_0 {
            json!("")
        } else {
            json!(life)
        }
    }
}

fn detailed(status: &Status) -> Value {
    let data = status.data.iter().filter(|(key, _)| *key == "relation-id");
    json!({
        "status": status.word,
        "info": status.message,
        "data": Value::from_iter(data.map(|(key, value)| (key, value.clone()))),
        "since": status.since,
        "kind": "",
        "version": "",
        "life": "",
    })
}
