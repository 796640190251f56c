//! The files that a bundle names: local charms, includes and resources.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use super::check::Checker;
use super::draft::Draft;
use super::findings::Place;
use crate::charm::Charm;
use crate::paths;

/// For all of a bundle's includes together, counting a file each time that it is included.
pub const MAX_INCLUDED_BYTES: u64 = 16 << 20;

/// Access to the files that the caller sent. An error says why a file cannot be used.
pub trait Files {
    fn charm(&mut self, path: &str) -> Result<Option<&Charm>, String>;
    /// Reads a file of at most `limit` bytes.
    fn include(&mut self, path: &str, limit: u64) -> Result<Option<Bytes>, String>;
    /// Keeps a resource's file for the deployment, and returns whether the caller sent it.
    fn resource(&mut self, path: &str) -> Result<bool, String>;
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    /// The path among the source's files.
    pub path: String,
    pub used_as: Use,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Charm,
    Include,
    Resource,
    /// A resource such as `app.tar` or `nginx`, which is an image unless there is such a file.
    ResourceOrImage,
}

struct Include {
    path: String,
    as_base64: bool,
}

impl Draft {
    /// The files that the draft refers to, after the overlays that have been merged so far.
    pub fn references(&self) -> BTreeSet<Reference> {
        let mut found = BTreeSet::new();
        let mut add = |path, used_as| found.insert(Reference { path, used_as });
        let applications = || self.applications.values().map(|(entry, _)| entry);
        for entry in applications() {
            if let Some(path) = entry.charm.text().filter(|text| is_path(text)) {
                add(paths::beside(entry.charm.place.path(), path), Use::Charm);
            }
            for (_, text, place) in entry.resources.entries() {
                let path = paths::beside(place.path(), text);
                if is_path(text) {
                    add(path, Use::Resource);
                } else if text.parse::<i64>().is_err() {
                    add(path, Use::ResourceOrImage);
                }
            }
        }

        let options = applications().flat_map(|entry| entry.options.entries());
        let options =
            options.filter_map(|(_, value, place)| Include::parse(value.as_str()?, place));
        let annotations = applications()
            .map(|entry| &entry.annotations)
            .chain(self.machines.values().map(|(machine, _)| &machine.annotations))
            .flat_map(|annotations| annotations.entries())
            .filter_map(|(_, text, place)| Include::parse(text, place));
        for include in options.chain(annotations) {
            add(include.path, Use::Include);
        }
        found
    }

    /// Whether the bundle or an overlay named this path, even if a later overlay replaced it.
    pub fn mentions(&self, path: &str) -> bool {
        self.mentioned.contains(path)
    }
}

pub fn is_path(text: &str) -> bool {
    text.starts_with(['.', '/'])
}

pub fn not_sent(what: &str, path: &str) -> String {
    format!("{what} {path} is missing: it does not exist, or was not sent in the source's `files`")
}

impl Include {
    fn parse(text: &str, place: &Place) -> Option<Self> {
        let file = place.file.as_ref()?;
        let plain = text.strip_prefix("include-file://");
        let written = plain.or(text.strip_prefix("include-base64://"))?;
        Some(Self { path: paths::beside(&file.path, written), as_base64: plain.is_none() })
    }
}

impl Checker<'_> {
    /// The text itself, or the content of the file that it includes.
    pub fn included(&mut self, text: &str, place: &Place) -> String {
        let content = Include::parse(text, place).and_then(|include| self.read(&include, place));
        content.unwrap_or_else(|| text.to_owned())
    }

    fn read(&mut self, Include { path, as_base64 }: &Include, place: &Place) -> Option<String> {
        let room = self.room_for_includes?;
        let content = match self.files.include(path, room) {
            Ok(Some(content)) => content,
            Ok(None) => {
                self.findings.miss(place, not_sent("the included file", path));
                return None;
            }
            Err(problem) => {
                // Skip the remaining includes. One error is enough, and each read could
                // cost as much again.
                self.room_for_includes = None;
                let limit = MAX_INCLUDED_BYTES >> 20;
                let problem = format!("{problem} (includes may come to {limit} MiB in all)");
                self.findings.refuse(place, problem);
                return None;
            }
        };
        self.room_for_includes = room.checked_sub(content.len() as u64);
        if *as_base64 {
            return Some(BASE64_STANDARD.encode(content));
        }
        let text = String::from_utf8(content.into())
            .map_err(|_| format!("{path} is not UTF-8 text; convert it, or use include-base64://"));
        self.findings.accept(place, text)
    }
}
