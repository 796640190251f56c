//! A charm's resources, from the request to the upload.

use std::collections::BTreeMap;

use bytes::Bytes;
use formats::charm::{Charm, ResourceKind};
use formats::{bundle, listing};
use juju::Image;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::Failure;
use crate::inventory::artifacts::{Artifacts, Content, KeptFile};

pub enum SentResource {
    Revision(u32),
    File(Content),
    Image(Image),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Resources(BTreeMap<String, Resource>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Resource {
    Revision(u32),
    Artifact(String),
    /// Charms often take an empty file to mean "none", and an artifact cannot be empty.
    EmptyFile,
    Image(Image),
}

impl Resources {
    /// The resources that a bundle names. `files` has the source's files, which are stored already.
    pub fn named(
        named: &BTreeMap<String, bundle::Resource>,
        files: &BTreeMap<String, KeptFile>,
    ) -> BTreeMap<String, SentResource> {
        let sent = |resource: &bundle::Resource| match resource {
            bundle::Resource::Revision(revision) => SentResource::Revision(*revision),
            bundle::Resource::File(path) => {
                SentResource::File(files.get(path).cloned().unwrap_or_default().into())
            }
            bundle::Resource::Image(path) => {
                SentResource::Image(Image { path: path.clone(), ..Image::default() })
            }
        };
        named.iter().map(|(name, resource)| (name.clone(), sent(resource))).collect()
    }

    /// Checks the resources against the charm, if it is a local one, and stores the files.
    pub async fn keep(
        sent: BTreeMap<String, SentResource>,
        local: Option<&Charm>,
        artifacts: &Artifacts,
    ) -> Result<Self, Failure> {
        if let Some(charm) = local {
            let checked = sent.iter().try_for_each(|(name, resource)| resource.check(name, charm));
            checked.map_err(|problem| Failure::invalid_field("resources", problem))?;
        }
        let mut kept = BTreeMap::new();
        for (name, resource) in sent {
            let resource = match resource {
                SentResource::Revision(revision) => Resource::Revision(revision),
                SentResource::Image(image) => Resource::Image(image),
                SentResource::File(Content::Inline(bytes)) if bytes.is_empty() => {
                    Resource::EmptyFile
                }
                SentResource::File(Content::Inline(bytes)) => {
                    Resource::Artifact(artifacts.keep(&bytes.into()).await?)
                }
                SentResource::File(Content::Artifact(sha256)) => {
                    Resource::Artifact(artifacts.describe(&sha256).await?.sha256)
                }
                SentResource::File(Content::Kept(sha256)) => Resource::Artifact(sha256),
            };
            kept.insert(name, resource);
        }
        Ok(Self(kept))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn artifacts(&self) -> impl Iterator<Item = &str> {
        self.0.values().filter_map(|resource| match resource {
            Resource::Artifact(sha256) => Some(sha256.as_str()),
            _ => None,
        })
    }

    /// Pins the resources to the Charmhub revisions that an application `has`.
    pub fn pin(&mut self, has: &BTreeMap<String, Option<u32>>) {
        let pins = has
            .iter()
            .filter_map(|(name, revision)| Some((name.clone(), Resource::Revision((*revision)?))));
        self.0.extend(pins);
    }

    /// The names of the resources that an application lacks. Juju reports only the revisions that
    /// it `has`, so uploads are compared with what the application was last `given`.
    pub fn differing(
        &self,
        given: Option<&Self>,
        has: &BTreeMap<String, Option<u32>>,
    ) -> Vec<String> {
        let differing = self.0.iter().filter(|(name, wanted)| match (wanted, has.get(*name)) {
            (Resource::Revision(revision), has) => has != Some(&Some(*revision)),
            (_, Some(Some(_))) => true,
            _ => given.and_then(|given| given.0.get(*name)) != Some(wanted),
        });
        differing.map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn in_bundle(&self) -> BTreeMap<&String, Value> {
        let written = |resource: &Resource| match resource {
            Resource::Revision(revision) => Value::from(*revision),
            Resource::Artifact(sha256) => format!("./{sha256}").into(),
            Resource::EmptyFile => "./empty".into(),
            Resource::Image(image) => image.path.as_str().into(),
        };
        self.0.iter().map(|(name, resource)| (name, written(resource))).collect()
    }

    pub fn passwords(&self) -> impl Iterator<Item = Value> {
        self.0.values().filter_map(|resource| match resource {
            Resource::Image(image) => Some(image.password.as_str().into()),
            _ => None,
        })
    }

    pub async fn for_upload(&self, artifacts: &Artifacts) -> Result<juju::Resources, Failure> {
        let mut read = juju::Resources::new();
        for (name, resource) in &self.0 {
            let resource = match resource {
                Resource::Revision(revision) => juju::Resource::Revision(*revision),
                Resource::Artifact(sha256) => {
                    juju::Resource::File(artifacts.for_upload(sha256).await?)
                }
                Resource::EmptyFile => juju::Resource::File(Bytes::new().into()),
                Resource::Image(image) => juju::Resource::Image(image.clone()),
            };
            read.insert(name.clone(), resource);
        }
        Ok(read)
    }
}

impl SentResource {
    fn check(&self, name: &str, charm: &Charm) -> Result<(), String> {
        match (charm.resources.get(name), self) {
            (None, _) => Err(format!(
                "the charm has no resource {name:?} (it has: {})",
                listing(charm.resources.keys())
            )),
            (Some(ResourceKind::File), Self::File(_))
            | (Some(ResourceKind::OciImage), Self::Image(_)) => Ok(()),
            (Some(ResourceKind::File), _) => Err(format!("{name} must be a file")),
            (Some(ResourceKind::OciImage), _) => Err(format!("{name} must be an image")),
        }
    }
}
