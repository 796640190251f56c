//! A source's files: those sent one by one, and those inside its archive.

use std::collections::BTreeMap;

use bytes::Bytes;
use formats::archive::Archive;
use formats::blob::Blob;
use formats::bundle::Files;
use formats::charm::Charm;
use formats::{names, paths};

use crate::inventory::artifacts::MAX_SOURCE_BYTES;

pub struct LocalCharm {
    pub charm: Charm,
    pub zip: Blob,
    pub sha256: String,
}

/// Gives a bundle the files that it asks for, and keeps those that a deployment needs.
#[derive(Default)]
pub struct SourceFiles {
    sent: BTreeMap<String, Blob>,
    /// The archive, with the path that it stands at as if it were a folder.
    archive: Option<(String, Archive)>,
    pub charms: BTreeMap<String, LocalCharm>,
    pub resources: BTreeMap<String, Blob>,
    /// Why each unusable charm cannot be used, by path, so that none is unpacked twice.
    unusable: BTreeMap<String, String>,
    /// The bytes unpacked so far.
    size: u64,
}

impl LocalCharm {
    pub(super) fn read(archive: &Archive) -> Result<Self, String> {
        let charm = Charm::read(archive).map_err(|error| error.to_string())?;
        names::check_application(&charm.name).map_err(|error| error.to_string())?;
        let zip = archive.blob();
        Ok(Self { charm, sha256: zip.sha256().map_err(|error| error.to_string())?, zip })
    }
}

impl SourceFiles {
    pub fn new(sent: BTreeMap<String, Blob>, archive: Option<(String, Archive)>) -> Self {
        Self { sent, archive, ..Self::default() }
    }

    fn in_archive<'a>(&self, path: &'a str) -> Option<(&Archive, &'a str)> {
        let (root, archive) = self.archive.as_ref()?;
        Some((archive, paths::within(root, path)?))
    }

    /// A file of any size. One that has to be unpacked counts against the limit.
    fn file(&mut self, path: &str) -> Result<Option<Blob>, String> {
        if let Some(sent) = self.sent.get(path) {
            return Ok(Some(sent.clone()));
        }
        self.require_room()?;
        let Some((archive, inner)) = self.in_archive(path) else { return Ok(None) };
        let unpacked = archive.extract(inner).map_err(|error| error.to_string())?;
        self.size += unpacked.as_ref().map_or(0, Blob::size);
        Ok(unpacked)
    }

    fn require_room(&self) -> Result<(), String> {
        let problem = || format!("the source unpacks to more than {} GiB", MAX_SOURCE_BYTES >> 30);
        if self.size > MAX_SOURCE_BYTES { Err(problem()) } else { Ok(()) }
    }

    fn unpack_charm(&mut self, path: &str) -> Result<Option<LocalCharm>, String> {
        self.require_room()?;
        let archive = match (self.file(path)?, self.in_archive(path)) {
            (Some(packed), _) => Archive::open(packed),
            (None, Some((archive, folder))) if archive.has_folder(folder) => {
                archive.subtree(folder)
            }
            (None, _) => return Ok(None),
        };
        let archive = archive.and_then(Archive::unwrapped).map_err(|error| error.to_string())?;
        self.size += archive.blob().size();
        LocalCharm::read(&archive).map(Some)
    }
}

impl Files for SourceFiles {
    fn charm(&mut self, path: &str) -> Result<Option<&Charm>, String> {
        if !self.charms.contains_key(path) && !self.unusable.contains_key(path) {
            match self.unpack_charm(path) {
                Ok(local) => self.charms.extend(local.map(|local| (path.to_owned(), local))),
                Err(problem) => drop(self.unusable.insert(path.to_owned(), problem)),
            }
        }
        match self.unusable.get(path) {
            Some(problem) => Err(problem.clone()),
            None => Ok(self.charms.get(path).map(|local| &local.charm)),
        }
    }

    fn include(&mut self, path: &str, limit: u64) -> Result<Option<Bytes>, String> {
        match (self.sent.get(path), self.in_archive(path)) {
            (Some(blob), _) if blob.size() > limit => {
                Err(format!("{path} is larger than the limit of {limit} bytes"))
            }
            (Some(blob), _) => blob.slice(0, limit).map(Some).map_err(|error| error.to_string()),
            (None, Some((archive, inner))) => {
                Ok(archive.read(inner, limit).map_err(|error| error.to_string())?.map(Bytes::from))
            }
            (None, None) => Ok(None),
        }
    }

    fn resource(&mut self, path: &str) -> Result<bool, String> {
        if !self.resources.contains_key(path) {
            let file = self.file(path)?;
            self.resources.extend(file.map(|blob| (path.to_owned(), blob)));
        }
        Ok(self.resources.contains_key(path))
    }
}
