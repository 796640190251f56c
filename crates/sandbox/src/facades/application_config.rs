//! Reading and changing an application's configuration.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::application::Named;
use super::{Call, origin, wire};
use crate::error::Result;
use crate::model::{Application, EXTERNAL_HOSTNAME, Options};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Changes {
    args: Vec<Change>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Change {
    application: String,
    config: BTreeMap<String, String>,
    config_yaml: String,
    /// The options to reset.
    options: Vec<String>,
}

pub fn set(call: &Call) -> Result<Value> {
    change_each(call, |Application { options, code, name, .. }, asked| {
        options.changed(code, name, &asked.config_yaml, asked.config)
    })
}

pub fn unset(call: &Call) -> Result<Value> {
    change_each(call, |Application { options, code, .. }, asked| {
        options.with(code, asked.options.into_iter().map(|name| (name, Value::Null)).collect())
    })
}

fn change_each(call: &Call, change: fn(&Application, Change) -> Result<Options>) -> Result<Value> {
    Ok(wire::results(call.params::<Changes>()?.args, |asked| {
        call.model.update(|state| {
            let application = state.application_mut(&asked.application)?;
            let options = change(application, asked)
                .map_err(|error| call.coded_on_4_0("not valid", error))?;
            application.configure(options);
            Ok(json!({}))
        })
    }))
}

pub fn get(call: &Call) -> Result<Value> {
    let state = call.model.read();
    let application = state.application(&call.params::<Named>()?.application)?;
    let described = json!({
        "application": application.name,
        "charm": application.code.name(),
        "config": describe_options(application),
        "application-config": describe_jujus_options(&application.options),
        "constraints": application.constraints,
        "endpoint-bindings": state.spaces_of(application, call.series()),
        "channel": application.origin.channel,
    });
    Ok(origin::with_base(described, &application.origin.base, call.series()))
}

fn describe_jujus_options(options: &Options) -> Value {
    let mut described = json!({"trust": {
        "type": "bool",
        "default": false,
        "value": options.trust,
        "source": if options.trust { "user" } else { "default" },
    }});
    if let Some(hostname) = &options.external_hostname {
        described[EXTERNAL_HOSTNAME] =
            json!({"type": "string", "value": hostname, "source": "user"});
    }
    described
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
