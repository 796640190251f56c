//! An application: a charm, its settings, and how many units it should have.

use jiff::Timestamp;

use super::{Code, Life, Options, Status};
use crate::formats::names::Base;

pub struct Application {
    pub name: String,
    pub code: Code,
    pub charm_url: String,
    /// Empty for a local charm.
    pub channel: String,
    pub base: Base,
    pub options: Options,
    /// Zero for a subordinate, whose units follow its principals.
    pub scale: usize,
    pub life: Life,
    pub leader: Option<String>,
    /// What the leader set, if it set anything.
    pub status: Option<Status>,
    pub created: Timestamp,
}

impl Application {
    pub fn new(name: &str, code: Code, charm_url: &str, base: Base, options: Options) -> Self {
        Self {
            name: name.to_owned(),
            code,
            charm_url: charm_url.to_owned(),
            channel: String::new(),
            base,
            options,
            scale: 0,
            life: Life::Alive,
            leader: None,
            status: None,
            created: Timestamp::now(),
        }
    }

    pub fn revision(&self) -> Option<u32> {
        self.charm_url.rsplit_once('-')?.1.parse().ok()
    }

    pub fn is_subordinate(&self) -> bool {
        self.code.local().is_some_and(|charm| charm.declared.subordinate)
    }
}
