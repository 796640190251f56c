//! Secrets as users manage them, which 2.9 does not have.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{Content, Secret, Secrets};

pub const FACADE: Facade = Facade {
    name: "Secrets",
    socket: Socket::Model,
    versions: |series| if series == Series::V2_9 { &[] } else { &[1, 2] },
    methods: &[
        ("CreateSecrets", Plain(|call| change_each(call, create))),
        ("GrantSecret", Plain(|call| set_access(call, true))),
        ("ListSecrets", Plain(list)),
        ("RemoveSecrets", Plain(remove_all)),
        ("RevokeSecret", Plain(|call| set_access(call, false))),
        ("UpdateSecrets", Plain(|call| change_each(call, update))),
    ],
};

const REMOVAL_DELAY: Duration = Duration::from_millis(200);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Changes {
    args: Vec<Change>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Change {
    uri: String,
    existing_label: String,
    label: Option<String>,
    description: Option<String>,
    auto_prune: Option<bool>,
    content: WireContent,
    revisions: Vec<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireContent {
    data: Content,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Grant {
    uri: String,
    label: String,
    applications: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct List {
    show_secrets: bool,
    filter: Filter,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Filter {
    uri: Option<String>,
    label: Option<String>,
    owner_tag: Option<String>,
    revision: Option<u32>,
}

fn change_each(call: &Call, change: fn(&mut Secrets, Change) -> Result<Value>) -> Result<Value> {
    Ok(wire::results(call.params::<Changes>()?.args, |asked| {
        if asked.content.data.values().any(|value| BASE64_STANDARD.decode(value).is_err()) {
            return Err(Error::not_valid("secret value that is not base64"));
        }
        call.model.update(|state| change(&mut state.secrets, asked))
    }))
}

fn create(secrets: &mut Secrets, asked: Change) -> Result<Value> {
    if asked.content.data.is_empty() {
        return Err(Error::not_valid("empty secret value"));
    }
    let (label, description) =
        (asked.label.unwrap_or_default(), asked.description.unwrap_or_default());
    Ok(json!({"result": secrets.create(None, label, description, asked.content.data)?}))
}

fn update(secrets: &mut Secrets, asked: Change) -> Result<Value> {
    let Change { label, description, auto_prune, content: WireContent { data }, .. } = asked;
    if label.is_none() && description.is_none() && auto_prune.is_none() && data.is_empty() {
        return Err(Error::new("at least one attribute to update must be specified"));
    }
    let uri = secrets.identify(&asked.uri, &asked.existing_label)?;
    secrets.check_label(None, label.as_deref().unwrap_or_default(), &uri)?;
    let secret = secrets.get_mut(&uri)?;
    secret.prunes_itself = auto_prune.unwrap_or(secret.prunes_itself);
    if !data.is_empty() {
        secret.revise(data)?;
    }
    if let Some(label) = label {
        secret.label = label;
    }
    if let Some(description) = description {
        secret.description = description;
    }
    secret.updated = Timestamp::now();
    Ok(json!({}))
}

/// 4.0 only schedules the removal. Until then the secret is listed, and keeps its label.
fn remove_all(call: &Call) -> Result<Value> {
    if call.series() < Series::V4_0 {
        return change_each(call, remove);
    }
    Ok(wire::results(call.params::<Changes>()?.args, |asked| {
        let label = asked.label.unwrap_or_default();
        let uri = call.model.read().secrets.identify(&asked.uri, &label).map_err(|error| {
            if error.code == "not found" {
                Error::coded("secret not found", error.message)
            } else {
                error
            }
        })?;
        call.model.update(|state| state.secrets.get_mut(&uri).map(drop))?;
        let model = call.model.clone();
        call.controller().host.spawn(async move {
            tokio::time::sleep(REMOVAL_DELAY).await;
            model.wait_for(|_| (!model.stalls().secret_removals).then_some(())).await;
            model.update(|state| state.secrets.remove(&uri, &asked.revisions))
        });
        Ok(json!({}))
    }))
}

fn remove(secrets: &mut Secrets, asked: Change) -> Result<Value> {
    let uri = secrets.identify(&asked.uri, &asked.label.unwrap_or_default())?;
    secrets.remove(&uri, &asked.revisions).map(|()| json!({}))
}

fn set_access(call: &Call, may_read: bool) -> Result<Value> {
    let Grant { uri, label, applications } = call.params()?;
    call.model.update(|state| {
        let uri = state.secrets.identify(&uri, &label)?;
        Ok(wire::results(applications, |application| {
            state.application(&application)?;
            let readers = &mut state.secrets.get_mut(&uri)?.readers;
            if may_read {
                readers.insert(application);
            } else {
                readers.remove(&application);
            }
            Ok(json!({}))
        }))
    })
}

fn list(call: &Call) -> Result<Value> {
    let List { show_secrets, filter } = call.params()?;
    let owner = |secret: &Secret| {
        secret.owner.as_deref().map_or(format!("model-{}", call.model.uuid), tag_of)
    };
    let secrets = &call.model.read().secrets;
    let wanted = filter.uri.map(|uri| secrets.identify(&uri, "")).transpose()?;
    let allows =
        |wanted: &Option<String>, actual: &String| wanted.as_ref().is_none_or(|w| w == actual);
    let found = secrets.all().filter(|(uri, secret)| {
        allows(&wanted, uri)
            && allows(&filter.label, &secret.label)
            && allows(&filter.owner_tag, &owner(secret))
    });
    Ok(wire::results(found, |(uri, secret)| {
        let mut described = describe(uri, secret, &owner(secret));
        if show_secrets {
            let number = filter.revision.unwrap_or_else(|| secret.latest_revision());
            let revision =
                secret.revisions.get(&number).map(|revision| json!({"data": revision.content}));
            let missing = || Error::not_found(format!("secret revision {number}"));
            described["value"] = wire::item(revision.ok_or_else(missing));
        }
        Ok(described)
    }))
}

fn describe(uri: &str, secret: &Secret, owner: &str) -> Value {
    let revisions = secret.revisions.iter().map(|(number, revision)| {
        json!({
            "revision": number,
            "backend-name": "internal",
            "create-time": revision.created,
            "update-time": revision.created,
        })
    });
    let access = secret
        .readers
        .iter()
        .map(|reader| json!({"target-tag": tag_of(reader), "scope-tag": owner, "role": "view"}));
    let described = json!({
        "uri": uri,
        "version": 1,
        "owner-tag": owner,
        "label": secret.label,
        "description": secret.description,
        "latest-revision": secret.latest_revision(),
        "create-time": secret.created,
        "update-time": secret.updated,
        "revisions": Value::from_iter(revisions),
        "access": Value::from_iter(access),
    });
    wire::omit_empty(described, &["label", "description", "access"])
}

fn tag_of(name: &str) -> String {
    if name.contains('/') { wire::unit_tag(name) } else { format!("application-{name}") }
}
