//! What a charm archive declares: `metadata.yaml`, `config.yaml`, `actions.yaml`, `manifest.yaml`.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::archive::{self, Archive};
use super::names::Base;
use super::{series, yaml};

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "it has charmcraft.yaml but no metadata.yaml; run `charmcraft pack` and send the .charm file"
    )]
    NotPacked,
    #[error("it has no metadata.yaml")]
    NoMetadata,
    #[error("it has neither a `dispatch` file nor anything in `hooks/`")]
    NoCode,
    #[error("{file}: {source}")]
    Yaml { file: &'static str, source: yaml::Error },
    #[error(transparent)]
    Archive(#[from] archive::Error),
}

#[derive(Clone, Debug)]
pub struct Charm {
    pub name: String,
    pub summary: String,
    pub subordinate: bool,
    /// Whether the charm declares containers or assumes the Kubernetes API.
    pub needs_kubernetes: bool,
    /// The declared endpoints. This omits `juju-info`, which every charm provides implicitly.
    pub endpoints: BTreeMap<String, Endpoint>,
    pub resources: BTreeMap<String, ResourceKind>,
    pub stores: Vec<String>,
    pub options: BTreeMap<String, ConfigOption>,
    /// Each action as written: `description`, `params`, `required` and so on.
    pub actions: BTreeMap<String, Map<String, Value>>,
    pub platforms: Vec<Platform>,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub role: Role,
    pub interface: String,
    pub container_scoped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Provider,
    Requirer,
    Peer,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ConfigOption {
    #[serde(rename = "type", default)]
    pub kind: OptionType,
    #[serde(default)]
    pub default: Value,
    #[serde(default)]
    pub description: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OptionType {
    #[default]
    String,
    Int,
    Float,
    Boolean,
    Secret,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ResourceKind {
    #[default]
    File,
    OciImage,
}

/// A base that the charm was built for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Platform {
    pub base: Base,
    /// An empty list means any architecture.
    pub architectures: Vec<String>,
}

impl Charm {
    pub fn read(archive: &Archive) -> Result<Self, Error> {
        let Some(metadata) = read_file::<MetadataFile>(archive, "metadata.yaml")? else {
            let unpacked = archive.contains("charmcraft.yaml");
            return Err(if unpacked { Error::NotPacked } else { Error::NoMetadata });
        };
        if !archive.contains("dispatch") && !archive.has_folder("hooks") {
            return Err(Error::NoCode);
        }
        let config = read_file::<ConfigFile>(archive, "config.yaml")?;
        let actions = read_file::<ActionsFile>(archive, "actions.yaml")?;
        let manifest = read_file::<ManifestFile>(archive, "manifest.yaml")?;

        let sections = [
            (Role::Provider, metadata.provides),
            (Role::Requirer, metadata.requires),
            (Role::Peer, metadata.peers),
        ];
        let endpoints = sections.into_iter().flat_map(|(role, section)| {
            section.into_iter().flatten().map(move |(name, entry)| (name, entry.with_role(role)))
        });
        let actions = actions.into_iter().flatten();
        let resources = metadata.resources.into_iter().flatten();
        let platforms = manifest.into_iter().flat_map(|file| file.bases).map(|entry| Platform {
            base: Base::new(&entry.name, &entry.channel),
            architectures: entry.architectures.into_iter().filter(|name| name != "all").collect(),
        });
        let mut platforms: Vec<Platform> = platforms.collect();
        // As in Juju, the older `series` counts only where no manifest names a base.
        let series = metadata.series.filter(|_| platforms.is_empty()).unwrap_or_default();
        let bases = series.iter().filter_map(|name| series::base_of(name));
        platforms.extend(bases.map(|base| Platform { base, architectures: Vec::new() }));
        Ok(Self {
            name: metadata.name,
            summary: metadata.summary.unwrap_or_default().trim().to_owned(),
            subordinate: metadata.subordinate,
            needs_kubernetes: metadata.containers.is_some_and(|all| !all.is_empty())
                || metadata.assumes.iter().flatten().any(|feature| feature == "k8s-api")
                || series.iter().any(|name| name == "kubernetes"),
            endpoints: endpoints.collect(),
            resources: resources
                .map(|(name, entry)| (name, entry.unwrap_or_default().kind))
                .collect(),
            stores: metadata.storage.unwrap_or_default().into_keys().collect(),
            options: config.and_then(|file| file.options).unwrap_or_default(),
            actions: actions.map(|(name, spec)| (name, spec.unwrap_or_default())).collect(),
            platforms,
        })
    }
}

/// Parses one of the charm's YAML files. Returns `None` if the file is absent or empty.
fn read_file<T: DeserializeOwned>(
    archive: &Archive,
    file: &'static str,
) -> Result<Option<T>, Error> {
    let Some(bytes) = archive.read(file, MAX_FILE_BYTES)? else { return Ok(None) };
    yaml::decode(&bytes)
        .and_then(|text| yaml::parse(&text))
        .map_err(|source| Error::Yaml { file, source })
}

type Section<T> = Option<BTreeMap<String, T>>;
type ActionsFile = BTreeMap<String, Option<Map<String, Value>>>;

#[derive(Deserialize)]
struct MetadataFile {
    name: String,
    summary: Option<String>,
    #[serde(default)]
    subordinate: bool,
    provides: Section<EndpointEntry>,
    requires: Section<EndpointEntry>,
    peers: Section<EndpointEntry>,
    containers: Section<IgnoredAny>,
    resources: Section<Option<ResourceEntry>>,
    storage: Section<IgnoredAny>,
    assumes: Option<Vec<Value>>,
    series: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
struct ResourceEntry {
    #[serde(rename = "type", default)]
    kind: ResourceKind,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an interface name, or a map with `interface`")]
enum EndpointEntry {
    Interface(String),
    Full { interface: String, scope: Option<String> },
}

impl EndpointEntry {
    fn with_role(self, role: Role) -> Endpoint {
        let (interface, scope) = match self {
            Self::Interface(interface) => (interface, None),
            Self::Full { interface, scope } => (interface, scope),
        };
        Endpoint { role, interface, container_scoped: scope.as_deref() == Some("container") }
    }
}

#[derive(Deserialize)]
struct ConfigFile {
    options: Section<ConfigOption>,
}

#[derive(Deserialize)]
struct ManifestFile {
    #[serde(default)]
    bases: Vec<ManifestBase>,
}

#[derive(Deserialize)]
struct ManifestBase {
    name: String,
    channel: String,
    #[serde(default)]
    architectures: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::tests::archive_of;

    fn read(files: &[(&str, &str)]) -> Result<Charm, Error> {
        Charm::read(&archive_of(files).unwrap())
    }

    #[test]
    fn reads_short_forms_and_empty_files() {
        let charm = read(&[
            ("dispatch", ""),
            ("metadata.yaml", "name: a\nprovides: {db: pg}\nrequires:\nassumes: [k8s-api]"),
            ("config.yaml", "# nothing yet\n"),
            ("actions.yaml", "ping:\n"),
            ("manifest.yaml", "bases: [{name: ubuntu, channel: 24.10, architectures: [all]}]"),
        ])
        .unwrap();
        assert_eq!(charm.endpoints["db"].interface, "pg");
        assert!(charm.needs_kubernetes && charm.options.is_empty());
        assert!(charm.actions.contains_key("ping"));
        assert_eq!(charm.platforms[0].base.to_string(), "ubuntu@24.10");
    }

    #[test]
    fn says_what_is_missing() {
        assert!(matches!(read(&[("charmcraft.yaml", "name: a")]), Err(Error::NotPacked)));
        assert!(matches!(read(&[("metadata.yaml", "name: a")]), Err(Error::NoCode)));
        let broken =
            read(&[("metadata.yaml", "name: a"), ("dispatch", ""), ("config.yaml", "a: [")]);
        assert!(broken.unwrap_err().to_string().starts_with("config.yaml: "));
    }
}
