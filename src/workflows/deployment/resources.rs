//! A charm's resources, from the request to the upload.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::juju::{self, Image};
use crate::workflows::artifacts::Artifacts;

#[derive(Default, Serialize, Deserialize)]
pub struct Resources(BTreeMap<String, Resource>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Resource {
    Revision(u32),
    Artifact(String),
    /// Charms often take one for "none", and no artifact is empty.
    EmptyFile,
    Image(Image),
}

impl Resources {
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
