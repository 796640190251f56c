//! What stands in for Charmhub. It has every name, each as a placeholder unless a test has
//! published a charm under it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use formats::names::{self, Base};
use parking_lot::Mutex;
use serde::Deserialize;

use super::channel::{Channel, LATEST, RISKS};
use super::{Call, origin};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{Code, LocalCharm, Origin, Resource, revision_in};

pub const LATEST_RESOURCE: u32 = 1;
const UBUNTU_RELEASES: [&str; 3] = ["24.04", "22.04", "20.04"];

/// What is known of store charms beyond their names.
#[derive(Default)]
pub struct Catalogue {
    /// Published revisions, by charm and channel.
    published: Mutex<HashMap<(String, Channel), u32>>,
    /// Each charm's default track, where it is not `latest`.
    default_tracks: Mutex<HashMap<String, String>>,
    /// The real charms, as opposed to placeholders, by name and revision.
    archives: Mutex<HashMap<(String, u32), Arc<LocalCharm>>>,
    /// The names of the resources that each charm was published or deployed with.
    resources: Mutex<HashMap<String, BTreeSet<String>>>,
    /// Where a client can download each charm, by name. The sandbox itself never downloads one.
    pub files: Mutex<HashMap<String, PublishedFile>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Publication {
    charm: String,
    #[serde(default)]
    channel: String,
    /// Without a revision, the channel stays where it is.
    revision: Option<u32>,
    default_track: Option<String>,
    #[serde(default)]
    resources: Vec<String>,
    file: Option<PublishedFile>,
    /// A zip, in base64.
    archive: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct PublishedFile {
    pub url: String,
    pub sha256: String,
    #[serde(default)]
    pub bundle: bool,
}

/// A store charm as a request writes it: `[ch:][architecture/][series/]name[-revision]`.
pub struct Reference<'a> {
    pub name: &'a str,
    pub revision: Option<u32>,
}

impl Catalogue {
    /// Blocks while it reads an archive.
    pub fn publish(&self, publication: Publication, series: Series) -> Result<()> {
        let Publication { charm, channel, revision, default_track, resources, file, archive } =
            publication;
        check_name(&charm)?;
        let channel = Channel::parse(&channel)?;
        let zip = archive.map(|text| BASE64_STANDARD.decode(text)).transpose();
        let zip = zip.map_err(|_| Error::not_valid("archive that is not base64"))?;
        let code = zip.map(|zip| LocalCharm::read(zip.into(), series)).transpose()?;

        self.default_tracks.lock().extend(default_track.map(|track| (charm.clone(), track)));
        let channel = channel.or_track(&self.default_track(&charm));
        let key = (charm.clone(), channel.clone());
        self.published.lock().extend(revision.map(|revision| (key, revision)));
        let key = (charm.clone(), self.latest(&charm, &channel));
        self.archives.lock().extend(code.map(|code| (key, Arc::new(code))));
        self.declare_resources(&charm, resources);
        self.files.lock().extend(file.map(|file| (charm, file)));
        Ok(())
    }

    pub fn code(&self, name: &str, url: &str) -> Code {
        let key = (name.to_owned(), revision_in(url).unwrap_or_default());
        let published = self.archives.lock().get(&key).cloned();
        published.map_or_else(|| Code::Placeholder { name: key.0 }, Code::Local)
    }

    pub fn declare_resources(&self, charm: &str, names: impl IntoIterator<Item = String>) {
        self.resources.lock().entry(charm.to_owned()).or_default().extend(names);
    }

    pub(super) fn resources_of(&self, charm: &str) -> BTreeSet<String> {
        self.resources.lock().get(charm).cloned().unwrap_or_default()
    }

    fn default_track(&self, charm: &str) -> String {
        self.default_tracks.lock().get(charm).map_or(LATEST, String::as_str).to_owned()
    }

    /// Each risk starts at a revision of its own, so that a refresh has somewhere to go.
    fn latest(&self, charm: &str, channel: &Channel) -> u32 {
        let published = self.published.lock().get(&(charm.to_owned(), channel.clone())).copied();
        let by_risk = (1..).zip(RISKS).find(|(_, known)| *known == channel.risk);
        published.or(by_risk.map(|(revision, _)| revision)).unwrap_or(1)
    }
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let path = text.strip_prefix("ch:").unwrap_or(text);
        if path.contains(':') {
            return Err(Error::new(format!("unknown schema for charm URL {path:?}")));
        }
        let last = path.rsplit('/').next().unwrap_or_default();
        let revision = revision_in(last);
        let name = revision.and(last.rsplit_once('-')).map_or(last, |(name, _)| name);
        check_name(name)?;
        Ok(Self { name, revision })
    }

    pub fn resolve(
        &self,
        call: &Call,
        asked: Channel,
        base: Option<Base>,
        architecture: &str,
    ) -> Origin {
        let (catalogue, series) = (&call.controller().catalogue, call.series());
        let base = base.unwrap_or_else(|| default_base(series));
        let channel = asked.or_track(&catalogue.default_track(self.name));
        let revision = self.revision.unwrap_or_else(|| catalogue.latest(self.name, &channel));
        let platform = match series {
            Series::V2_9 => format!("{architecture}/{}", origin::series_of(&base)),
            _ => architecture.to_owned(),
        };
        let url = format!("ch:{platform}/{}-{revision}", self.name);
        Origin { url, channel: channel.to_string(), base, architecture: architecture.to_owned() }
    }
}

fn check_name(name: &str) -> Result<()> {
    names::check_application(name).map_err(|_| Error::not_valid(format!("charm name {name:?}")))
}

/// Only its name can make a placeholder a subordinate.
pub fn is_subordinate(code: &Code) -> bool {
    code.is_subordinate() || (code.local().is_none() && code.name().ends_with("-subordinate"))
}

/// Guesses a resource's type from its name. With no revision, the resource waits for an upload.
pub fn resource(application: &str, name: &str, revision: Option<u32>) -> Resource {
    let kind = if name.ends_with("image") { "oci-image" } else { "file" };
    Resource::new(application, name, kind, name, revision)
}

pub fn default_base(series: Series) -> Base {
    Base::new("ubuntu", if series == Series::V2_9 { "22.04" } else { "24.04" })
}

/// The base that was resolved, then the others that a placeholder claims to run on.
pub fn supported_bases(resolved: &Base) -> Vec<Base> {
    let others = UBUNTU_RELEASES.iter().map(|version| Base::new("ubuntu", version));
    std::iter::once(resolved.clone()).chain(others.filter(|base| base != resolved)).collect()
}
