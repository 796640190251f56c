//! The tools that describe a unit's network, its cloud, and the units that are to be around it.

use serde_json::{Value, json};

use super::Arguments;
use crate::agent::context::Context;
use crate::error::{Error, Result};
use crate::model::{State, Status};

const ADDRESS: &str = "127.0.0.1";

pub fn address(_: &Context, arguments: &Arguments) -> Result<Value> {
    match arguments.first() {
        Some("private-address" | "public-address") => Ok(ADDRESS.into()),
        other => Err(Error::new(format!("unknown setting {:?}", other.unwrap_or_default()))),
    }
}

pub fn network(context: &Context, arguments: &Arguments) -> Result<Value> {
    let binding = arguments.first().ok_or_else(|| Error::new("no arguments specified"))?;
    let state = context.model.read();
    if binding != "juju-info"
        && !state.application(&state.unit(&context.unit)?.application)?.code.has_endpoint(binding)
    {
        return Err(Error::not_valid(format!("undefined for unit charm: endpoint {binding:?}")));
    }
    let egress = [format!("{ADDRESS}/32")];
    if ["bind-address", "ingress-address", "primary-address"]
        .iter()
        .any(|flag| arguments.is_on(flag))
    {
        return Ok(ADDRESS.into());
    } else if arguments.is_on("egress-subnets") {
        return Ok(json!(egress));
    }
    let address = json!({"hostname": "", "value": ADDRESS, "cidr": "127.0.0.0/8"});
    Ok(json!({
        "bind-addresses": [{"mac-address": "", "interface-name": "lo", "addresses": [address]}],
        "egress-subnets": egress,
        "ingress-addresses": [ADDRESS],
    }))
}

/// The cloud, without the credential's attributes.
pub fn credential(context: &Context, _: &Arguments) -> Result<Value> {
    let state = context.model.read();
    if !state.application(&state.unit(&context.unit)?.application)?.options.trust {
        return Err(Error::permission_denied().context("cannot access cloud credentials"));
    }
    let cloud = &context.model.cloud;
    let kind = if cloud.is_kubernetes() { "kubernetes" } else { "lxd" };
    Ok(json!({"type": kind, "name": cloud.name, "region": context.model.region}))
}

pub fn goal_state(context: &Context, _: &Arguments) -> Result<Value> {
    let state = context.model.read();
    let own = &state.unit(&context.unit)?.application;
    let mut relations = json!({});
    for relation in state.relations.values().filter(|relation| relation.ends.len() == 2) {
        let Some((near, far)) = relation.seen_from(own) else { continue };
        relations[&near.name][&far.application] =
            goal(&Status::since(relation.created, "joined", ""));
        for (name, unit) in goals(&state, &far.application) {
            relations[&near.name][name] = unit;
        }
    }
    Ok(json!({"units": Value::from_iter(goals(&state, own)), "relations": relations}))
}

fn goals<'a>(state: &'a State, application: &'a str) -> impl Iterator<Item = (String, Value)> {
    state.units_of(application).map(|unit| {
        let dying = Status::since(unit.workload().since, "dying", "");
        (unit.name.clone(), goal(if unit.is_alive() { unit.workload() } else { &dying }))
    })
}

fn goal(status: &Status) -> Value {
    json!({"status": status.word, "since": status.since.strftime("%F %TZ").to_string()})
}
