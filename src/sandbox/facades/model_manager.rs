//! Creating, listing and destroying models.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::Method::Plain;
use super::wire::{self, Entities, Entity};
use super::{Call, Facade, Socket};
use crate::sandbox::Series;
use crate::sandbox::clouds::{self, Clouds, CredentialId, Site};
use crate::sandbox::controller::{USER, USER_TAG, is_user};
use crate::sandbox::error::{Error, Result};
use crate::sandbox::model::{Model, State};

pub const FACADE: Facade = Facade {
    name: "ModelManager",
    socket: Socket::Controller,
    versions: |series| match series {
        Series::V2_9 => &[9],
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
    let asked: Create = call.params()?;
    let owner = match call.request.version {
        QUALIFIED.. if asked.qualifier.is_empty() => {
            return Err(Error::not_valid("qualifier \"\""));
        }
        QUALIFIED.. => &asked.qualifier,
        _ => wire::untag("user", &asked.owner_tag)?,
    };
    if !is_user(&format!("user-{owner}")) {
        return Err(Error::coded("user not found", format!("user {owner:?} not found")));
    }
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    if asked.name.is_empty() || asked.name.starts_with('-') || !asked.name.bytes().all(is_allowed) {
        return Err(Error::not_valid(format!("model name {:?}", asked.name)));
    }
    let clouds = call.controller().clouds.lock();
    let site = chosen_site(&clouds, &asked)?;
    let created = call.controller().create_model(Uuid::new_v4(), &asked.name, site, asked.config);
    let model = created.map_err(|error| error.context("failed to create new model"))?;
    Ok(describe(call, &model))
}

fn chosen_site(clouds: &Clouds, asked: &Create) -> Result<Site> {
    let cloud = match asked.cloud_tag.as_str() {
        "" => clouds::MACHINES,
        tag => wire::untag_cloud(tag)?,
    };
    let credential = match asked.credential.as_str() {
        "" => None,
        tag => Some(CredentialId::from_tag(tag)?),
    };
    clouds.site(cloud, &asked.region, credential)
}

fn destroy(call: &Call) -> Result<Value> {
    let controller = call.controller();
    Ok(wire::results(call.params::<DestroyAll>()?.models, |asked| {
        let uuid = wire::untag("model", &asked.model_tag)?;
        let model =
            controller.model(uuid).map_err(|_| Error::not_found(format!("model {uuid:?}")))?;
        if Arc::ptr_eq(&model, &controller.own_model) {
            return Err(Error::new("the controller model goes only with the controller"));
        }
        if asked.destroy_storage.is_none() && model.read().held_volume.is_some() {
            let code = "controller/model has persistent storage";
            return Err(Error::coded(
                code,
                "failed to destroy model: model contains persistent storage",
            ));
        }
        let force_at = call.force_at(&model, asked.force, asked.max_wait);
        model.update(|state| state.destroy(force_at));
        Ok(json!({}))
    }))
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
        // Juju does not say whether a model that it will not show exists.
        let model = call.controller().model(wire::untag("model", tag)?);
        Ok(json!({"result": describe(call, &*model.map_err(|_| Error::permission_denied())?)}))
    })
}

fn status(call: &Call) -> Result<Value> {
    let models = call.params::<Entities>()?.entities.into_iter().map(|Entity { tag }| {
        let model = wire::untag("model", &tag).and_then(|uuid| {
            call.controller().model(uuid).map_err(|_| Error::not_found(format!("model {uuid:?}")))
        });
        wire::item(model.map(|model| contents(call, &model)))
    });
    Ok(json!({"models": Value::from_iter(models)}))
}

/// What a model still holds, by which clients follow its destruction.
fn contents(call: &Call, model: &Model) -> Value {
    let state = model.read();
    let volumes = state.held_volume.iter().map(|message| {
        let status = if state.fate.is_alive() { "attached" } else { "destroying" };
        json!({
            "id": "0", "provider-id": "sandbox-0", "status": status, "message": message,
            "detachable": true,
        })
    });
    let applications = state.applications.keys().filter(|_| model.series > Series::V2_9);
    let (owner_key, owner) = owner(call.request.version >= QUALIFIED);
    let described = json!({
        "model-tag": format!("model-{}", model.uuid),
        owner_key: owner,
        "life": state.fate.life,
        "type": model.cloud.model_type(),
        "hosted-machine-count": state.machines.len(),
        "application-count": state.applications.len(),
        "unit-count": state.units.len(),
        "applications": Value::from_iter(applications.map(|name| json!({"name": name}))),
        "machines": machines_of(&state),
        "volumes": Value::from_iter(volumes),
    });
    wire::omit_empty(described, &["applications", "machines", "volumes"])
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
    wire::untag("user", user_tag)?;
    Ok(if is_user(user_tag) { call.controller().models() } else { Vec::new() })
}

pub fn user_models(models: &[Arc<Model>], qualified: bool) -> Value {
    let entries =
        models.iter().map(|it| json!({"model": identify(it, qualified), "last-connection": null}));
    json!({"user-models": wire::null_if_empty(entries.collect())})
}

fn owner(qualified: bool) -> (&'static str, &'static str) {
    if qualified { ("qualifier", USER) } else { ("owner-tag", USER_TAG) }
}

fn identify(model: &Model, qualified: bool) -> Value {
    let (key, owner) = owner(qualified);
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
    summary["life"] = json!(state.fate.life);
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
        "user": USER,
        "display-name": USER,
        "last-connection": null,
        "access": "admin",
    }]);
    info
}
