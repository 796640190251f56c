//! The tools for the resources and metrics that a charm declares.

use std::fs;
use std::path::Path;

use formats::yaml;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Arguments;
use super::arguments::pair;
use crate::agent::context::{Cause, Context};
use crate::agent::hooks::Hook;
use crate::error::{Error, Result};
use crate::model::Metric;

/// Writes the resource into the unit's folder, and gives its path.
pub fn get_resource(context: &Context, arguments: &Arguments) -> Result<Value> {
    let name = arguments.first().ok_or_else(|| Error::new("missing required resource name"))?;
    let resource = {
        let state = context.model.read();
        state.application(&state.unit(&context.unit)?.application)?.resources.get(name).cloned()
    };
    let uploaded = resource.and_then(|resource| {
        let content = match resource.image {
            Some(image) => yaml::write(&json!(image)).ok()?.into(),
            None => resource.upload?.content,
        };
        Some((resource.path, content))
    });
    let (path, content) = uploaded.ok_or_else(|| {
        Error::not_found(format!("could not download resource: resource {name:?}"))
    })?;

    // Only a last component is taken from the charm, so that nothing lands outside the folder.
    let folder =
        context.folder.join("resources").join(Path::new(name).file_name().unwrap_or_default());
    let file = folder.join(Path::new(&path).file_name().unwrap_or("content.yaml".as_ref()));
    fs::create_dir_all(&folder)
        .and_then(|()| fs::write(&file, content))
        .map_err(|error| Error::new(format!("could not download resource: {error}")))?;
    Ok(file.to_string_lossy().into())
}

pub fn add_metric(context: &Context, arguments: &Arguments) -> Result<Value> {
    if !matches!(context.cause, Cause::Hook(Hook::CollectMetrics)) {
        return Err(Error::new("cannot record metric: metrics not allowed in this context"));
    } else if arguments.words.is_empty() {
        return Err(Error::new("no metrics specified"));
    }
    let labels = arguments.flag("labels").into_iter().flat_map(|labels| labels.split(','));
    let labels = labels.map(pair).collect::<Result<_>>()?;
    let metric = Metric { value: String::new(), labels, time: Timestamp::now() };
    context.model.update(|state| {
        for word in &arguments.words {
            let (key, value) = pair(word)?;
            if !state
                .charm_of(&context.unit)
                .is_some_and(|charm| charm.metadata.metrics.contains(&key))
            {
                return Err(Error::new(format!("metric {key:?} not defined")));
            } else if !value.parse::<f64>().is_ok_and(|number| number >= 0.0) {
                return Err(Error::new(format!(
                    "invalid value type: expected float, got {value:?}"
                )));
            }
            state.unit_mut(&context.unit)?.metrics.insert(key, Metric { value, ..metric.clone() });
        }
        Ok(Value::Null)
    })
}
