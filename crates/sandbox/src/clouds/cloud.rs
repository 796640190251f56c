//! One cloud's definition.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{MACHINES, REGION};
use crate::Series;
use crate::error::{Error, Result};

pub struct Cloud {
    pub name: String,
    pub definition: Definition,
}

/// A cloud as it is on the wire. Its config becomes defaults for models, and is not given back.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Definition {
    #[serde(rename = "type")]
    pub provider: String,
    auth_types: Vec<String>,
    endpoint: String,
    identity_endpoint: String,
    storage_endpoint: String,
    regions: Vec<Region>,
    ca_certificates: Vec<String>,
    skip_tls_verify: bool,
    #[serde(skip_serializing)]
    config: Map<String, Value>,
    #[serde(skip_serializing)]
    region_config: BTreeMap<String, Map<String, Value>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
struct Region {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    endpoint: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    identity_endpoint: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    storage_endpoint: String,
}

impl Definition {
    pub fn with_a_region(mut self) -> Self {
        if self.regions.is_empty() {
            self.regions.push(Region { name: REGION.into(), ..Region::default() });
        }
        self
    }
}

impl Cloud {
    pub(super) fn built_in(name: &str, provider: &str, auth_type: &str) -> Self {
        let definition = Definition {
            provider: provider.into(),
            auth_types: vec![auth_type.into()],
            ..Definition::default()
        };
        Self { name: name.into(), definition: definition.with_a_region() }
    }

    pub fn tag(&self) -> String {
        format!("cloud-{}", self.name)
    }

    pub fn provider(&self) -> &str {
        &self.definition.provider
    }

    pub fn is_kubernetes(&self) -> bool {
        self.provider() == "kubernetes"
    }

    pub fn model_type(&self) -> &'static str {
        if self.is_kubernetes() { "caas" } else { "iaas" }
    }

    /// Each setting that a model in this region inherits, with its source. A later one overrides.
    pub fn defaults(&self, region: &str) -> impl Iterator<Item = (&String, &Value, &'static str)> {
        let regional = self.definition.region_config.get(region).into_iter().flatten();
        (self.definition.config.iter().map(|(key, value)| (key, value, "controller")))
            .chain(regional.map(|(key, value)| (key, value, "region")))
    }

    pub(super) fn validate(&self, series: Series) -> Result<()> {
        let fault = if !is_cloud_name(&self.name) {
            format!("cloud name {:?}", self.name)
        } else if self.provider().is_empty() {
            "empty Type".to_owned()
        } else if self.definition.auth_types.is_empty() && series < Series::V4_0 {
            "empty auth-types".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::not_valid(fault).context("invalid cloud"))
    }

    /// The type stays, and so does any default that is not set again.
    pub(super) fn replaced_by(&self, mut new: Self) -> Self {
        let (old, definition) = (&self.definition, &mut new.definition);
        definition.provider.clone_from(&old.provider);
        for (key, value) in &old.config {
            definition.config.entry(key).or_insert_with(|| value.clone());
        }
        for (region, config) in &old.region_config {
            definition.region_config.entry(region.clone()).or_insert_with(|| config.clone());
        }
        new
    }

    pub(super) fn check_auth_type(&self, auth_type: &str) -> Result<()> {
        let known = &self.definition.auth_types;
        if known.iter().any(|known| known == auth_type) {
            return Ok(());
        }
        Err(Error::not_supported(format!("supported auth-types {known:?}, {auth_type:?}")))
    }

    /// The region for a new model, as the cloud spells it.
    pub(super) fn region(&self, asked: &str, series: Series) -> Result<String> {
        let regions = &self.definition.regions;
        match (asked, &regions[..]) {
            ("", []) => Ok(String::new()),
            ("", [_, _, ..]) if self.name == MACHINES => Ok(REGION.into()),
            // 4.0 takes no region from any cloud but the controller's.
            ("", _) if series >= Series::V4_0 && self.name != MACHINES => Ok(String::new()),
            ("", [only]) => Ok(only.name.clone()),
            ("", _) => Err(Error::not_valid("missing cloud region")),
            _ => (regions.iter().find(|region| region.name.eq_ignore_ascii_case(asked)))
                .map(|region| region.name.clone())
                .ok_or_else(|| Error::not_found(format!("region {asked:?}"))),
        }
    }
}

pub fn is_cloud_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "._-".contains(character))
}
