//! The Cloud facade's calls about credentials.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, wire};
use crate::clouds::{Credential, CredentialId};
use crate::error::{Error, Result};
use crate::model::Model;
use crate::{Series, users};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct UserClouds {
    user_clouds: Vec<UserCloud>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct UserCloud {
    user_tag: String,
    cloud_tag: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Contents {
    credentials: Vec<Named>,
    include_secrets: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Named {
    cloud_name: String,
    credential_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UpdateAll {
    credentials: Vec<Update>,
    force: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Update {
    tag: String,
    credential: Credential,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RevokeAll {
    credentials: Vec<Revoke>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Revoke {
    tag: String,
    force: bool,
}

pub fn list(call: &Call) -> Result<Value> {
    let clouds = call.controller().clouds.lock();
    Ok(wire::results(call.params::<UserClouds>()?.user_clouds, |asked| {
        let owner = users::name_in(&asked.user_tag)?;
        call.check_acts_for(owner)?;
        let cloud = wire::untag_cloud(&asked.cloud_tag)?;
        let ids = clouds.credential_ids().filter(|id| id.cloud == cloud && id.owner == owner);
        let tags: Value = ids.map(CredentialId::tag).collect();
        Ok(wire::omit_empty(json!({"result": tags}), &["result"]))
    }))
}

pub fn get(call: &Call) -> Result<Value> {
    let clouds = call.controller().clouds.lock();
    wire::for_each_tag(call, |tag| {
        let id = own_id(call, tag)?;
        let credential = clouds.credential(&id)?;
        let redacted = credential.secrets(clouds.get(&id.cloud)?);
        let mut attrs = credential.attrs.clone();
        attrs.retain(|name, _| !redacted.contains(&name.as_str()));
        let shown =
            json!({"auth-type": credential.auth_type, "attrs": attrs, "redacted": redacted});
        Ok(json!({"result": wire::omit_empty(shown, &["attrs", "redacted"])}))
    })
}

/// Gives the caller's own credentials: those named, or else all.
pub fn contents(call: &Call) -> Result<Value> {
    let Contents { credentials, include_secrets } = call.params()?;
    let clouds = call.controller().clouds.lock();
    let mut ids: Vec<_> = (credentials.into_iter())
        .map(|named| CredentialId {
            cloud: named.cloud_name,
            owner: call.user().into(),
            name: named.credential_name,
        })
        .collect();
    if ids.is_empty() {
        ids.extend(clouds.credential_ids().filter(|id| id.owner == call.user()).cloned());
    }
    Ok(wire::results(ids, |id| {
        if !id.is_valid() {
            return Err(Error::not_valid(format!("cloud credential ID {:?}", id.tag())));
        }
        let (credential, cloud) = (clouds.credential(&id)?, clouds.get(&id.cloud)?);
        let hidden = if include_secrets { Vec::new() } else { credential.secrets(cloud) };
        let mut attrs = credential.attrs.clone();
        attrs
            .retain(|name, _| credential.declares(cloud, name) && !hidden.contains(&name.as_str()));
        let content = json!({
            "name": id.name,
            "cloud": id.cloud,
            "auth-type": credential.auth_type,
            "valid": true,
            "attrs": attrs,
        });
        let models = models_using(call, &id).into_iter();
        let models: Value =
            models.map(|model| json!({"model": model.name, "access": "admin"})).collect();
        let info = json!({"content": wire::omit_empty(content, &["attrs"]), "models": models});
        Ok(json!({"result": wire::omit_empty(info, &["models"])}))
    }))
}

pub fn update(call: &Call) -> Result<Value> {
    let UpdateAll { credentials, force } = call.params()?;
    Ok(wire::results(credentials, |Update { tag, credential }| {
        let mut result = wire::item(update_one(call, &tag, credential, force));
        result["tag"] = tag.into();
        Ok(result)
    }))
}

fn update_one(call: &Call, tag: &str, credential: Credential, force: bool) -> Result<Value> {
    let id = own_id(call, tag)?;
    let mut clouds = call.controller().clouds.lock();
    let models = models_using(call, &id);
    let fault = models.first().and_then(|model| credential.check_attributes(&model.cloud).err());
    let outcome = match fault {
        Some(_) if !force => Err(Error::new("credential is not valid for one or more models")),
        _ => clouds.put_credential(id, credential),
    };
    // With `force`, 4.0 keeps quiet even about a credential that it did not store.
    let error = outcome.err().filter(|_| !force || call.series() < Series::V4_0);
    let errors: Value = fault.iter().map(|fault| json!({"error": fault})).collect();
    let checked = models.iter().map(|model| {
        let checked = json!({"uuid": model.uuid, "name": model.name, "errors": errors});
        wire::omit_empty(checked, &["errors"])
    });
    let result = json!({"error": error, "models": Value::from_iter(checked)});
    Ok(wire::omit_empty(result, &["error", "models"]))
}

pub fn revoke(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<RevokeAll>()?.credentials, |Revoke { tag, force }| {
        let id = own_id(call, &tag)?;
        let mut clouds = call.controller().clouds.lock();
        let models = models_using(call, &id);
        clouds.revoke_credential(&id, if force { 0 } else { models.len() })?;
        for model in models {
            *model.credential.lock() = None;
        }
        Ok(json!({}))
    }))
}

/// Reads a credential's tag, which must be the caller's to use.
pub fn own_id(call: &Call, tag: &str) -> Result<CredentialId> {
    let id = CredentialId::from_tag(tag)?;
    call.check_acts_for(&id.owner).map(|()| id)
}

fn models_using(call: &Call, id: &CredentialId) -> Vec<Arc<Model>> {
    let mut models = call.controller().models();
    models.retain(|model| model.credential.lock().as_ref() == Some(id));
    models
}
