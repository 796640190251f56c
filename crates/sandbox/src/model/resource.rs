//! A charm's resources. One is pending from when it is announced until an application takes it.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use jiff::Timestamp;
use uuid::Uuid;

use super::{Image, State};
use crate::error::{Error, Result};

const MAX_PENDING: usize = 1000;

#[derive(Clone)]
pub struct Resource {
    pub name: String,
    pub application: String,
    /// `file` or `oci-image`.
    pub kind: String,
    pub path: String,
    /// Set if it comes from the store, which in the sandbox has no content to give.
    pub revision: Option<u32>,
    pub upload: Option<Upload>,
    /// What the upload says, if this is an image.
    pub image: Option<Image>,
    /// Set where 4.0 gave an application the resource before its upload.
    pub pending_id: Option<String>,
}

#[derive(Clone)]
pub struct Upload {
    pub content: Bytes,
    pub sha384: Vec<u8>,
    pub time: Timestamp,
    pub user: String,
}

impl Resource {
    pub fn new(
        application: &str,
        name: &str,
        kind: &str,
        path: &str,
        revision: Option<u32>,
    ) -> Self {
        let [application, name, kind, path] = [application, name, kind, path].map(str::to_owned);
        Self {
            name,
            application,
            kind,
            path,
            revision,
            upload: None,
            image: None,
            pending_id: None,
        }
    }

    pub fn is_blank_image(&self) -> bool {
        self.is_image()
            && self.revision.is_none()
            && self.image.as_ref().is_none_or(|image| image.name.is_empty())
    }

    fn is_image(&self) -> bool {
        self.kind == "oci-image"
    }

    fn accept(&mut self, filename: &str, upload: Upload) -> Result<()> {
        let expected = Path::new(&self.path).extension().filter(|_| self.kind == "file");
        if let Some(expected) = expected
            && Path::new(filename).extension() != Some(expected)
        {
            return Err(Error::new(format!(
                "incorrect extension on resource upload {filename:?}, expected \".{}\"",
                expected.display()
            )));
        }
        self.image = self.is_image().then(|| Image::read(&upload.content)).transpose()?;
        (self.revision, self.upload) = (None, Some(upload));
        Ok(())
    }
}

impl State {
    pub fn add_pending_resource(&mut self, resource: Resource) -> Result<String> {
        if self.pending_resources.len() >= MAX_PENDING {
            return Err(Error::over_limit(MAX_PENDING, "pending resources in a model"));
        }
        let id = Uuid::new_v4().to_string();
        self.pending_resources.insert(id.clone(), resource);
        Ok(id)
    }

    /// What 4.0 does in place of adding a pending resource, once the application exists. Units
    /// hear of a revision from the store at once, and of an upload only with the next refresh.
    pub fn replace_resource(&mut self, mut resource: Resource) -> Result<String> {
        let (id, name) = (Uuid::new_v4().to_string(), resource.name.clone());
        let owner = self.application_mut(&resource.application)?;
        if owner.code.local().is_some() && !owner.resources.contains_key(&name) {
            return Err(Error::new(format!("resource {name:?}: resource not found")));
        }
        owner.charm_version += u64::from(resource.revision.is_some());
        resource.pending_id = Some(id.clone());
        owner.resources.insert(name, resource);
        Ok(id)
    }

    /// Lends the pending resources that `ids` gives by name. They stay pending if `adopt` fails.
    pub fn with_pending_resources(
        &mut self,
        application: &str,
        ids: &BTreeMap<String, String>,
        adopt: impl FnOnce(&mut Self, BTreeMap<String, Resource>) -> Result<()>,
    ) -> Result<()> {
        let resources = ids.iter().map(|(name, id)| {
            Ok((name.clone(), self.pending_resource(application, name, id)?.clone()))
        });
        let resources = resources.collect::<Result<_>>()?;
        adopt(self, resources)?;
        for id in ids.values() {
            self.pending_resources.remove(id);
        }
        Ok(())
    }

    /// With no pending id it replaces a deployed resource, which units take as an upgrade.
    pub fn upload_resource(
        &mut self,
        (application, name): (&str, &str),
        pending_id: Option<&str>,
        filename: &str,
        upload: Upload,
    ) -> Result<Resource> {
        if let Some(id) = pending_id {
            let resource = self.pending_resource(application, name, id)?;
            return resource.accept(filename, upload).map(|()| resource.clone());
        }
        let owner = self.application_mut(application)?;
        let resource = (owner.resources.get_mut(name))
            .ok_or_else(|| Error::not_found(format!("resource \"{application}/{name}\"")))?;
        resource.accept(filename, upload)?;
        owner.charm_version += 1;
        Ok(resource.clone())
    }

    fn pending_resource(
        &mut self,
        application: &str,
        name: &str,
        id: &str,
    ) -> Result<&mut Resource> {
        let replaced =
            self.applications.get_mut(application).and_then(|found| found.resources.get_mut(name));
        let replaced = replaced.filter(|resource| resource.pending_id.as_deref() == Some(id));
        (replaced.or(self.pending_resources.get_mut(id)))
            .filter(|resource| resource.application == application && resource.name == name)
            .ok_or_else(|| Error::not_found(format!("pending resource {name:?} ({id})")))
    }
}
