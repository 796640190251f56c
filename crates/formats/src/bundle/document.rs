//! One YAML document as it is written. A bundle and an overlay have the same shape.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::findings::Place;
use crate::yaml;

/// A value with its location. Overlays distinguish an absent key from a key with no value.
pub struct Field<T> {
    pub value: Option<T>,
    pub place: Place,
    pub is_written: bool,
}

pub type Entries<T> = Field<BTreeMap<String, Field<T>>>;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map with `applications`")]
pub struct Document {
    pub bundle: Field<String>,
    pub description: Field<String>,
    pub series: Field<String>,
    #[serde(rename = "default-base")]
    pub default_base: Field<String>,
    #[serde(alias = "services")]
    pub applications: Entries<ApplicationEntry>,
    pub machines: Entries<MachineEntry>,
    pub saas: Entries<SaasEntry>,
    pub relations: Option<Vec<Field<Vec<String>>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map with `charm`")]
pub struct ApplicationEntry {
    pub charm: Field<String>,
    pub channel: Field<String>,
    // Counts are read as text, so that a quoted number is taken too.
    pub revision: Field<String>,
    pub scale: Field<String>,
    pub num_units: Field<String>,
    pub series: Field<String>,
    pub base: Field<String>,
    pub to: Field<Vec<String>>,
    pub placement: Field<String>,
    pub plan: Field<String>,
    pub constraints: Field<String>,
    pub trust: Field<bool>,
    pub expose: Field<bool>,
    #[serde(rename = "exposed-endpoints")]
    pub exposed_endpoints: Entries<AudienceEntry>,
    pub options: Entries<Value>,
    pub annotations: Entries<String>,
    pub resources: Entries<String>,
    pub storage: Entries<String>,
    pub devices: Entries<String>,
    pub bindings: Entries<String>,
    pub offers: Entries<OfferEntry>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map, or nothing")]
pub struct MachineEntry {
    pub series: Field<String>,
    pub base: Field<String>,
    pub constraints: Field<String>,
    pub annotations: Entries<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with `url`")]
pub struct SaasEntry {
    pub url: String,
}

/// Unknown keys are refused, because a misspelt one would open the endpoint to everyone.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", expecting = "a map")]
pub struct AudienceEntry {
    pub expose_to_cidrs: Option<Vec<String>>,
    pub expose_to_spaces: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with `endpoints`")]
pub struct OfferEntry {
    pub endpoints: Option<Vec<String>>,
    pub acl: Option<BTreeMap<String, String>>,
}

impl<T> Field<T> {
    /// A value that the request gives, outside any file.
    pub fn given(value: Option<T>) -> Self {
        Self { value, place: Place::default(), is_written: true }
    }

    pub fn is_given(&self) -> bool {
        self.is_written && self.place.file.is_none()
    }
}

impl Field<String> {
    /// The text, unless it is empty. Juju treats empty text as unset.
    pub fn text(&self) -> Option<&str> {
        self.value.as_deref().filter(|text| !text.is_empty())
    }
}

impl<T> Entries<T> {
    /// The entries that have a value.
    pub fn entries(&self) -> impl Iterator<Item = (&String, &T, &Place)> {
        let all = self.value.iter().flatten();
        all.filter_map(|(key, field)| Some((key, field.value.as_ref()?, &field.place)))
    }
}

impl<T> Default for Field<T> {
    fn default() -> Self {
        Self { value: None, place: Place::default(), is_written: false }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Field<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (value, line) = yaml::juju::with_line(deserializer)?;
        Ok(Self { value, place: Place { file: None, line }, is_written: true })
    }
}
