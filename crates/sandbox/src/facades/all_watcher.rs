//! Deltas, which 4.0 no longer has. Each batch is the difference between the model as it is and as
//! the watcher last reported it, so changes between two calls collapse, as they do in Juju.

use std::collections::BTreeMap;

use formats::names::Base;
use serde_json::{Value, json};

use super::session::WATCHER_METHODS;
use super::wire::{self, ADDRESS};
use super::{Call, Facade, Socket, action, annotations, model_config, origin};
use crate::Series;
use crate::controller::CONTROLLER_MODEL;
use crate::error::{Error, Result};
use crate::model::{
    Application, ContainerKind, Machine, MachineId, Model, Offer, Relation, RemoteApplication,
    State, Status, Task, Unit,
};

pub const FACADE: Facade = Facade {
    name: "AllWatcher",
    socket: Socket::Model,
    versions: |series| match series {
        Series::V2_9 => &[1, 2, 3],
        Series::V3_6 => &[3],
        Series::V4_0 => &[],
    },
    methods: WATCHER_METHODS,
};

/// Entities by kind and key.
type Entities = BTreeMap<(&'static str, String), Value>;

#[derive(Default)]
struct Reported {
    entities: Entities,
    /// Tasks pile up, so they are picked by revision and not compared.
    task_revision: u64,
}

pub fn start(call: &Call) -> Result<Value> {
    if call.series() >= Series::V4_0 {
        return Err(Error::not_implemented("WatchAll"));
    }
    let mut reported = Reported::default();
    let id = call.session.watch(&FACADE, move |model, state| reported.catch_up(model, state))?;
    Ok(json!({"watcher-id": id}))
}

impl Reported {
    fn catch_up(&mut self, model: &Model, state: &State) -> Option<Value> {
        let current = entities(model, state);
        let delta = |kind: &str, verb: &str, mut entity: Value| {
            entity["model-uuid"] = json!(model.uuid);
            Value::Array(vec![kind.into(), verb.into(), entity])
        };
        let changed = current.iter().filter(|(key, now)| self.entities.get(key) != Some(now));
        let removed = self.entities.iter().filter(|(key, _)| !current.contains_key(key));
        let tasks = state.tasks.all().filter(|task| task.revision > self.task_revision);
        let deltas: Vec<Value> = changed
            .map(|((kind, _), entity)| delta(kind, "change", entity.clone()))
            .chain(tasks.map(|changed| delta("action", "change", task(changed))))
            .chain(removed.map(|((kind, _), entity)| delta(kind, "remove", entity.clone())))
            .collect();
        *self = Self { entities: current, task_revision: state.tasks.revision };
        (!deltas.is_empty()).then(|| Value::from_iter([("deltas", deltas)]))
    }
}

fn entities(model: &Model, state: &State) -> Entities {
    let own = json!({
        "name": model.name,
        "life": state.lifecycle.life,
        "owner": model.owner,
        "is-controller": model.name == CONTROLLER_MODEL,
        "config": model_config::values(model),
        "status": status(&state.status),
        "constraints": {},
        "type": model.cloud.model_type(),
        "cloud": model.cloud.name,
        "version": model.series.version(),
    });
    let mut all = Entities::from([(("model", String::new()), own)]);
    for (name, it) in &state.applications {
        all.insert(("application", name.clone()), application(state, it));
    }
    for (name, it) in &state.units {
        all.insert(("unit", name.clone()), unit(model.series, state, it));
    }
    for (id, it) in &state.machines {
        all.insert(("machine", id.to_string()), machine(model.series, *id, it));
    }
    for it in state.relations.values() {
        all.insert(("relation", it.key()), relation(it));
    }
    for (name, it) in &state.offers {
        all.insert(("applicationOffer", name.clone()), offer(model, state, name, it));
    }
    for (name, it) in &state.remote_applications {
        all.insert(("remoteApplication", name.clone()), remote_application(name, it));
    }
    for (part, notes) in &state.annotations {
        let tag = annotations::tag_of(model, part);
        all.insert(("annotation", tag.clone()), json!({"tag": tag, "annotations": notes}));
    }
    all
}

fn offer(model: &Model, state: &State, name: &str, offer: &Offer) -> Value {
    let connections = model.connections.to(offer).len();
    json!({
        "offer-name": name,
        "offer-uuid": offer.uuid,
        "application-name": offer.application,
        "charm-name": state.applications.get(&offer.application).map(|application| application.code.name()),
        "total-connected-count": connections,
        "active-connected-count": connections,
    })
}

fn remote_application(name: &str, remote: &RemoteApplication) -> Value {
    json!({
        "name": name,
        "offer-uuid": remote.offer_uuid,
        "offer-url": remote.offer_url,
        "life": remote.lifecycle.life,
        "status": status(&remote.status),
    })
}

fn application(state: &State, application: &Application) -> Value {
    let unset = Status::since(application.created, "unset", "");
    let described = json!({
        "name": application.name,
        "exposed": !application.exposed.is_empty(),
        "charm-url": application.origin.url,
        "owner-tag": "",
        "life": application.lifecycle.life,
        "min-units": 0,
        "constraints": application.constraints,
        "config": application.options.set,
        "subordinate": application.is_subordinate(),
        "status": status(application.status.as_ref().unwrap_or(&unset)),
        "workload-version": state.workload_version(&application.name),
    });
    wire::omit_empty(described, &["config"])
}

fn unit(series: Series, state: &State, unit: &Unit) -> Value {
    let application = state.applications.get(&unit.application);
    let machine = unit.machine.filter(|_| unit.principal.is_none());
    let (platform_key, platform) =
        platform(series, application.map(|application| &application.origin.base));
    json!({
        "name": unit.name,
        "application": unit.application,
        platform_key: platform,
        "charm-url": unit.charm_url.as_deref().unwrap_or_default(),
        "life": unit.lifecycle.life,
        "public-address": ADDRESS,
        "private-address": ADDRESS,
        "machine-id": machine.map(|id| id.to_string()).unwrap_or_default(),
        "ports": null,
        "port-ranges": null,
        "principal": unit.principal.as_deref().unwrap_or_default(),
        "subordinate": unit.principal.is_some(),
        "workload-status": status(unit.shown_workload()),
        "agent-status": status(unit.agent()),
    })
}

fn machine(series: Series, id: MachineId, machine: &Machine) -> Value {
    let (platform_key, platform) = platform(series, Some(&machine.base));
    let addresses = wire::addresses_of(machine).into_iter();
    let addresses = addresses
        .map(|address| json!({"value": address, "type": "ipv4", "scope": "local-machine"}));
    json!({
        "id": id.to_string(),
        "instance-id": machine.instance_id(id).unwrap_or_default(),
        "agent-status": status(&machine.agent_status()),
        "instance-status": status(&machine.instance_status()),
        "life": machine.lifecycle.life,
        platform_key: platform,
        "container-type": id.container_kind().map_or("", ContainerKind::name),
        "supported-containers": null,
        "supported-containers-known": false,
        "jobs": ["JobHostUnits"],
        "addresses": wire::null_if_empty(addresses.collect()),
        "has-vote": false,
        "wants-vote": false,
    })
}

fn platform(series: Series, base: Option<&Base>) -> (&'static str, Value) {
    match series {
        Series::V2_9 => ("series", json!(base.map(origin::series_of))),
        _ => ("base", json!(base.map(Base::to_string))),
    }
}

fn relation(relation: &Relation) -> Value {
    let endpoints = (relation.ends.iter()).map(
        |end| json!({"application-name": end.application, "relation": wire::charm_relation(end)}),
    );
    json!({"key": relation.key(), "id": relation.id, "endpoints": Value::from_iter(endpoints)})
}

/// A task's delta, without parameters or results, as on 3.x.
fn task(task: &Task) -> Value {
    json!({
        "id": task.id.to_string(),
        "receiver": task.unit,
        "name": task.action,
        "status": task.state,
        "message": task.message,
        "enqueued": task.enqueued,
        "started": action::time(task.started),
        "completed": action::time(task.completed),
    })
}

fn status(status: &Status) -> Value {
    json!({"current": status.word, "message": status.message, "since": status.since, "version": ""})
}
