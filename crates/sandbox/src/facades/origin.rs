//! Bases and charm origins on the wire. 2.9 also names a base by its series, as in `jammy`.

use formats::names::Base;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::channel::Channel;
use super::wire;
use crate::Series;
use crate::error::{Error, Result};
use crate::model::Origin;

pub const DEFAULT_ARCHITECTURE: &str = "amd64";

/// Each series with its operating system and version.
const SERIES: [(&str, &str, &str); 8] = [
    ("noble", "ubuntu", "24.04"),
    ("jammy", "ubuntu", "22.04"),
    ("focal", "ubuntu", "20.04"),
    ("bionic", "ubuntu", "18.04"),
    ("xenial", "ubuntu", "16.04"),
    ("trusty", "ubuntu", "14.04"),
    ("centos7", "centos", "7"),
    ("centos9", "centos", "9"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WireOrigin {
    source: String,
    pub id: String,
    hash: String,
    architecture: String,
    track: String,
    risk: String,
    branch: String,
    pub revision: Option<i64>,
    base: WireBase,
    series: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WireBase {
    name: String,
    channel: String,
}

impl WireOrigin {
    /// Only 2.9 does without an origin.
    pub fn required(given: Option<Self>, series: Series) -> Result<Self> {
        let refuse = |message: &str| Err(Error::coded("bad request", message));
        match given {
            None if series == Series::V2_9 => Ok(Self::default()),
            None => refuse("charm origin source required"),
            Some(origin) if !["local", "charm-hub"].contains(&origin.source.as_str()) => {
                refuse(&format!("{:?} not a valid charm origin source", origin.source))
            }
            Some(origin) if origin.source == "local" && series != Series::V3_6 => Ok(origin),
            Some(origin) if origin.id.is_empty() != origin.hash.is_empty() => refuse(
                "programming error, neither CharmOrigin ID nor Hash can be set before a charm is downloaded",
            ),
            Some(origin) => Ok(origin),
        }
    }

    pub fn base(&self, series: Series) -> Result<Option<Base>> {
        self.base.or_series(&self.series, series)
    }

    pub fn channel(&self) -> Result<Channel> {
        let parts = [&self.track, &self.risk, &self.branch].map(String::as_str);
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        Channel::parse(&parts.join("/"))
    }

    pub fn architecture(&self) -> &str {
        if self.architecture.is_empty() { DEFAULT_ARCHITECTURE } else { &self.architecture }
    }

    pub fn of_charm(&self, url: &str, base: Base) -> Result<Origin> {
        let channel =
            if url.starts_with("local:") { String::new() } else { self.channel()?.to_string() };
        Ok(Origin {
            url: url.to_owned(),
            channel,
            base,
            architecture: self.architecture().to_owned(),
        })
    }
}

impl WireBase {
    /// Returns `None` if neither a base nor a series is set. Only 2.9 reads the series' name.
    pub fn or_series(&self, name: &str, series: Series) -> Result<Option<Base>> {
        match (self.name.is_empty(), self.channel.is_empty()) {
            (false, false) => Ok(Some(Base::new(&self.name, &self.channel))),
            (true, true) if name.is_empty() || series > Series::V2_9 => Ok(None),
            (true, true) => base_of(name).map(Some),
            _ => Err(missing_base()),
        }
    }
}

pub fn missing_base() -> Error {
    Error::not_valid("missing base os or channel")
}

pub fn base_of(series: &str) -> Result<Base> {
    let known = SERIES.iter().find(|(name, ..)| *name == series);
    let base = known.map(|(_, system, version)| Base::new(system, version));
    base.ok_or_else(|| Error::not_valid(format!("series {series:?}")))
}

/// The base's series name, which is empty if the base has none.
pub fn series_of(base: &Base) -> &'static str {
    let known = SERIES.iter().find(|(_, system, version)| Base::new(system, version) == *base);
    known.map_or("", |(name, ..)| name)
}

/// Adds `base`, and on 2.9 `series` beside it.
pub fn with_base(mut object: Value, base: &Base, series: Series) -> Value {
    object["base"] = json!({"name": base.name, "channel": format!("{}/stable", base.channel)});
    if series == Series::V2_9 {
        object["series"] = series_of(base).into();
    }
    object
}

/// The origin of a charm that has only been looked up.
pub fn describe(origin: &Origin, series: Series) -> Value {
    let channel = Channel::parse(&origin.channel).ok().filter(|_| !origin.is_local());
    let described = json!({
        "source": if origin.is_local() { "local" } else { "charm-hub" },
        "type": "charm",
        "id": "",
        "architecture": origin.architecture,
        "track": channel.as_ref().map(|channel| &channel.track),
        "risk": channel.as_ref().map(|channel| &channel.risk),
        "branch": channel.as_ref().map(|channel| &channel.branch),
    });
    let mut described = wire::omit_empty(described, &["track", "risk", "branch"]);
    if series > Series::V2_9 || !origin.is_local() {
        described["revision"] = json!(origin.revision());
    }
    with_base(described, &origin.base, series)
}

/// Once a store charm is in the model, its origin has an id and a hash. After 2.9 a local one
/// has a hash alone, and on 3.6 SetCharm refuses to take that origin back.
pub fn describe_added(origin: &Origin, name: &str, series: Series) -> Value {
    let mut described = describe(origin, series);
    if !origin.is_local() {
        described["id"] = hex::encode(&Sha256::digest(name)[..16]).into();
    }
    if !origin.is_local() || series > Series::V2_9 {
        described["hash"] = hex::encode(Sha256::digest(&origin.url)).into();
    }
    described
}
