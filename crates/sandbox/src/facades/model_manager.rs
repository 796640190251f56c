//! Creating, listing and destroying models.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::Method::Plain;
use super::wire::{self, Entities, Entity};
use super::{Call, Facade, Socket, credentials, key_manager, storage};
use crate::clouds::{self, Clouds, CredentialId, Location};
use crate::error::{Error, Result};
use crate::model::{Identity, Model, State, Storage};
use crate::{Series, users};

pub const FACADE: Facade = Facade {
    name: "ModelManager",
    socket: Socket::Controller,
    versions: |series| match series {
        Series::V2_9 => &[2, 3, 4, 5, 6, 7, 8, 9],
        Series::V3_6 => &[9, 10],
        Series::V4_0 => &[10, 11],
    },
    methods: &[
        ("CreateModel", Plain(create)),
        ("DestroyModels", Plain(destroy)),
        ("ListModelSummaries", Plain(list_summaries)),
        ("ListModels", Plain(list)),
        ("ModelInfo", Plain(info)),
        ("ModelStatus", Plain(status)),
    ],
};

/// From this version on, a model has a `qualifier` in place of an `owner-tag`.
const QUALIFIED: u32 = 11;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Create {
    name: String,
    owner_tag: String,
    qualifier: String,
    cloud_tag: String,
    region: String,
    credential: String,
    config: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DestroyAll {
    models: Vec<Destroy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Destroy {
    model_tag: String,
    destroy_storage: Option<bool>,
    force: bool,
    max_wait: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Summaries {
    user_tag: String,
}

fn create(call: &Call) -> Result<Value> {
    let mut asked: Create = call.params()?;
    let owner = match call.request.version {
        QUALIFIED.. if asked.qualifier.is_empty() => {
            return Err(Error::not_valid("qualifier \"\""));
        }
        QUALIFIED.. => &asked.qualifier,
        _ => users::name_in(&asked.owner_tag)?,
    };
    call.check_acts_for(owner)?;
    call.controller().users.check_exists(owner)?;
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    if asked.name.is_empty() || asked.name.starts_with('-') || !asked.name.bytes().all(is_allowed) {
        return Err(Error::new(format!("{:?} is not a valid name", asked.name)));
    }
    let clouds = call.controller().clouds.lock();
    let site = chosen_site(call, &clouds, &asked)?;
    let keys = asked.config.remove(key_manager::SETTING);
    let identity = Identity::new(Uuid::new_v4(), owner, &asked.name);
    let created = call.controller().create_model(identity, site, asked.config);
    let model = created.map_err(|error| error.context("failed to create new model"))?;
    // 4.0 drops the setting, and takes keys only through KeyManager.
    if let Some(keys) = keys.filter(|_| call.series() < Series::V4_0) {
        model.update(|state| state.ssh_keys = key_manager::keys_in(&keys));
    }
    Ok(describe(call, &model))
}

fn chosen_site(call: &Call, clouds: &Clouds, asked: &Create) -> Result<Location> {
    let cloud = match asked.cloud_tag.as_str() {
        "" => clouds::MACHINES,
        tag => wire::untag_cloud(tag)?,
    };
    if !call.controller().users.may_use_cloud(call.user(), cloud) {
        return Err(Error::permission_denied());
    }
    let credential = match asked.credential.as_str() {
        "" => None,
        tag => Some(credentials::own_id(call, tag)?),
    };
    clouds.site(cloud, &asked.region, credential)
}

fn destroy(call: &Call) -> Result<Value> {
    let controller = call.controller();
    Ok(wire::results(call.params::<DestroyAll>()?.models, |asked| {
        let model =
            find(call, &asked.model_tag, "invoking getDB: database not found", "not found")?;
        if Arc::ptr_eq(&model, &controller.own_model) {
            return Err(Error::new("the controller model goes only with the controller"));
        }
        // 4.0 asks for no decision, ignores one that it is given, and deletes what is attached.
        let decision =
            if call.series() >= Series::V4_0 { Some(true) } else { asked.destroy_storage };
        if decision.is_none() && model.read().stores.all().any(Storage::is_detachable) {
            let code = "controller/model has persistent storage";
            return Err(Error::coded(
                code,
                "failed to destroy model: model contains persistent storage",
            ));
        }
        let force_at = call.force_at(&model, asked.force, asked.max_wait);
        model.update(|state| {
            state.stores.holds_model_up = call.series() >= Series::V4_0;
            state.destroy(force_at, decision == Some(true));
        });
        Ok(json!({}))
    }))
}

/// For a model that is removed and still listed, 4.0 gives this message and code.
fn find(call: &Call, tag: &str, message: &str, code: &str) -> Result<Arc<Model>> {
    let uuid = wire::untag("model", tag)?;
    let listed = call.controller().models().into_iter().find(|model| model.uuid == uuid);
    match (listed, call.series()) {
        (Some(model), _) if !model.is_open_to(call.user()) => Err(Error::permission_denied()),
        (Some(model), _) if !model.removed.is_cancelled() => Ok(model),
        (Some(_), Series::V4_0) => Err(Error::coded(code, message)),
        (None, Series::V4_0) => {
            Err(Error::coded("not found", format!("model {uuid:?} does not exist")))
        }
        _ => Err(Error::coded("not found", format!("model {uuid} has been removed"))),
    }
}

fn list(call: &Call) -> Result<Value> {
    let models = models_of(call, &call.params::<Entity>()?.tag)?;
    Ok(user_models(&models, call.request.version >= QUALIFIED))
}

fn list_summaries(call: &Call) -> Result<Value> {
    let models = models_of(call, &call.params::<Summaries>()?.user_tag)?;
    Ok(wire::results(models, |model| {
        let mut summary = summarise(call, &model);
        summary["user-access"] = "admin".into();
        summary["last-connection"] = Value::Null;
        summary["counts"] = json!([]);
        Ok(json!({"result": summary}))
    }))
}

fn info(call: &Call) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        let model = find(call, tag, "machine \"0\" not found", "not found").map_err(|error| {
            if call.series() >= Series::V4_0 {
                return error;
            }
            // Juju does not say whether a model that it will not show exists, unless it has moved.
            let redirects = call.controller().faults.redirects.lock();
            let moved = tag.strip_prefix("model-").and_then(|uuid| redirects.get(uuid));
            moved.cloned().unwrap_or_else(Error::permission_denied)
        })?;
        Ok(json!({"result": describe(call, &model)}))
    })
}

