//! Giving a charm its resources: files, and the addresses of OCI images.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use formats::listing;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::charms::AddedCharm;
use crate::wire::{Bulk, Facade, Method, entities, or_default};
use crate::{Content, Error, Model, Refusal};

const RESOURCES: Facade = Facade { name: "Resources", versions: &[3] };

const ADD_PENDING: Method = RESOURCES.method("AddPendingResources");
const LIST: Method = RESOURCES.method("ListResources");

const IMAGE: &str = "oci-image";
const LATEST_REVISION: i64 = -1;

pub type Resources = BTreeMap<String, Resource>;

pub enum Resource {
    /// A revision that Charmhub holds.
    Revision(u32),
    File(Content),
    Image(Image),
}

/// An OCI image's path and registry login. The serialised form is for callers to store, and is not
/// the form that is uploaded to Juju.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Image {
    #[serde(rename = "registrypath")]
    pub path: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub username: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub password: String,
}

/// A resource as a charm declares it, or as an application has it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourceSpec {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub path: String,
    origin: String,
    revision: i64,
    pub size: u64,
    /// A SHA-384 in Base64.
    #[serde(deserialize_with = "or_default")]
    fingerprint: String,
}

impl ResourceSpec {
    pub(super) fn is_upload(&self) -> bool {
        self.origin == "upload"
    }

    pub fn sha384(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&self.fingerprint).unwrap_or_default()
    }

    /// The resource's revision, if it is from Charmhub.
    pub fn store_revision(&self) -> Option<u32> {
        u32::try_from(self.revision).ok().filter(|_| self.origin == "store")
    }
}

impl Resource {
    /// What to upload, if anything.
    fn content(&self) -> Option<Content> {
        match self {
            Self::Revision(_) => None,
            Self::File(content) => Some(content.clone()),
            // Juju reads `registrypath` only from YAML. From JSON it would store an empty image.
            Self::Image(Image { path, username, password }) => {
                let image = json!({"ImageName": path, "username": username, "password": password});
                Some(Bytes::from(image.to_string()).into())
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Pending {
    #[serde(deserialize_with = "or_default")]
    pending_ids: Vec<String>,
    error: Option<Refusal>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ListedResources {
    #[serde(deserialize_with = "or_default")]
    resources: Vec<ResourceSpec>,
}

impl Model {
    /// Registers and uploads a charm's resources before a deployment or a refresh,
    /// and returns the pending ids by name. A resource in neither `given` nor `keeps`
    /// gets Charmhub's latest revision.
    pub(super) async fn stage_resources(
        &self,
        application: &str,
        charm: &AddedCharm,
        declared: &BTreeMap<String, ResourceSpec>,
        given: &Resources,
        keeps: &BTreeMap<String, ResourceSpec>,
    ) -> Result<BTreeMap<String, String>, Error> {
        check(declared, given)?;
        let (mut staged, mut announced) = (Vec::new(), Vec::new());
        for (name, spec) in declared {
            let (origin, revision) = match given.get(name) {
                Some(Resource::Revision(revision)) => ("store", i64::from(*revision)),
                Some(_) => ("upload", 0),
                None if keeps.contains_key(name) => continue,
                None if charm.is_local() => {
                    return Err(Error::Misfit(format!("the charm needs the resource {name}")));
                }
                None => ("store", LATEST_REVISION),
            };
            staged.push((name, spec));
            announced.push(json!({
                "name": name, "type": spec.kind, "path": spec.path, "origin": origin, "revision": revision,
            }));
        }
        if staged.is_empty() {
            return Ok(BTreeMap::new());
        }

        let params = json!({
            "tag": format!("application-{application}"),
            "url": charm.url,
            "charm-origin": charm.origin,
            "resources": announced,
        });
        let Pending { pending_ids, error } = self.link.call(ADD_PENDING, &params).await?;
        if let Some(refusal) = error {
            return Err(refusal.of(ADD_PENDING.name));
        }
        if pending_ids.len() != staged.len() {
            let cause = format!("it has {} ids for {} resources", pending_ids.len(), staged.len());
            return Err(Error::Malformed { method: ADD_PENDING.name, cause });
        }
        let mut ids = BTreeMap::new();
        for ((name, spec), id) in staged.into_iter().zip(pending_ids) {
            if let Some(content) = given.get(name).and_then(Resource::content) {
                self.upload_resource(application, spec, Some(&id), content).await?;
            }
            ids.insert(name.clone(), id);
        }
        Ok(ids)
    }

    /// Refuses what [`Self::attach_resources`] would.
    pub async fn check_resources(&self, application: &str, given: &Resources) -> Result<(), Error> {
        check(&self.resources_of(application).await?, given)
    }

    /// Uploads resources to an application that exists.
    pub async fn attach_resources(
        &self,
        application: &str,
        given: &Resources,
    ) -> Result<(), Error> {
        let declared = self.resources_of(application).await?;
        check(&declared, given)?;
        for (name, spec) in &declared {
            if let Some(content) = given.get(name).and_then(Resource::content) {
                self.upload_resource(application, spec, None, content).await?;
            }
        }
        Ok(())
    }

    pub async fn resources_of(
        &self,
        application: &str,
    ) -> Result<BTreeMap<String, ResourceSpec>, Error> {
        Ok(self.resources(&[application]).await?.swap_remove(0))
    }

    /// Each application's resources by name, in the order of `applications`.
    pub async fn resources(
        &self,
        applications: &[&str],
    ) -> Result<Vec<BTreeMap<String, ResourceSpec>>, Error> {
        if applications.is_empty() {
            return Ok(Vec::new());
        }
        let tags = applications.iter().map(|name| format!("application-{name}"));
        let reply: Bulk<ListedResources> = self.link.read(LIST, &entities(tags)).await?;
        let by_name = |item: Result<ListedResources, Refusal>| {
            let listed = item.map_err(|refusal| refusal.of(LIST.name))?;
            Ok(listed.resources.into_iter().map(|spec| (spec.name.clone(), spec)).collect())
        };
        reply.items(LIST, applications.len())?.into_iter().map(by_name).collect()
    }
}

/// Checks names and types, as Juju would ignore an unknown name, and would store an image's
/// registry password as a file resource.
fn check(declared: &BTreeMap<String, ResourceSpec>, given: &Resources) -> Result<(), Error> {
    for (name, resource) in given {
        let problem = match (declared.get(name).map(|spec| spec.kind == IMAGE), resource) {
            (None, _) => {
                format!("the charm has no resource {name:?} (it has: {})", listing(declared.keys()))
            }
            (Some(true), Resource::File(_)) => format!("resource {name} is an image, not a file"),
            (Some(false), Resource::Image(_)) => format!("resource {name} is a file, not an image"),
            _ => continue,
        };
        return Err(Error::Misfit(problem));
    }
    Ok(())
}
