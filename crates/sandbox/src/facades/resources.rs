//! Announcing and listing resources. Their content comes over HTTP.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, action, store, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::Resource;

pub const FACADE: Facade = Facade {
    name: "Resources",
    socket: Socket::Model,
    versions: |series| if series == Series::V2_9 { &[1, 2, 3] } else { &[3] },
    methods: &[("AddPendingResources", Plain(add_pending)), ("ListResources", Plain(list))],
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct AddPending {
    tag: String,
    resources: Vec<Announced>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Announced {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    path: String,
    origin: String,
    revision: i64,
}

fn add_pending(call: &Call) -> Result<Value> {
    let AddPending { tag, resources } = call.params()?;
    let ids = wire::untag("application", &tag).and_then(|application| {
        let resources = resources.into_iter().map(|announced| announced.parse(application));
        let resources = resources.collect::<Result<Vec<_>>>()?.into_iter();
        call.model.update(|state| {
            match call.series() >= Series::V4_0 && state.applications.contains_key(application) {
                true => resources.map(|resource| state.replace_resource(resource)).collect(),
                false => resources.map(|resource| state.add_pending_resource(resource)).collect(),
            }
        })
    });
    Ok(wire::item(ids.map(|ids: Vec<String>| json!({"pending-ids": ids}))))
}

impl Announced {
    fn parse(self, application: &str) -> Result<Resource> {
        let Self { name, kind, path, origin, revision } = self;
        let refuse =
            |why: String| Err(Error::new(why).context(format!("bad resource info for {name:?}")));
        let revision = match origin.as_str() {
            "upload" => None,
            "store" => Some(revision.try_into().unwrap_or(store::LATEST_RESOURCE)),
            _ => return refuse(format!("unknown origin {origin:?}")),
        };
        match kind.as_str() {
            "file" if path.is_empty() => refuse("resource missing filename".to_owned()),
            "file" | "oci-image" => Ok(Resource::new(application, &name, &kind, &path, revision)),
            _ => refuse(format!("unsupported resource type {kind:?}")),
        }
    }
}

fn list(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let state = call.model.read();
        let name = wire::untag("application", tag)?;
        // Before 4.0, an application that does not exist merely has no resources.
        let application = match state.application(name) {
            Err(error) if call.series() >= Series::V4_0 => return Err(Error::new(error.message)),
            found => found.ok(),
        };
        let resources =
            application.into_iter().flat_map(|application| application.resources.values());
        let units = state.units_of(name).map(|unit| {
            json!({"tag": wire::unit_tag(&unit.name), "resources": null, "download-progress": null})
        });
        Ok(json!({
            "resources": wire::null_if_empty(resources.map(describe_resource).collect()),
            "charm-store-resources": [],
            "unit-resources": wire::null_if_empty(units.collect()),
        }))
    })
}

pub fn describe_resource(resource: &Resource) -> Value {
    let upload = resource.upload.as_ref();
    json!({
        "id": format!("{}/{}", resource.application, resource.name),
        "pending-id": "",
        "application": resource.application,
        "name": resource.name,
        "type": resource.kind,
        "path": resource.path,
        "origin": if resource.revision.is_some() { "store" } else { "upload" },
        "revision": resource.revision.unwrap_or_default(),
        "fingerprint": upload.map(|upload| BASE64_STANDARD.encode(&upload.sha384)),
        "size": upload.map_or(0, |upload| upload.content.len()),
        "username": upload.map_or("", |upload| &upload.user),
        "timestamp": action::time(upload.map(|upload| upload.time)),
    })
}
