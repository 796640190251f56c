//! What stands in for Charmhub. It has every name, each as a placeholder.

use super::origin;
use crate::formats::names::{self, Base};
use crate::sandbox::Series;
use crate::sandbox::error::{Error, Result};
use crate::sandbox::model::{Code, Origin, revision_in};

/// Each holds the revision of its place in this list, from 1, so that a refresh has somewhere to go.
const RISKS: [&str; 4] = ["stable", "candidate", "beta", "edge"];
const UBUNTU_RELEASES: [&str; 3] = ["24.04", "22.04", "20.04"];

/// A store charm as a request writes it: `[ch:][architecture/][series/]name[-revision]`.
pub struct Reference<'a> {
    pub name: &'a str,
    pub revision: Option<u32>,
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
        names::check_application(name)
            .map_err(|_| Error::not_valid(format!("charm name {name:?}")))?;
        Ok(Self { name, revision })
    }

    pub fn code(&self) -> Code {
        Code::Placeholder { name: self.name.to_owned() }
    }

    /// `channel` is already normalised.
    pub fn resolve(
        &self,
        channel: String,
        base: Option<Base>,
        architecture: &str,
        series: Series,
    ) -> Origin {
        let base = base.unwrap_or_else(|| default_base(series));
        let risk = channel.split('/').nth(1);
        let latest = (1..).zip(RISKS).find(|(_, known)| Some(*known) == risk);
        let revision = self.revision.or(latest.map(|(revision, _)| revision)).unwrap_or(1);
        let platform = match series {
            Series::V2_9 => format!("{architecture}/{}", origin::series_of(&base)),
            _ => architecture.to_owned(),
        };
        let url = format!("ch:{platform}/{}-{revision}", self.name);
        Origin { url, channel, base, architecture: architecture.to_owned() }
    }
}

/// Only its name can make a placeholder a subordinate.
pub fn is_subordinate(name: &str) -> bool {
    name.ends_with("-subordinate")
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
