//! What a charm archive declares: `metadata.yaml`, `config.yaml`, `actions.yaml`, `manifest.yaml`.

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::archive::{self, Archive};
use super::names::Base;
use super::{series, values, yaml};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_WARNINGS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "it is a charm's source, which has not been built; run `charmcraft pack`, and give the .charm file"
    )]
    NotPacked,
    #[error(
        "it is a reactive charm's source, which has not been built; run `charmcraft pack` or `charm build`, and give what that makes"
    )]
    NotBuilt,
    #[error("it has no metadata.yaml, or an empty one")]
    NoMetadata,
    #[error("it has neither a `dispatch` file nor anything in `hooks/`")]
    NoCode,
    #[error("{file}: {source}")]
    Encoding { file: &'static str, source: yaml::Error },
    #[error("{file}, {complaint}")]
    Yaml { file: &'static str, complaint: yaml::Complaint },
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
    /// The keys that its files repeat.
    pub warnings: Vec<String>,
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
#[serde(expecting = "a map, as in `type: string`")]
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
        require_built(|path| archive.contains(path) || archive.has_folder(path))?;
        let mut files = Files { archive, warnings: Vec::new() };
        let metadata = files.read::<MetadataFile>("metadata.yaml")?.ok_or(Error::NoMetadata)?;
        if !archive.contains("dispatch") && !archive.has_folder("hooks") {
            return Err(Error::NoCode);
        }
        let config = files.read::<ConfigFile>("config.yaml")?;
        let actions = files.read::<ActionsFile>("actions.yaml")?;
        let manifest = files.read::<ManifestFile>("manifest.yaml")?;

        let mut options = config.and_then(|file| file.options).unwrap_or_default();
        options.values_mut().for_each(values::type_default);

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
            options,
            actions: actions.map(|(name, spec)| (name, spec.unwrap_or_default())).collect(),
            platforms,
            warnings: files.warnings,
        })
    }
}

/// Refuses a source tree that has to be built first. `has` says whether a file or folder is there.
pub fn require_built(has: impl Fn(&str) -> bool) -> Result<(), Error> {
    let has_any = |paths: &[&str]| paths.iter().any(|path| has(path));
    if has("metadata.yaml") && has_any(&["dispatch", "hooks"]) {
        Ok(())
    } else if has_any(&["layer.yaml", "reactive", "src/layer.yaml"]) {
        Err(Error::NotBuilt)
    } else if has_any(&["charmcraft.yaml", "src/charm.py"]) {
        Err(Error::NotPacked)
    } else {
        Ok(())
    }
}

struct Files<'a> {
    archive: &'a Archive,
    warnings: Vec<String>,
}

impl Files<'_> {
    /// Parses one of the charm's YAML files. Returns `None` if the file is absent or empty.
    fn read<T: DeserializeOwned>(&mut self, file: &'static str) -> Result<Option<T>, Error> {
        let Some(bytes) = self.archive.read(file, MAX_FILE_BYTES)? else { return Ok(None) };
        let text = yaml::decode(&bytes).map_err(|source| Error::Encoding { file, source })?;
        let (value, remarks) = yaml::juju::parse_with_remarks(&text)
            .map_err(|complaint| Error::Yaml { file, complaint })?;
        let repeated = remarks.iter().filter(|it| matches!(it.problem, yaml::Problem::Repeated(_)));
        self.warnings.extend(repeated.take(MAX_WARNINGS).map(|remark| format!("{file}, {remark}")));
        Ok(value)
    }
}

type Section<T> = Option<BTreeMap<String, T>>;
type ActionsFile = BTreeMap<String, Option<Map<String, Value>>>;

#[derive(Deserialize)]
#[serde(expecting = "a map with `name`")]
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
#[serde(expecting = "a map, as in `type: oci-image`")]
struct ResourceEntry {
    #[serde(rename = "type", default)]
    kind: ResourceKind,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "must be an interface name, or a map with `interface`")]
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
#[serde(expecting = "a map with `options`")]
struct ConfigFile {
    options: Section<ConfigOption>,
}

#[derive(Deserialize)]
#[serde(expecting = "a map with `bases`")]
struct ManifestFile {
    #[serde(default)]
    bases: Vec<ManifestBase>,
}

#[derive(Deserialize)]
#[serde(expecting = "a map with `name` and `channel`")]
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
    fn a_default_in_quotes_has_its_options_type_and_a_repeated_key_is_warned_of() {
        let config = "options: {port: {type: int, default: '80'}, tag: {default: '1'}}";
        let charm = read(&[
            ("dispatch", ""),
            ("metadata.yaml", "name: a\nname: b"),
            ("config.yaml", config),
        ])
        .unwrap();
        assert!(charm.options["port"].default == 80 && charm.options["tag"].default == "1");
        assert!(
            charm.name == "b" && charm.warnings[0].starts_with("metadata.yaml, line 2: `name`")
        );
    }

    #[test]
    fn says_what_is_missing() {
        assert!(matches!(read(&[("charmcraft.yaml", "name: a")]), Err(Error::NotPacked)));
        let beside = |file| read(&[("metadata.yaml", "name: a"), (file, "")]);
        assert!(matches!(beside("charmcraft.yaml"), Err(Error::NotPacked)));
        assert!(matches!(beside("src/charm.py"), Err(Error::NotPacked)));
        assert!(matches!(beside("reactive/a.py"), Err(Error::NotBuilt)));
        assert!(matches!(beside("README.md"), Err(Error::NoCode)));
        let broken =
            read(&[("metadata.yaml", "name: a"), ("dispatch", ""), ("config.yaml", "a: [")]);
        assert!(broken.unwrap_err().to_string().starts_with("config.yaml, line "));
    }
}
