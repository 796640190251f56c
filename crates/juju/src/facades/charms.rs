//! Putting Charmhub's charms in a model, and reading what a charm there declares.

use std::collections::BTreeMap;
use std::time::Duration;

use formats::bundle::CharmhubCharm;
use formats::channel::Channel;
use formats::charm::ConfigOption;
use formats::names::Base;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::applications::APPLICATION;
use super::resources::ResourceSpec;
use crate::session::Session;
use crate::wire::{Bulk, Facade, Method, or_default};
use crate::{Error, Model, Refusal, series};

pub(super) const CHARMS: Facade = Facade { name: "Charms", versions: &[5, 6, 7] };

const RESOLVE: Method = CHARMS.method("ResolveCharms");
const ADD: Method = CHARMS.method("AddCharm");
const INFO: Method = CHARMS.method("CharmInfo");
const GET_ORIGIN: Method = APPLICATION.method("GetCharmURLOrigin");

/// How long one call waits for a download before it returns [`Error::Downloading`].
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(30);
const DOWNLOAD_POLL: Duration = Duration::from_millis(500);

/// A charm that is in the model.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct AddedCharm {
    pub url: String,
    /// The origin's shape differs by Juju series, so it is kept as untyped JSON and sent back.
    #[serde(rename = "charm-origin", deserialize_with = "or_default")]
    pub(super) origin: serde_json::Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CharmInfo {
    #[serde(deserialize_with = "or_default")]
    meta: CharmMetadata,
    #[serde(deserialize_with = "or_default")]
    config: BTreeMap<String, ConfigOption>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CharmMetadata {
    pub subordinate: bool,
    #[serde(deserialize_with = "or_default")]
    pub containers: BTreeMap<String, IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    pub(super) resources: BTreeMap<String, ResourceSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Resolved {
    #[serde(flatten)]
    pub charm: AddedCharm,
    #[serde(deserialize_with = "or_default")]
    supported_series: Vec<String>,
}

/// A reply that has its error beside its other fields.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct CharmReply {
    #[serde(flatten)]
    charm: AddedCharm,
    error: Option<Refusal>,
}

impl AddedCharm {
    /// The same charm for another base. Juju 2.9 goes by a series, which a refresh cannot change.
    pub fn on_base(mut self, base: &Base) -> Self {
        self.origin.insert("base".to_owned(), wire_base(base));
        self
    }

    /// A charm that [`Model::upload_charm`] has put in the model.
    pub(super) fn uploaded(
        session: &Session,
        url: &str,
        base: &Base,
        architecture: &str,
    ) -> Result<Self, Error> {
        let mut charm = Self::wanted(url, "local", architecture);
        charm.set_base(session, base)?;
        Ok(charm)
    }

    /// An uploaded charm that is to take this one's place, on the same base.
    pub fn replaced_by_upload(mut self, url: String) -> Self {
        // The controller takes the revision from the URL.
        self.forget(&["id", "hash", "track", "risk", "branch", "revision"]);
        self.set("source", "local");
        Self { url, ..self }
    }

    pub fn is_local(&self) -> bool {
        self.url.starts_with("local:")
    }

    /// The charm's name, channel and revision, if it is from Charmhub.
    pub fn on_charmhub(&self) -> Option<CharmhubCharm> {
        let (name, revision) = split_charmhub_url(&self.url)?;
        let channel = self.text("risk").map(|risk| {
            Channel { track: self.text("track"), risk, branch: self.text("branch") }.in_full()
        });
        Some(CharmhubCharm { name: name.to_owned(), channel, revision })
    }

    /// The charm's base. Unlike status, which gives `kubernetes@kubernetes` for a sidecar charm on
    /// 2.9, the origin has the real one.
    pub fn base(&self) -> Option<Base> {
        let base = self.origin.get("base")?;
        let name = base["name"].as_str().filter(|name| !name.is_empty())?;
        Some(Base::new(name, base["channel"].as_str()?))
    }

    /// The controller learns a charm's id on Charmhub as it downloads it.
    fn is_downloaded(&self) -> bool {
        self.is_local() || self.text("source") != Some("charm-hub") || self.text("id").is_some()
    }

    pub(super) fn series(&self) -> Option<&str> {
        self.text("series")
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.origin.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn wanted(url: &str, source: &str, architecture: &str) -> Self {
        let origin = [("source", source), ("type", "charm"), ("architecture", architecture)];
        let origin = origin.into_iter().map(|(key, value)| (key.to_owned(), value.into()));
        Self { url: url.to_owned(), origin: origin.collect() }
    }

    fn set_base(&mut self, session: &Session, base: &Base) -> Result<(), Error> {
        self.set("base", wire_base(base));
        if let Some(series) = session.series_for(base)? {
            self.set("series", series);
            self.set("os", base.name.as_str());
        }
        Ok(())
    }

    /// A channel that names no track stays on the present one, or else takes the charm's default.
    pub(super) fn pin(&mut self, channel: Option<&str>, revision: Option<u32>) {
        if let Some(channel) = channel {
            let Channel { track, risk, branch } = Channel::parse(channel);
            self.forget(&["branch"]);
            for (key, part) in [("track", track), ("risk", Some(risk)), ("branch", branch)] {
                if let Some(part) = part {
                    self.set(key, part);
                }
            }
        }
        if let Some(revision) = revision {
            // With an id, Charmhub is asked what follows the revision, and not for the revision.
            self.forget(&["id", "hash"]);
            self.set("revision", revision);
        }
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.origin.insert(key.to_owned(), value.into());
    }

    fn forget(&mut self, keys: &[&str]) {
        self.origin.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

impl Model {
    pub async fn charm_metadata(&self, url: &str) -> Result<CharmMetadata, Error> {
        Ok(self.link.call::<CharmInfo>(INFO, &json!({"url": url})).await?.meta)
    }

    pub async fn charm_options(&self, url: &str) -> Result<BTreeMap<String, ConfigOption>, Error> {
        Ok(self.link.call::<CharmInfo>(INFO, &json!({"url": url})).await?.config)
    }

    /// The charm that an application runs.
    pub async fn charm_of(&self, application: &str) -> Result<AddedCharm, Error> {
        let reply: CharmReply =
            self.link.read(GET_ORIGIN, &json!({"application": application})).await?;
        let mut charm =
            reply.error.map_or(Ok(reply.charm), |refusal| Err(refusal.of(GET_ORIGIN.name)))?;
        // Juju 3.6 gives a local charm's hash, and then refuses an origin that has one.
        if charm.is_local() {
            charm.forget(&["hash"]);
        }
        Ok(charm)
    }

    /// Like [`Self::charm_of`], but waits until the controller has downloaded the charm. Until then
    /// the controller knows none of the charm's actions, and finds no later revision.
    pub async fn downloaded_charm_of(&self, application: &str) -> Result<AddedCharm, Error> {
        let give_up = Instant::now() + DOWNLOAD_PATIENCE;
        while Instant::now() < give_up {
            let charm = self.charm_of(application).await?;
            if charm.is_downloaded() {
                return Ok(charm);
            }
            sleep(DOWNLOAD_POLL).await;
        }
        Err(Error::Downloading { application: application.to_owned() })
    }

    /// Adds another revision of a Charmhub charm: the one given, or else the channel's latest.
    pub async fn add_successor(
        &self,
        current: &AddedCharm,
        channel: Option<&str>,
        revision: Option<u32>,
    ) -> Result<AddedCharm, Error> {
        self.add_charm(self.find_successor(current, channel, revision).await?).await
    }

    /// Adds any Charmhub charm to take the place of `current`, on the same base and architecture.
    pub async fn add_replacement(
        &self,
        current: &AddedCharm,
        charm: &CharmhubCharm,
    ) -> Result<AddedCharm, Error> {
        let CharmhubCharm { name, channel, revision } = charm;
        if current.on_charmhub().is_some_and(|deployed| deployed.name == *name) {
            return self.add_successor(current, channel.as_deref(), *revision).await;
        }
        let mut wanted = AddedCharm { url: format!("ch:{name}"), ..current.clone() };
        wanted.forget(&["id", "hash", "revision", "track"]);
        wanted.set("source", "charm-hub");
        wanted.pin(Some(channel.as_deref().unwrap_or("stable")), *revision);
        self.add_charm(self.resolve(&wanted).await?.charm).await
    }

    /// What [`Self::add_successor`] would add. It changes nothing.
    pub async fn find_successor(
        &self,
        current: &AddedCharm,
        channel: Option<&str>,
        revision: Option<u32>,
    ) -> Result<AddedCharm, Error> {
        let mut wanted = current.clone();
        if let Some((stem, number)) = current.url.rsplit_once('-')
            && number.parse::<u32>().is_ok()
        {
            stem.clone_into(&mut wanted.url);
        }
        wanted.pin(channel, revision);
        Ok(self.resolve(&wanted).await?.charm)
    }

    /// On 2.9 the client chooses the series: the caller's, the model's, or else the charm's first.
    pub(super) async fn add_from_charmhub(
        &self,
        session: &Session,
        charm: &CharmhubCharm,
        base: Option<&Base>,
        architecture: &str,
    ) -> Result<AddedCharm, Error> {
        let mut wanted =
            AddedCharm::wanted(&format!("ch:{}", charm.name), "charm-hub", architecture);
        wanted.pin(Some(charm.channel.as_deref().unwrap_or("stable")), charm.revision);
        let base = match base {
            Some(base) => Some(base.clone()),
            None => {
                let supported = self.resolve(&wanted).await?.supported_series;
                let mut bases: Vec<Base> =
                    supported.iter().filter_map(|s| series::base_of(s)).collect();
                bases.sort_by_key(|base| !session.supports(base));
                let default = self.default_base().await?.filter(|base| bases.contains(base));
                default.or_else(|| bases.into_iter().next())
            }
        };
        // A pod-spec charm has the series `kubernetes`, which is no base.
        if let Some(base) = base {
            wanted.set_base(session, &base)?;
        }
        self.add_charm(self.resolve(&wanted).await?.charm).await
    }

    pub async fn default_base(&self) -> Result<Option<Base>, Error> {
        Ok(if self.link.session().await?.uses_series_names() {
            self.setting("default-series").await?.and_then(|series| series::base_of(&series))
        } else {
            self.setting("default-base").await?.and_then(|base| base.parse().ok())
        })
    }

    pub(super) async fn resolve(&self, wanted: &AddedCharm) -> Result<Resolved, Error> {
        let argument = json!({"reference": wanted.url, "charm-origin": wanted.origin});
        let reply: Bulk<Resolved> =
            self.link.read(RESOLVE, &json!({"resolve": [argument]})).await?;
        reply.only(RESOLVE)
    }

    /// Adds a charm again after Juju cleaned it up just as it was first added.
    pub(super) async fn add_charm_again(&self, charm: &AddedCharm) -> Result<(), Error> {
        sleep(DOWNLOAD_POLL).await;
        let revision = charm.on_charmhub().and_then(|published| published.revision);
        self.add_successor(charm, None, revision).await.map(drop)
    }

    /// Adding a charm is idempotent.
    async fn add_charm(&self, resolved: AddedCharm) -> Result<AddedCharm, Error> {
        let mut params = json!({"url": resolved.url, "charm-origin": resolved.origin});
        if let Some(series) = resolved.series() {
            params["series"] = series.into();
        }
        match self.link.call(ADD, &params).await? {
            CharmReply { error: Some(refusal), .. } => Err(refusal.of(ADD.name)),
            CharmReply { charm, .. } => Ok(AddedCharm { origin: charm.origin, ..resolved }),
        }
    }
}

/// The name and the revision in a URL such as `ch:amd64/jammy/postgresql-75`.
pub(crate) fn split_charmhub_url(url: &str) -> Option<(&str, Option<u32>)> {
    let last = url.strip_prefix("ch:")?.rsplit('/').next()?;
    let numbered = last.rsplit_once('-').and_then(|(name, end)| Some((name, end.parse().ok()?)));
    Some(numbered.map_or((last, None), |(name, revision)| (name, Some(revision))))
}

pub(super) fn wire_base(base: &Base) -> Value {
    json!({"name": base.name, "channel": base.channel})
}
