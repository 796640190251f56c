//! A store's channel, written `[track/]risk[/branch]`.

use std::fmt;

use crate::error::{Error, Result};

pub const RISKS: [&str; 4] = ["stable", "candidate", "beta", "edge"];
pub const LATEST: &str = "latest";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Channel {
    /// Empty stands for the charm's default track, which need not be `latest`.
    pub track: String,
    pub risk: String,
    pub branch: String,
}

impl Channel {
    /// The risk is `stable` where none is named.
    pub fn parse(text: &str) -> Result<Self> {
        let parts = match *text.split('/').collect::<Vec<_>>() {
            [risk] if RISKS.contains(&risk) => ["", risk, ""],
            [track] => [track, RISKS[0], ""],
            [risk, branch] if RISKS.contains(&risk) => ["", risk, branch],
            [track, risk] if RISKS.contains(&risk) => [track, risk, ""],
            [track, risk, branch] if RISKS.contains(&risk) => [track, risk, branch],
            _ => return Err(Error::not_valid(format!("risk in channel {text:?}"))),
        };
        let [track, risk, branch] = parts.map(str::to_owned);
        Ok(Self { track, risk, branch })
    }

    pub fn or_track(mut self, track: &str) -> Self {
        if self.track.is_empty() {
            track.clone_into(&mut self.track);
        }
        self
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let parts = [&self.track, &self.risk, &self.branch].map(String::as_str);
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        formatter.write_str(&parts.join("/"))
    }
}
