//! SetModelConfig: set some of a model's settings, and reset others.

use std::sync::Arc;

use formats::listing;
use juju::ModelSetting;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{FoundModel, NamedModel};
use crate::failure::Failure;
use crate::operations::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::proto::{Outcome, SetModelConfigResult, outcome};
use crate::workflows::confirmation::confirm;
use crate::workflows::controllers::Controllers;
use crate::workflows::persistence::persist;
use crate::workflows::redaction::Secrets;

const ANNOUNCE: &str = "announce";

pub struct SetModelConfig {
    pub(super) controllers: Arc<Controllers>,
}

pub struct SetModelConfigRequest {
    pub model: NamedModel,
    pub set: Map<String, Value>,
    pub reset: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    model: FoundModel,
    set: Map<String, Value>,
    reset: Vec<String>,
    /// The keys that the model does not have yet.
    unknown: Vec<String>,
}

impl Workflow for SetModelConfig {
    const KIND: &'static str = "SetModelConfig";
    type Request = SetModelConfigRequest;
    type Plan = Plan;

    fn claim(&self, request: &SetModelConfigRequest) -> Result<Claim, Failure> {
        Ok(Claim { target: request.model.name.to_string(), locks: Vec::new(), takes_over: false })
    }

    async fn plan(&self, _: &str, request: Self::Request) -> Result<Planned<Plan>, Failure> {
        let SetModelConfigRequest { model, mut set, reset } = request;
        let model = model.find(&self.controllers).await?;
        let present = model.open(&self.controllers)?.settings().await?;
        for (key, value) in &mut set {
            *value = typed_like(present.get(key), value);
        }
        let unknown = set.keys().chain(&reset).filter(|key| !present.contains_key(*key));
        let unknown = unknown.cloned().collect();
        Ok(Plan { model, set, reset, unknown }.into())
    }

    fn further_locks(&self, plan: &Plan) -> Vec<String> {
        vec![plan.model.lock_on("config")]
    }

    /// Both changes are harmless to repeat, so neither needs a look beforehand.
    async fn run(&self, operation: &Operation, plan: &Plan) -> Result<Outcome, Failure> {
        let Plan { set, reset, unknown, .. } = plan;
        let model = plan.model.open(&self.controllers)?;
        if let Step::<()>::Fresh = operation.step(ANNOUNCE) {
            let warnings = unknown.iter().map(|key| format!("the model had no setting {key:?}"));
            let update = warnings.fold(Update::new(), Update::warn).done(ANNOUNCE, &());
            let headline = format!("changing {}", listing(set.keys().chain(reset)));
            operation.commit(update.headline(headline)).await;
        }
        let secrets = Secrets::among(set.values());
        let failure = |error: juju::Error| Failure::from(secrets.scrub_error(error));
        if !set.is_empty() {
            persist(operation, || operation.shield(model.set_settings(set)))
                .await
                .map_err(failure)?;
        }
        if !reset.is_empty() {
            let answer = persist(operation, || operation.shield(model.reset_settings(reset))).await;
            answer.map_err(|error| {
                failure(error).noting(format!("Keys that were set: {}", listing(set.keys())))
            })?;
        }
        let missing = || async {
            let settings = model.settings().await?;
            let unset = set
                .iter()
                .filter(|(key, value)| !settings.get(*key).is_some_and(|it| it.shows(value)));
            Ok(unset.map(|(key, _)| format!("the new {key}")).collect())
        };
        confirm(operation, missing).await?;
        let result = SetModelConfigResult {
            model: plan.model.name.clone(),
            set_keys: set.keys().cloned().collect(),
            reset_keys: reset.clone(),
        };
        Ok(outcome::Result::SetModelConfig(result).into())
    }
}

/// Juju publishes no types for a model's settings, so the present value has to tell.
fn typed_like(present: Option<&ModelSetting>, given: &Value) -> Value {
    let converted = match (present.map(|setting| &setting.value), given) {
        (Some(Value::Bool(_)), Value::String(text)) => text.parse().ok().map(Value::Bool),
        (Some(Value::Number(_)), Value::String(text)) => text.parse().ok().map(Value::Number),
        (Some(Value::String(_)), Value::Bool(_) | Value::Number(_)) => {
            Some(given.to_string().into())
        }
        _ => None,
    };
    converted.unwrap_or_else(|| given.clone())
}
