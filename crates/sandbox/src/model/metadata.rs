//! What a controller reads from a charm beyond what a client needs to.

use std::collections::{BTreeMap, BTreeSet};

use formats::archive::Archive;
use formats::yaml;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::StorageKind;
use super::state::MAX_STORAGE_COUNT;
use crate::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 4 << 20;

pub struct Metadata {
    pub summary: String,
    pub description: String,
    pub resources: BTreeMap<String, DeclaredResource>,
    pub storage: BTreeMap<String, DeclaredStore>,
    pub devices: BTreeSet<String>,
    pub extra_bindings: BTreeSet<String>,
    pub metrics: BTreeSet<String>,
}

#[derive(Deserialize)]
#[serde(default)]
pub struct DeclaredResource {
    #[serde(rename = "type")]
    pub kind: String,
    pub filename: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeclaredStore {
    #[serde(rename = "type")]
    kind: String,
    /// Holds a `range`, such as `2`, `0-` or `1-3`.
    multiple: Value,
}

type Section<T> = Option<BTreeMap<String, T>>;

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MetadataFile {
    summary: Option<String>,
    description: Option<String>,
    resources: Section<Option<DeclaredResource>>,
    storage: Section<Option<DeclaredStore>>,
    devices: Section<IgnoredAny>,
    extra_bindings: Section<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct MetricsFile {
    metrics: Section<IgnoredAny>,
}

impl Default for DeclaredResource {
    fn default() -> Self {
        Self { kind: "file".to_owned(), filename: String::new() }
    }
}

impl DeclaredStore {
    pub fn kind(&self) -> StorageKind {
        if self.kind == "block" { StorageKind::Block } else { StorageKind::Filesystem }
    }

    pub fn greatest_count(&self) -> u64 {
        let Some(range) = self.multiple["range"].as_str() else { return self.least_count() };
        range
            .rsplit(['-', '+'])
            .next()
            .and_then(|most| most.parse().ok())
            .unwrap_or(MAX_STORAGE_COUNT)
    }

    pub fn least_count(&self) -> u64 {
        let range = &self.multiple["range"];
        let written = || range.as_str()?.split(['-', '+']).next()?.parse().ok();
        range.as_u64().or_else(written).unwrap_or(1).min(MAX_STORAGE_COUNT)
    }
}

impl Metadata {
    pub fn read(archive: &Archive) -> Result<Self> {
        let file: MetadataFile = read_file(archive, "metadata.yaml")?;
        let MetricsFile { metrics } = read_file(archive, "metrics.yaml")?;
        let names = |section: Section<_>| section.unwrap_or_default().into_keys().collect();
        let resources = file.resources.into_iter().flatten();
        let storage = file.storage.into_iter().flatten();
        Ok(Self {
            summary: file.summary.unwrap_or_default(),
            description: file.description.unwrap_or_default(),
            resources: resources
                .map(|(name, resource)| (name, resource.unwrap_or_default()))
                .collect(),
            storage: storage.map(|(name, store)| (name, store.unwrap_or_default())).collect(),
            devices: names(file.devices),
            extra_bindings: names(file.extra_bindings),
            metrics: names(metrics),
        })
    }
}

fn read_file<T: DeserializeOwned + Default>(archive: &Archive, name: &str) -> Result<T> {
    let bytes =
        archive.read(name, MAX_FILE_BYTES).map_err(|error| Error::new(error.to_string()))?;
    let bytes = bytes.unwrap_or_default();
    let parsed = yaml::decode(&bytes).and_then(|text| Ok(yaml::juju::parse::<Option<T>>(&text)?));
    parsed.map(Option::unwrap_or_default).map_err(|error| Error::new(format!("{name}: {error}")))
}