fn status(call: &Call) -> Result<Value> {
    let models = call.params::<Entities>()?.entities.into_iter().map(|Entity { tag }| {
        let model =
            find(call, &tag, "retrieving all machines: invoking getDB: database not found", "");
        wire::item(model.map(|model| contents(call, &model)))
    });
    Ok(json!({"models": Value::from_iter(models)}))
}

/// What a model still holds, by which clients follow its destruction.
fn contents(call: &Call, model: &Model) -> Value {
    let state = model.read();
    let applications = state.applications.keys().filter(|_| model.series > Series::V2_9);
    let (owner_key, owner) = owner(model, call.request.version >= QUALIFIED);
    let mut described = json!({
        "model-tag": format!("model-{}", model.uuid),
        owner_key: owner,
        "life": state.lifecycle.life,
        "type": model.cloud.model_type(),
        "hosted-machine-count": state.machines.len(),
        "application-count": state.applications.len(),
        "unit-count": state.units.len(),
        "applications": Value::from_iter(applications.map(|name| json!({"name": name}))),
        "machines": machines_of(&state),
    });
    storage::add_to_model_status(&mut described, &state, model.series);
    wire::omit_empty(described, &["applications", "machines", "volumes", "filesystems"])
}

fn machines_of(state: &State) -> Value {
    let machines = state.machines.iter().map(|(id, machine)| {
        let described = json!({
            "id": id.to_string(),
            "instance-id": machine.instance_id(*id),
            "status": machine.agent_status().word,
            "message": machine.instance_status().message,
        });
        wire::omit_empty(described, &["instance-id", "message"])
    });
    machines.collect()
}

fn models_of(call: &Call, user_tag: &str) -> Result<Vec<Arc<Model>>> {
    let user = users::name_in(user_tag)?;
    call.check_acts_for(user)?;
    Ok(call.controller().models().into_iter().filter(|model| model.is_open_to(user)).collect())
}

pub fn user_models(models: &[Arc<Model>], qualified: bool) -> Value {
    let entries = models
        .iter()
        .map(|model| json!({"model": identify(model, qualified), "last-connection": null}));
    json!({"user-models": wire::null_if_empty(entries.collect())})
}

fn owner(model: &Model, qualified: bool) -> (&'static str, String) {
    match qualified {
        true => ("qualifier", model.owner.clone()),
        false => ("owner-tag", format!("user-{}", model.owner)),
    }
}

fn identify(model: &Model, qualified: bool) -> Value {
    let (key, owner) = owner(model, qualified);
    json!({"name": model.name, "uuid": model.uuid, "type": model.cloud.model_type(), key: owner})
}

fn summarise(call: &Call, model: &Model) -> Value {
    let state = model.read();
    let status = &state.status;
    let mut summary = identify(model, call.request.version >= QUALIFIED);
    summary["controller-uuid"] = json!(call.controller().uuid);
    summary["is-controller"] = json!(model.uuid == call.controller().own_model.uuid);
    summary["provider-type"] = json!(model.cloud.provider());
    summary["cloud-tag"] = json!(model.cloud.tag());
    summary["cloud-region"] = json!(model.region);
    summary["cloud-credential-tag"] =
        json!(model.credential.lock().as_ref().map(CredentialId::tag));
    summary["life"] = json!(state.lifecycle.life);
    summary["status"] =
        json!({"status": status.word, "info": status.message, "since": status.since});
    summary["agent-version"] = json!(model.series.version());
    if model.series < Series::V4_0 {
        summary["sla"] = json!({"level": "unsupported", "owner": ""});
    }
    wire::omit_empty(summary, &["cloud-credential-tag", "cloud-region"])
}

fn describe(call: &Call, model: &Model) -> Value {
    let mut info = summarise(call, model);
    let machines = machines_of(&model.read());
    info["machines"] = wire::null_if_empty(machines);
    if model.series > Series::V2_9 {
        info["secret-backends"] = Value::Null;
    }
    info["users"] = json!([{
        "model-tag": format!("model-{}", model.uuid),
        "user": model.owner,
        "display-name": model.owner,
        "last-connection": null,
        "access": "admin",
    }]);
    info
}
