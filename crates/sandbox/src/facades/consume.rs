//! Consuming an offer. What the request says of it is believed, and its controller is never called.

use formats::charm::Role;
use serde::Deserialize;
use serde_json::{Value, json};

use super::application::DestroyAll;
use super::{Call, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{End, Lifecycle, RemoteApplication, Status};

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConsumeAll {
    args: Vec<Consume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Consume {
    source_model_tag: String,
    offer_uuid: String,
    offer_url: String,
    offer_name: String,
    application_alias: String,
    endpoints: Vec<RemoteEndpoint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RemoteEndpoint {
    name: String,
    role: String,
    interface: String,
}

pub fn add(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<ConsumeAll>()?.args, |asked| {
        wire::untag("model", &asked.source_model_tag)?;
        let alias = asked.application_alias;
        let name = if alias.is_empty() { asked.offer_name } else { alias };
        let ends = asked.endpoints.iter().map(|endpoint| endpoint.end_of(&name));
        let mut ends: Vec<End> = ends.collect::<Result<_>>()?;
        if call.series() >= Series::V4_0 && !ends.iter().any(End::is_implicit) {
            ends.push(End::implicit(&name));
        }
        let remote = RemoteApplication {
            offer_uuid: asked.offer_uuid,
            offer_url: asked.offer_url,
            ends,
            status: Status::new("unknown", ""),
            lifecycle: Lifecycle::default(),
        };
        call.model.update(|state| state.consume(&name, remote)).map(|()| json!({}))
    }))
}

pub fn destroy(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<DestroyAll>()?.applications, |asked| {
        let name = wire::untag("application", &asked.application_tag)?;
        let force_at = call.force_at(&call.model, asked.force, asked.max_wait);
        call.model.update(|state| {
            let remote = state.remote_applications.get_mut(name);
            let remote =
                remote.ok_or_else(|| Error::not_found(format!("saas application {name:?}")))?;
            remote.lifecycle.destroy(force_at);
            Ok(json!({}))
        })
    }))
}

impl RemoteEndpoint {
    fn end_of(&self, application: &str) -> Result<End> {
        let role = match self.role.as_str() {
            "provider" => Role::Provider,
            "requirer" => Role::Requirer,
            "peer" => Role::Peer,
            role => return Err(Error::not_valid(format!("endpoint role {role:?}"))),
        };
        Ok(End::invented(application, &self.name, role, &self.interface))
    }
}
