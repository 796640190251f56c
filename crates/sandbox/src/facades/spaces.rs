//! Spaces, and the one subnet that moves between them. They are records only.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, wire};
use crate::error::{Error, Result};
use crate::model::{DEFAULT_SPACE, State};

pub const FACADE: Facade = Facade {
    name: "Spaces",
    socket: Socket::MachineModel,
    versions: |_| &[6],
    methods: &[
        ("CreateSpaces", Plain(create)),
        ("ListSpaces", Plain(list)),
        ("MoveSubnets", Plain(move_subnets)),
        ("RemoveSpace", Plain(remove)),
    ],
};
pub const SUBNETS: Facade = Facade {
    name: "Subnets",
    socket: Socket::MachineModel,
    versions: |_| &[5],
    methods: &[("SubnetsByCIDR", Plain(by_cidr))],
};

const CIDR: &str = "127.0.0.0/8";
const SUBNET_ID: &str = "0";
const MAX_SPACES: usize = 1000;

/// The arguments of every method here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Asked {
    spaces: Vec<Asked>,
    args: Vec<Asked>,
    space_param: Vec<Asked>,
    space_tag: String,
    space: wire::Entity,
    cidrs: Vec<String>,
    subnets: Vec<String>,
}

fn names(call: &Call, state: &State) -> Vec<String> {
    let mut names = state.spaces.clone();
    names.extend(call.controller().faults.spaces.lock().iter().flatten().cloned());
    names.insert(DEFAULT_SPACE.to_owned());
    Vec::from_iter(names)
}

fn existing<'a>(call: &Call, state: &State, tag: &'a str) -> Result<&'a str> {
    let name = wire::untag("space", tag)?;
    names(call, state)
        .iter()
        .any(|it| it == name)
        .then_some(name)
        .ok_or_else(|| Error::not_found(format!("space {name:?}")))
}

fn subnet(state: &State) -> Value {
    json!({"cidr": CIDR, "life": "alive", "space-tag": format!("space-{}", state.subnet_space), "vlan-tag": 0, "zones": []})
}

fn list(call: &Call) -> Result<Value> {
    let state = call.model.read();
    Ok(wire::results(names(call, &state).into_iter().enumerate(), |(id, name)| {
        let subnets = Vec::from_iter((name == state.subnet_space).then(|| subnet(&state)));
        Ok(json!({"id": id.to_string(), "name": name, "subnets": subnets}))
    }))
}

fn by_cidr(call: &Call) -> Result<Value> {
    let mut found = subnet(&call.model.read());
    found["id"] = SUBNET_ID.into();
    Ok(wire::results(call.params::<Asked>()?.cidrs, |cidr| {
        Ok(json!({"subnets": Vec::from_iter((cidr == CIDR).then_some(&found))}))
    }))
}

fn create(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<Asked>()?.spaces, |Asked { space_tag, cidrs, .. }| {
        let name = wire::untag("space", &space_tag)?;
        call.model.update(|state| {
            if existing(call, state, &space_tag).is_ok() {
                return Err(Error::already_exists(format!("space {name:?}")));
            } else if let Some(cidr) = cidrs.iter().find(|cidr| *cidr != CIDR) {
                return Err(Error::not_found(format!("subnet {cidr:?}")));
            } else if state.spaces.len() >= MAX_SPACES {
                return Err(Error::over_limit(MAX_SPACES, "spaces in a model"));
            } else if !cidrs.is_empty() {
                name.clone_into(&mut state.subnet_space);
            }
            state.spaces.insert(name.to_owned());
            Ok(json!({}))
        })
    }))
}

fn move_subnets(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<Asked>()?.args, |Asked { space_tag, subnets, .. }| {
        call.model.update(|state| {
            let name = existing(call, state, &space_tag)?;
            for tag in &subnets {
                if wire::untag("subnet", tag)? != SUBNET_ID {
                    return Err(Error::not_found(tag));
                }
                name.clone_into(&mut state.subnet_space);
            }
            Ok(json!({"new-space": space_tag}))
        })
    }))
}

/// A space that is in use stays, and the reply lists its users with no error.
fn remove(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<Asked>()?.space_param, |Asked { space, .. }| {
        call.model.update(|state| {
            let name = existing(call, state, &space.tag)?;
            if name == DEFAULT_SPACE {
                return Err(Error::new(format!("the {name:?} space cannot be removed")));
            }
            let bound = state.applications.values().filter(|it| {
                state.spaces_of(it, call.series()).values().any(|space| space == name)
            });
            let users =
                Vec::from_iter(bound.map(|it| json!({"tag": format!("application-{}", it.name)})));
            if users.is_empty() && state.spaces.remove(name) && state.subnet_space == name {
                DEFAULT_SPACE.clone_into(&mut state.subnet_space);
            }
            Ok(wire::omit_empty(json!({"bindings": users}), &["bindings"]))
        })
    }))
}
