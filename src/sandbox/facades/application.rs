//! Applications and their relations. Deploying has a file of its own.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Method::Plain;
use super::wire::{self, Entity};
use super::{Call, Facade, Socket, deploy};
use crate::sandbox::error::{Error, Result};
use crate::sandbox::model::{Application, Options};

pub const FACADE: Facade = Facade {
    name: "Application",
    socket: Socket::Model,
    versions: |_| &[19, 20, 21, 22],
    methods: &[
        ("AddRelation", Plain(add_relation)),
        ("Deploy", Plain(deploy::uploaded)),
        ("DeployFromRepository", Plain(deploy::from_repository)),
        ("Get", Plain(get)),
        ("Leader", Plain(leader)),
    ],
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct AddRelation {
    endpoints: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Get {
    application: String,
}

fn add_relation(call: &Call) -> Result<Value> {
    let AddRelation { endpoints } = call.params()?;
    let [first, second] = endpoints.as_slice() else {
        return Err(Error::new(format!("cannot relate {} endpoints", endpoints.len())));
    };
    call.model.update(|state| {
        let ends = state.add_relation(first, second)?.ends.iter();
        let ends = ends.map(|end| (&end.application, wire::charm_relation(end)));
        Ok(json!({"endpoints": Value::from_iter(ends)}))
    })
}

fn leader(call: &Call) -> Result<Value> {
    let Entity { tag } = call.params()?;
    let state = call.model.read();
    let application = state.applications.get(wire::untag("application", &tag)?);
    Ok(match application.and_then(|application| application.leader.as_ref()) {
        Some(unit) => json!({"result": unit}),
        None => json!({"result": "", "error": Error::not_found(format!("leader for {tag}"))}),
    })
}

fn get(call: &Call) -> Result<Value> {
    let state = call.model.read();
    let application = state.application(&call.params::<Get>()?.application)?;
    let trust = application.options.trust;
    Ok(json!({
        "application": application.name,
        "charm": application.code.name(),
        "config": describe_options(application),
        "application-config": {"trust": {
            "type": "bool",
            "default": false,
            "value": trust,
            "source": if trust { "user" } else { "default" },
        }},
        "constraints": {},
        "base": wire::base(&application.base),
        "channel": application.channel,
    }))
}

fn describe_options(application: &Application) -> Map<String, Value> {
    let set = &application.options.set;
    let Some(charm) = application.code.local() else {
        let describe = |value| json!({"value": value, "source": "user"});
        return set.iter().map(|(name, value)| (name.clone(), describe(value))).collect();
    };
    let described = charm.declared.options.iter().map(|(name, option)| {
        let value = set.get(name).unwrap_or(&option.default);
        let mut described = json!({
            "type": Options::type_name(option.kind),
            "description": option.description.as_deref().unwrap_or_default(),
            // A value that equals the default counts as the default, whoever set it.
            "source": match value {
                Value::Null => "unset",
                value if *value == option.default => "default",
                _ => "user",
            },
        });
        for (key, value) in [("default", &option.default), ("value", value)] {
            if !value.is_null() {
                described[key] = value.clone();
            }
        }
        (name.clone(), described)
    });
    described.collect()
}
