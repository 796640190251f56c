//! Parses a source's bytes. Call it on a blocking thread.

use std::collections::{BTreeMap, BTreeSet};

use formats::archive::Archive;
use formats::blob::Blob;
use formats::bundle::{CharmSource, CharmhubCharm, Draft, Outline, Purpose, Reference, Text};
use formats::names::Base;
use formats::{archive, bundle, listing, paths};

use super::files::{LocalCharm, SourceFiles};
use super::{Amendments, Overlay, invalid};
use crate::failure::Failure;

const BUNDLE_FILE: &str = "bundle.yaml";
const README_FILES: [&str; 4] = ["README.md", "README.rst", "README.txt", "README"];
const MAX_README_BYTES: u64 = 1 << 20;

/// A source with all of its bytes at hand. Its fields are explained on [`super::Source`].
pub struct Fetched {
    pub main: Main,
    pub path: String,
    pub overlays: Vec<Overlay>,
    pub files: BTreeMap<String, Blob>,
    /// The README beside a bundle file. An archive has its own.
    pub readme: Option<Blob>,
}

pub enum Main {
    /// A bundle's text, or an archive of a bundle or charm.
    File(Blob),
    StoreCharm {
        charm: CharmhubCharm,
        base: Option<Base>,
    },
}

pub struct Reading {
    pub outline: Outline,
    pub charms: BTreeMap<String, LocalCharm>,
    pub files: BTreeMap<String, Blob>,
    pub is_lone_charm: bool,
    /// The applications whose number of units nothing states.
    pub uncounted: BTreeSet<String>,
    pub readme: String,
}

/// A source's merged documents, with its archive and lone charm if it has them.
struct Opened {
    draft: Draft,
    archive: Option<Archive>,
    lone: Option<LocalCharm>,
}

impl Fetched {
    /// The other files that the source needs, which the caller should fetch and add to `files`.
    ///
    /// Files that an archive's own bundle names are left out: an archive must be complete.
    pub fn references(&self) -> Result<BTreeSet<Reference>, Failure> {
        match &self.main {
            Main::File(blob) if !Archive::looks_like_one(blob.head()) => {
                Ok(self.open(false)?.draft.references())
            }
            _ => overlay_references(&self.overlays),
        }
    }

    pub fn read(self, amendments: Amendments, purpose: Purpose) -> Result<Reading, Failure> {
        let Opened { mut draft, archive, lone } = self.open(amendments.trust)?;
        let is_lone_charm = lone.is_some() || matches!(self.main, Main::StoreCharm { .. });
        let unused: Vec<&String> = self.files.keys().filter(|path| !draft.mentions(path)).collect();
        let unused = (!unused.is_empty()).then(|| listing(unused));

        let packed = README_FILES
            .iter()
            .find_map(|name| archive.as_ref()?.read(name, MAX_README_BYTES).ok()?);
        let beside = self.readme.filter(|text| text.size() <= MAX_README_BYTES);
        let beside = beside.and_then(|text| text.slice(0, MAX_README_BYTES).ok());
        let readme =
            String::from_utf8_lossy(packed.as_deref().or(beside.as_deref()).unwrap_or_default())
                .into_owned();
        let root = paths::clean(&self.path);
        let mut files =
            SourceFiles::new(self.files, archive.map(|archive| (root.clone(), archive)));
        files.charms.extend(lone.map(|local| (root, local)));
        let Amendments { applications, mut carried, earlier_counts, trust: _ } = amendments;
        carried.retain(|name, _| draft.has_application(name));
        draft.amend(carried);
        draft.amend(applications);
        let uncounted = draft.fill_in_counts(&earlier_counts);
        let outline = draft.check(&mut files, purpose).map_err(refusal)?;
        if let Some(unused) = unused {
            return Err(invalid(format!("nothing in the source refers to these files: {unused}")));
        }

        let SourceFiles { mut charms, resources, .. } = files;
        // An overlay may have replaced a lone charm.
        charms.retain(|path, _| {
            let mut used = outline.applications.values().map(|sketch| &sketch.charm);
            used.any(|charm| matches!(charm, Some(CharmSource::Local(it)) if it == path))
        });
        Ok(Reading { outline, charms, files: resources, is_lone_charm, uncounted, readme })
    }

    fn open(&self, trust: bool) -> Result<Opened, Failure> {
        let bare = |draft| Opened { draft, archive: None, lone: None };
        let opened = match &self.main {
            Main::StoreCharm { charm, base } => {
                let source = CharmSource::Charmhub(charm.clone());
                bare(Draft::of_charm(&charm.name, source, base.clone(), 1, trust))
            }
            Main::File(blob) if Archive::looks_like_one(blob.head()) => {
                self.open_archive(blob, trust)?
            }
            Main::File(blob) => {
                // One byte more than the limit is enough to have the file refused.
                let text = blob.slice(0, bundle::MAX_FILE_BYTES + 1);
                let bytes = &text.map_err(|error| invalid(error.to_string()))?;
                bare(Draft::of_bundle(Text { path: &self.path, bytes }).map_err(refusal)?)
            }
        };
        Ok(Opened { draft: overlaid(opened.draft, &self.overlays)?, ..opened })
    }

    fn open_archive(&self, blob: &Blob, trust: bool) -> Result<Opened, Failure> {
        // A client packs a folder, so the caller may have given no archive.
        let name = if self.path.is_empty() { "the source" } else { &self.path };
        let unusable = |error: archive::Error| invalid(format!("{name} cannot be used: {error}"));
        let archive = Archive::open(blob.clone()).and_then(Archive::unwrapped).map_err(unusable)?;
        let root = paths::clean(&self.path);
        // A charm may carry a bundle.yaml of its own, as an example.
        if !archive.contains("metadata.yaml")
            && let Some(bytes) =
                &archive.read(BUNDLE_FILE, bundle::MAX_FILE_BYTES).map_err(unusable)?
        {
            let path = &paths::clean(&format!("{root}/{BUNDLE_FILE}"));
            let draft = Draft::of_bundle(Text { path, bytes }).map_err(refusal)?;
            return Ok(Opened { draft, archive: Some(archive), lone: None });
        }
        let local = LocalCharm::read(&archive).map_err(|problem| {
            invalid(format!("{name} is no bundle, and no usable charm: {problem}"))
        })?;
        let units = if local.charm.subordinate { 0 } else { 1 };
        let draft =
            Draft::of_charm(&local.charm.name, CharmSource::Local(root), None, units, trust);
        Ok(Opened { draft, archive: Some(archive), lone: Some(local) })
    }
}

/// The files that overlays need, whatever they are laid over.
pub fn overlay_references(overlays: &[Overlay]) -> Result<BTreeSet<Reference>, Failure> {
    Ok(overlaid(Draft::default(), overlays)?.references())
}

fn overlaid(mut draft: Draft, overlays: &[Overlay]) -> Result<Draft, Failure> {
    for Overlay { path, bytes } in overlays {
        draft.overlay(Text { path, bytes }).map_err(refusal)?;
    }
    Ok(draft)
}

fn refusal(error: bundle::Error) -> Failure {
    invalid(error.to_string())
}
