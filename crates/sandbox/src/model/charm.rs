//! The code behind an application.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use formats::archive::Archive;
use formats::charm::{Charm, Role};
use formats::names;

use super::Status;
use super::action_spec::ActionSpec;
use super::metadata::Metadata;
use crate::Series;
use crate::error::{Error, Result};

#[derive(Clone)]
pub enum Code {
    Local(Arc<LocalCharm>),
    /// Stands in for a store charm: it runs nothing, and has every option and endpoint.
    Placeholder {
        name: String,
    },
}

pub struct LocalCharm {
    pub declared: Charm,
    pub metadata: Metadata,
    pub actions: BTreeMap<String, ActionSpec>,
    archive: Archive,
}

impl Code {
    pub fn local(&self) -> Option<&Arc<LocalCharm>> {
        match self {
            Self::Local(charm) => Some(charm),
            Self::Placeholder { .. } => None,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Local(charm) => &charm.declared.name,
            Self::Placeholder { name } => name,
        }
    }

    pub fn is_subordinate(&self) -> bool {
        self.local().is_some_and(|charm| charm.declared.subordinate)
    }

    pub fn has_endpoint(&self, name: &str) -> bool {
        self.local().is_none_or(|charm| charm.endpoint_names().any(|own| own == name))
    }

    pub fn placeholder_status() -> Status {
        Status::new("active", "placeholder: the sandbox runs no store charms")
    }
}

impl LocalCharm {
    /// Blocks while it reads the whole archive.
    pub fn read(zip: Bytes, series: Series) -> Result<Self> {
        Self::read_archive(zip, series).map_err(|error| error.context("invalid charm archive"))
    }

    fn read_archive(zip: Bytes, series: Series) -> Result<Self> {
        if !zip.starts_with(b"PK") {
            return Err(Error::new("zip: not a valid zip file"));
        }
        let archive = Archive::open(zip.into()).map_err(|error| Error::new(error.to_string()))?;
        let declared = Charm::read(&archive).map_err(|error| Error::new(error.to_string()))?;
        if names::check_application(&declared.name).is_err() {
            return Err(Error::not_valid(format!("charm name {:?}", declared.name)));
        }
        if series >= Series::V4_0 && declared.platforms.is_empty() {
            return Err(Error::not_valid("charm manifest"));
        }
        let mut endpoints = declared.endpoints.values();
        if declared.subordinate
            && !endpoints.any(|end| end.role == Role::Requirer && end.container_scoped)
        {
            return Err(Error::new(format!(
                "subordinate charm {:?} lacks \"requires\" relation with container scope",
                declared.name
            )));
        }
        let actions = declared.actions.iter().map(|(name, written)| {
            ActionSpec::new(name, written, series).map(|spec| (name.clone(), spec))
        });
        let metadata = Metadata::read(&archive)?;
        Ok(Self { actions: actions.collect::<Result<_>>()?, declared, metadata, archive })
    }

    /// The names of all endpoints that can be bound to a space.
    pub fn endpoint_names(&self) -> impl Iterator<Item = &str> {
        self.declared.endpoints.keys().chain(&self.metadata.extra_bindings).map(String::as_str)
    }

    /// Blocks while it removes the charm's own files. What its hooks wrote beside them stays.
    pub fn remove_from(&self, folder: &Path) -> io::Result<()> {
        let mut zip = zip::ZipArchive::new(self.archive.blob().reader())?;
        for index in 0..zip.len() {
            if let Some(path) = zip.by_index(index)?.enclosed_name() {
                // The path may be a folder, or a hook may have removed the file.
                let _ = fs::remove_file(folder.join(path));
            }
        }
        Ok(())
    }

    /// Blocks while it writes every file.
    pub fn unpack(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        zip::ZipArchive::new(self.archive.blob().reader())?.extract(folder)?;
        // Juju forgives a missing execute bit here, and nowhere else.
        for hook in fs::read_dir(folder.join("hooks")).into_iter().flatten().flatten() {
            if hook.file_type()?.is_file() {
                fs::set_permissions(hook.path(), Permissions::from_mode(0o755))?;
            }
        }
        Ok(())
    }
}
