//! An application's configuration. Only its keys reach events and errors.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Change, Site};
use crate::failure::Failure;
use crate::formats::charm::{ConfigOption, OptionType};
use crate::formats::{listing, values};
use crate::juju::ApplicationConfig;
use crate::operations::Operation;
use crate::proto::{self, SetApplicationConfigResult, outcome};
use crate::workflows::readiness::{Units, WaitSettings};
use crate::workflows::redaction::Secrets;

const TRUST: &str = "trust";

#[derive(Serialize, Deserialize)]
pub struct Configure {
    pub set: Map<String, Value>,
    pub reset: Vec<String>,
    pub trust: Option<bool>,
    pub wait: WaitSettings,
}

impl Change for Configure {
    const KIND: &'static str = "SetApplicationConfig";
    type Request = Self;

    async fn plan(site: &Site<'_>, mut request: Self) -> Result<Self, Failure> {
        site.require().await?;
        let Some(declared) = declared(&site.model.application_config(site.name).await?) else {
            return Ok(request);
        };
        let refuse = |field, mismatches| {
            Failure::invalid_field(field, format!("application {}: {mismatches}", site.name))
        };
        let resets = request.reset.iter().map(|key| (key.clone(), Value::Null)).collect();
        values::options(&declared, resets).map_err(|it| refuse("reset_keys", it))?;
        request.set = values::options(&declared, request.set).map_err(|it| refuse("config", it))?;
        Ok(request)
    }

    async fn run(
        &self,
        operation: &Operation,
        site: &Site<'_>,
    ) -> Result<outcome::Result, Failure> {
        let Site { model, name, .. } = site;
        let secrets = &Secrets::among(self.set.values());
        let mut set = self.set.clone();
        set.extend(self.trust.map(|trust| (TRUST.to_owned(), trust.into())));
        // First, since Juju can refuse a value, and then nothing has changed.
        if !set.is_empty() {
            let doing = format!("setting {} of {name}", listing(set.keys()));
            site.apply(operation, &doing, secrets, || model.set_options(name, &set)).await?;
        }
        if !self.reset.is_empty() {
            let doing = format!("resetting {} of {name}", listing(&self.reset));
            site.apply(operation, &doing, secrets, || model.reset_options(name, &self.reset))
                .await?;
        }
        site.await_ready(operation, Units::AtLeast(0), &self.wait, secrets).await?;
        Ok(outcome::Result::SetApplicationConfig(SetApplicationConfigResult {
            application: (*name).to_owned(),
            set_keys: set.into_iter().map(|(key, _)| key).collect(),
            reset_keys: self.reset.clone(),
        }))
    }
}

/// The options that can be set. If the controller gives the type of none of the charm's, the
/// checking is left to it.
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
    let trust = config.juju.get(TRUST).is_some_and(|setting| setting.value == true);
    let jujus = config.juju.into_iter().filter(|(key, it)| key != TRUST && it.is_users());
    let (mut values, mut options) = (Map::new(), BTreeMap::new());
    for (key, setting) in config.charm.into_iter().chain(jujus) {
        if !setting.value.is_null() {
            values.insert(key.clone(), setting.value);
        }
        let option = proto::CharmOption {
            r#type: setting.kind,
            description: setting.description,
            default_value: Some(setting.default).filter(|it| !it.is_null()).map(proto::to_value),
            source: setting.source,
        };
        options.insert(key, option);
    }
    proto::GetApplicationConfigResponse { config: Some(proto::to_struct(values)), options, trust }
}
