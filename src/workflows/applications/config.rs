//! An application's configuration. Only its keys reach events and errors.

use std::collections::BTreeMap;

use formats::charm::{ConfigOption, OptionType};
use formats::{listing, values};
use juju::ApplicationConfig;
use juju::status::Status;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ApplicationRef, Change};
use crate::engine::Operation;
use crate::failure::Failure;
use crate::inventory::workloads::Units;
use crate::proto;
use crate::proto::{SetApplicationConfigResult, outcome};
use crate::readiness::confirmation::confirm;
use crate::readiness::{Expectations, WaitSettings};
use crate::redaction::Redactor;

pub(super) const TRUST: &str = "trust";

#[derive(Serialize, Deserialize)]
pub struct SetApplicationConfig {
    pub set: Map<String, Value>,
    pub reset: Vec<String>,
    pub trust: Option<bool>,
    pub wait: WaitSettings,
}

impl Change for SetApplicationConfig {
    const KIND: &'static str = "SetApplicationConfig";
    type Request = Self;

    async fn plan(target: &ApplicationRef<'_>, mut request: Self) -> Result<Self, Failure> {
        target.require().await?;
        let Some(declared) = declared(&target.model.application_config(target.name).await?) else {
            return Ok(request);
        };
        let refuse = |field, mismatches| {
            Failure::invalid_field(field, format!("application {}: {mismatches}", target.name))
        };
        let resets = request.reset.iter().map(|key| (key.clone(), Value::Null)).collect();
        values::options(&declared, resets).map_err(|error| refuse("reset_keys", error))?;
        request.set =
            values::options(&declared, request.set).map_err(|error| refuse("config", error))?;
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        target: &ApplicationRef<'_>,
    ) -> Result<outcome::Result, Failure> {
        let redactor = &Redactor::among(self.set.values());
        let mut set = self.set.clone();
        set.extend(self.trust.map(|trust| (TRUST.to_owned(), trust.into())));
        let expectations = target.configure(operation, &set, &self.reset, redactor).await?;
        target
            .await_ready(operation, Units::AtLeast(0), &expectations, &self.wait, redactor)
            .await?;
        Ok(outcome::Result::SetApplicationConfig(SetApplicationConfigResult {
            application: target.name.to_owned(),
            set_keys: set.into_iter().map(|(key, _)| key).collect(),
            reset_keys: self.reset.clone(),
        }))
    }
}

impl ApplicationRef<'_> {
    /// Sets and resets options, confirms that Juju shows them, and returns the hooks to expect.
    pub(super) async fn configure(
        &self,
        operation: &Operation,
        set: &Map<String, Value>,
        reset: &[String],
        redactor: &Redactor,
    ) -> Result<Expectations, Failure> {
        let ApplicationRef { model, name, .. } = self;
        let before = operation.retry_read(|| model.application_config(name)).await?;
        let changes_a_value = !before.lacking(set).is_empty() || before.differs_from_default(reset);
        let note = |expected: &mut Expectations, status: &Status| {
            if changes_a_value {
                expected.config(status, name, false);
            }
        };
        let expectations = self.expect(operation, "expect config-changed", note).await?;
        // Set before resetting, so that nothing has changed if Juju refuses a value.
        if !set.is_empty() {
            let doing = format!("setting {} of {name}", listing(set.keys()));
            self.apply(operation, &doing, redactor, || model.set_options(name, set)).await?;
        }
        if !reset.is_empty() {
            let doing = format!("resetting {} of {name}", listing(reset));
            self.apply(operation, &doing, redactor, || model.reset_options(name, reset)).await?;
        }
        let missing = || async {
            let config = model.application_config(name).await?;
            let unset = config.lacking(set).into_iter().map(|key| format!("the new {key}"));
            let kept = config.set_among(reset).into_iter().map(|key| format!("the default {key}"));
            Ok(unset.chain(kept).collect())
        };
        confirm(operation, missing).await?;
        Ok(expectations)
    }
}

/// The options that can be set, or `None` if the controller gives no types for the charm's options.
/// The controller then does the checking.
fn declared(config: &ApplicationConfig) -> Option<BTreeMap<String, ConfigOption>> {
    let declared = config.charm.iter().chain(&config.juju).filter(|(key, _)| *key != TRUST);
    let declared = declared.map(|(key, setting)| {
        let kind = match setting.kind.as_str() {
            "int" => OptionType::Int,
            "float" => OptionType::Float,
            "boolean" | "bool" => OptionType::Boolean,
            _ => OptionType::String,
        };
        (key.clone(), ConfigOption { kind, default: Value::Null, description: None })
    });
    config.charm.values().any(|setting| !setting.kind.is_empty()).then(|| declared.collect())
}

pub fn view(config: ApplicationConfig) -> proto::GetApplicationConfigResponse {
    let trust = config.is_trusted();
    let jujus = config.juju.into_iter().filter(|(key, setting)| key != TRUST && setting.is_users());
    let (mut values, mut options) = (Map::new(), BTreeMap::new());
    for (key, setting) in config.charm.into_iter().chain(jujus) {
        if !setting.value.is_null() {
            values.insert(key.clone(), setting.value);
        }
        let option = proto::CharmOption {
            r#type: setting.kind,
            description: setting.description,
            default_value: Some(setting.default)
                .filter(|value| !value.is_null())
                .map(proto::to_value),
            source: setting.source,
        };
        options.insert(key, option);
    }
    proto::GetApplicationConfigResponse { config: Some(proto::to_struct(values)), options, trust }
}
