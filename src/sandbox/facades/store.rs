//! What stands in for Charmhub. It has every name, each as a placeholder.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use serde::Deserialize;

use super::{Call, origin};
use crate::formats::names::{self, Base};
use crate::sandbox::Series;
use crate::sandbox::error::{Error, Result};
use crate::sandbox::model::{Code, Origin, Resource, revision_in};

/// Each holds the revision of its place in this list, from 1, so that a refresh has somewhere to go.
const RISKS: [&str; 4] = ["stable", "candidate", "beta", "edge"];
pub const LATEST_RESOURCE: u32 = 1;
const UBUNTU_RELEASES: [&str; 3] = ["24.04", "22.04", "20.04"];

/// What is known of store charms beyond their names.
#[derive(Default)]
pub struct Catalogue {
    /// By charm and channel.
    published: Mutex<HashMap<(String, String), u32>>,
    /// By charm: those that it was published or deployed with.
    resources: Mutex<HashMap<String, BTreeSet<String>>>,
    /// By name: where a client can download it. The sandbox itself never does.
    pub files: Mutex<HashMap<String, PublishedFile>>,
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
    /// With no revision, the channel stays where it is.
    pub fn publish(&self, charm: &str, channel: &str, revision: Option<u32>) -> Result<()> {
        check_name(charm)?;
        let key = (charm.to_owned(), normalise_channel(channel)?);
        self.published.lock().extend(revision.map(|revision| (key, revision)));
        Ok(())
    }

    pub fn declare_resources(&self, charm: &str, names: impl IntoIterator<Item = String>) {
        self.resources.lock().entry(charm.to_owned()).or_default().extend(names);
    }

    pub(super) fn resources_of(&self, charm: &str) -> BTreeSet<String> {
        self.resources.lock().get(charm).cloned().unwrap_or_default()
    }

    fn latest(&self, charm: &str, channel: &str) -> u32 {
        let published = self.published.lock().get(&(charm.to_owned(), channel.to_owned())).copied();
        let risk = channel.split('/').nth(1);
        let by_risk = (1..).zip(RISKS).find(|(_, known)| Some(*known) == risk);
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

    pub fn code(&self) -> Code {
        Code::Placeholder { name: self.name.to_owned() }
    }

    /// `channel` is already normalised.
    pub fn resolve(
        &self,
        call: &Call,
        channel: String,
        base: Option<Base>,
        architecture: &str,
    ) -> Origin {
        let (catalogue, series) = (&call.controller().catalogue, call.series());
        let base = base.unwrap_or_else(|| default_base(series));
        let revision = self.revision.unwrap_or_else(|| catalogue.latest(self.name, &channel));
        let platform = match series {
            Series::V2_9 => format!("{architecture}/{}", origin::series_of(&base)),
            _ => architecture.to_owned(),
        };
        let url = format!("ch:{platform}/{}-{revision}", self.name);
        Origin { url, channel, base, architecture: architecture.to_owned() }
    }
}

fn check_name(name: &str) -> Result<()> {
    names::check_application(name).map_err(|_| Error::not_valid(format!("charm name {name:?}")))
}

/// Only its name can make a placeholder a subordinate.
pub fn is_subordinate(code: &Code) -> bool {
    code.is_subordinate() || (code.local().is_none() && code.name().ends_with("-subordinate"))
}

/// Only the name hints at the type. With no revision, it waits for an upload.
pub fn resource(application: &str, name: &str, revision: Option<u32>) -> Resource {
    Resource {
        name: name.to_owned(),
        application: application.to_owned(),
        kind: if name.ends_with("image") { "oci-image" } else { "file" }.to_owned(),
        path: name.to_owned(),
        revision,
        upload: None,
    }
}

pub fn default_base(series: Series) -> Base {
    Base::new("ubuntu", if series == Series::V2_9 { "22.04" } else { "24.04" })
}

/// The base that was resolved, then the others that a placeholder claims to run on.
pub fn supported_bases(resolved: &Base) -> Vec<Base> {
    let others = UBUNTU_RELEASES.iter().map(|version| Base::new("ubuntu", version));
    std::iter::once(resolved.clone()).chain(others.filter(|base| base != resolved)).collect()
}

/// Fills in the track or the risk: `edge` is `latest/edge`, and `14` is `14/stable`.
pub fn normalise_channel(channel: &str) -> Result<String> {
    match *channel.split('/').collect::<Vec<_>>() {
        [""] => Ok("latest/stable".to_owned()),
        [risk] | [risk, _] if RISKS.contains(&risk) => Ok(format!("latest/{channel}")),
        [track] => Ok(format!("{track}/stable")),
        [_, risk] | [_, risk, _] if RISKS.contains(&risk) => Ok(channel.to_owned()),
        _ => Err(Error::not_valid(format!("risk in channel {channel:?}"))),
    }
}
