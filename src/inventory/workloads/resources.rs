//! A charm's resources, from the request to the upload.

use std::collections::BTreeMap;

use bytes::Bytes;
use formats::charm::{Charm, ResourceKind};
use formats::{bundle, listing};
use juju::Image;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::failure::{Failure, Reason};
use crate::inventory::artifacts::{Artifacts, Content, MAX_SOURCE_BYTES};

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
    /// The resources that a bundle names, with their content from the source's `files`.
    pub fn named(
        named: &BTreeMap<String, bundle::Resource>,
        files: &BTreeMap<String, Bytes>,
    ) -> BTreeMap<String, SentResource> {
        let sent = |resource: &bundle::Resource| match resource {
            bundle::Resource::Revision(revision) => SentResource::Revision(*revision),
            bundle::Resource::File(path) => {
                SentResource::File(Content::Inline(files.get(path).cloned().unwrap_or_default()))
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
        let (mut kept, mut size) = (BTreeMap::new(), 0);
        for (name, resource) in sent {
            let resource = match resource {
                SentResource::Revision(revision) => Resource::Revision(revision),
                SentResource::Image(image) => Resource::Image(image),
                SentResource::File(Content::Inline(bytes)) if bytes.is_empty() => {
                    Resource::EmptyFile
                }
                SentResource::File(Content::Inline(bytes)) => {
                    let hashed = bytes.clone();
                    let sha256 =
                        tokio::task::spawn_blocking(|| hex::encode(Sha256::digest(hashed))).await?;
                    artifacts.keep(&sha256, bytes).await?;
                    Resource::Artifact(sha256)
                }
                SentResource::File(Content::Artifact(sha256)) => {
                    size += artifacts.describe(&sha256).await?.size;
                    Resource::Artifact(sha256)
                }
            };
            kept.insert(name, resource);
        }
        // All the resources are in memory at once while they are uploaded.
        if size > MAX_SOURCE_BYTES as u64 {
            let message =
                format!("the resources exceed the limit of {} GiB in all", MAX_SOURCE_BYTES >> 30);
            return Err(Reason::LimitExceeded.because(message));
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

    pub fn passwords(&self) -> impl Iterator<Item = Value> {
        self.0.values().filter_map(|resource| match resource {
            Resource::Image(image) => Some(image.password.as_str().into()),
            _ => None,
        })
    }

    pub async fn read(&self, artifacts: &Artifacts) -> Result<juju::Resources, Failure> {
        let mut read = juju::Resources::new();
        for (name, resource) in &self.0 {
            let resource = match resource {
                Resource::Revision(revision) => juju::Resource::Revision(*revision),
                Resource::Artifact(sha256) => {
                    juju::Resource::File(artifacts.content(sha256).await?)
                }
                Resource::EmptyFile => juju::Resource::File(Bytes::new()),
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
