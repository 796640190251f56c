//! SetModelConfig: set some of a model's settings, and reset others.

use formats::listing;
use juju::ModelSetting;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::engine::{Claim, Operation, Planned, Step, Update, Workflow};
use crate::failure::Failure;
use crate::inventory::models::{FoundModel, NamedModel};
use crate::proto::{Outcome, SetModelConfigResult, outcome};
use crate::readiness::confirmation::confirm;
use crate::redaction::Redactor;
use crate::workflows::Context;

const ANNOUNCE: &str = "announce";

pub struct SetModelConfig;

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

impl Workflow<Context> for SetModelConfig {
    const KIND: &'static str = "SetModelConfig";
    type Request = SetModelConfigRequest;
    type Plan = Plan;

    fn claim(_: &Context, request: &SetModelConfigRequest) -> Result<Claim, Failure> {
        Ok(Claim::on(&request.model.name))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        let SetModelConfigRequest { model, mut set, reset } = request;
        let model = model.find(&context.controllers).await?;
        let present = model.open(&context.controllers)?.settings().await?;
        for (key, value) in &mut set {
            *value = typed_like(present.get(key), value);
        }
        let unknown = set.keys().chain(&reset).filter(|key| !present.contains_key(*key));
        let unknown = unknown.cloned().collect();
        Ok(Planned::locking([model.lock_on("config")], Plan { model, set, reset, unknown }))
    }

    /// Setting and resetting are idempotent, so a retry needs no read beforehand.
    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let Plan { set, reset, unknown, .. } = plan;
        let model = plan.model.open(&context.controllers)?;
        if let Step::<()>::Fresh = operation.step(ANNOUNCE) {
            let warnings = unknown.iter().map(|key| format!("the model had no setting {key:?}"));
            let update = warnings.fold(Update::new(), Update::warn).done(ANNOUNCE, &());
            let headline = format!("changing {}", listing(set.keys().chain(reset)));
            operation.commit(update.headline(headline)).await;
        }
        let redactor = Redactor::among(set.values());
        let failure = |error: juju::Error| Failure::from(redactor.scrub_error(error));
        if !set.is_empty() {
            operation.retry_write(|| model.set_settings(set)).await.map_err(failure)?;
        }
        if !reset.is_empty() {
            let answer = operation.retry_write(|| model.reset_settings(reset)).await;
            answer.map_err(|error| {
                failure(error).noting(format!("Keys that were set: {}", listing(set.keys())))
            })?;
        }
        let missing = || async {
            let settings = model.settings().await?;
            let unset = set.iter().filter(|(key, value)| {
                !settings.get(*key).is_some_and(|setting| setting.shows(value))
            });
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

/// Converts a value to the type of the present one, as Juju publishes no types for model settings.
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
