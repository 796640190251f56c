//! A charm's resources. One is pending from when it is announced until an application takes it.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use jiff::Timestamp;
use uuid::Uuid;

use super::State;
use crate::sandbox::error::{Error, Result};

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
}

#[derive(Clone)]
pub struct Upload {
    pub content: Bytes,
    pub sha384: Vec<u8>,
    pub time: Timestamp,
}

impl Resource {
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
        (self.pending_resources.get_mut(id))
            .filter(|resource| resource.application == application && resource.name == name)
            .ok_or_else(|| Error::not_found(format!("pending resource {name:?} ({id})")))
    }
}
