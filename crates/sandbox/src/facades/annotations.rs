//! Reading and setting annotations.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::wire::{self, Entities};
use super::{Call, Facade, Socket};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{Annotated, Annotations, Model, State};

pub const FACADE: Facade = Facade {
    name: "Annotations",
    socket: Socket::Model,
    versions: |_| &[2],
    methods: &[("Get", Plain(get_all)), ("Set", Plain(set_all))],
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct SetAll {
    annotations: Vec<Set>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Set {
    entity: String,
    annotations: Annotations,
}

pub fn tag_of(model: &Model, part: &Annotated) -> String {
    match part {
        Annotated::Model => format!("model-{}", model.uuid),
        Annotated::Application(name) => format!("application-{name}"),
        Annotated::Machine(id) => format!("machine-{}", id.hyphenated()),
        Annotated::Unit(name) => wire::unit_tag(name),
    }
}

/// Here an item's error is wrapped once more, and the wrapper is always there.
fn get_all(call: &Call) -> Result<Value> {
    let (Entities { entities }, state) = (call.params()?, call.model.read());
    Ok(wire::results(entities, |wire::Entity { tag }| {
        Ok(match find(call, &state, &tag) {
            Ok(part) => {
                let notes = state.annotations.get(&part).cloned().unwrap_or_default();
                json!({"entity": tag, "annotations": notes, "error": {}})
            }
            Err(error) => {
                let error = error.context(format!("while getting annotations to {tag:?}"));
                json!({"entity": tag, "annotations": null, "error": {"error": error}})
            }
        })
    }))
}

/// Unlike other bulk calls, `Set` lists only the items that failed.
fn set_all(call: &Call) -> Result<Value> {
    let failures = call.params::<SetAll>()?.annotations.into_iter().filter_map(|asked| {
        let context = format!("while setting annotations to {:?}", asked.entity);
        call.model.update(|state| set(call, state, asked)).err().map(|error| error.context(context))
    });
    Ok(wire::results(failures, Err))
}

fn set(call: &Call, state: &mut State, Set { entity, annotations }: Set) -> Result<()> {
    let part = find(call, state, &entity)?;
    if let Some(key) = annotations.keys().find(|key| key.contains('.')) {
        return Err(Error::new(format!("invalid key {key:?}")));
    }
    let notes = state.annotations.entry(part).or_default();
    notes.extend(annotations);
    notes.retain(|_, value| !value.is_empty());
    Ok(())
}

fn find(call: &Call, state: &State, tag: &str) -> Result<Annotated> {
    let part = match tag.split_once('-') {
        Some(("model", uuid)) => (uuid == call.model.uuid).then_some(Annotated::Model),
        Some(("application", name)) => Some(Annotated::Application(name.to_owned())),
        Some(("machine", _)) => wire::untag_machine(tag).ok().map(Annotated::Machine),
        Some(("unit", _)) => Some(Annotated::Unit(wire::untag_unit(tag)?)),
        _ => return Err(Error::new(format!("{tag:?} is not a valid tag"))),
    };
    part.filter(|part| state.has(part)).ok_or_else(|| match call.series() {
        Series::V2_9 | Series::V3_6 => Error::permission_denied(),
        Series::V4_0 => Error::new(format!("{tag} not found")),
    })
}
