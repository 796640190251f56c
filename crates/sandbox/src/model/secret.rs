//! The secrets that users and charms keep in a model.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use uuid::Uuid;

use crate::error::{Error, Result};

const MAX_SECRETS: usize = 10_000;
const MAX_REVISIONS: usize = 1000;
const ID_LENGTH: usize = 20;

/// Each value is base64.
pub type Content = BTreeMap<String, String>;

#[derive(Default)]
pub struct Secrets(BTreeMap<String, Secret>);

pub struct Secret {
    /// An application or a unit, or `None` for the model.
    pub owner: Option<String>,
    pub label: String,
    pub description: String,
    pub prunes_itself: bool,
    pub revisions: BTreeMap<u32, Revision>,
    /// The applications and units that may read it.
    pub readers: BTreeSet<String>,
    /// The units that have read it, other than as its owner.
    pub consumers: BTreeMap<String, Consumer>,
    pub created: Timestamp,
    pub updated: Timestamp,
}

pub struct Consumer {
    /// The revision that it gets until it refreshes.
    pub revision: u32,
    pub label: String,
}

pub struct Revision {
    pub content: Content,
    pub created: Timestamp,
}

impl Secrets {
    /// All secrets, each with its URI.
    pub fn all(&self) -> impl Iterator<Item = (&String, &Secret)> {
        self.0.iter()
    }

    /// Returns the URI.
    pub fn create(
        &mut self,
        owner: Option<String>,
        label: String,
        description: String,
        content: Content,
    ) -> Result<String> {
        if self.0.len() >= MAX_SECRETS {
            return Err(Error::over_limit(MAX_SECRETS, "secrets in a model"));
        }
        let uri = format!("secret:{}", &Uuid::new_v4().simple().to_string()[..ID_LENGTH]);
        self.check_label(owner.as_deref(), &label, &uri)?;
        let created = Timestamp::now();
        let secret = Secret {
            owner,
            consumers: BTreeMap::new(),
            label,
            description,
            prunes_itself: false,
            revisions: [(1, Revision { content, created })].into(),
            readers: BTreeSet::new(),
            created,
            updated: created,
        };
        self.0.insert(uri.clone(), secret);
        Ok(uri)
    }

    /// Finds a secret's URI in its short form, from either form or else from its label.
    pub fn identify(&self, uri: &str, label: &str) -> Result<String> {
        if !uri.is_empty() {
            let id = uri.rsplit([':', '/']).next().filter(|id| id.len() == ID_LENGTH);
            let id = id.ok_or_else(|| Error::not_valid(format!("secret URI {uri:?}")))?;
            return Ok(format!("secret:{id}"));
        } else if label.is_empty() {
            return Err(Error::new("must specify either URI or label"));
        }
        let found = self.all().find(|(_, secret)| secret.label == label && secret.owner.is_none());
        found
            .map(|(uri, _)| uri.clone())
            .ok_or_else(|| Error::not_found(format!("secret {label:?}")))
    }

    pub fn get(&self, uri: &str) -> Result<&Secret> {
        self.0.get(uri).ok_or_else(|| Error::not_found(format!("secret {uri:?}")))
    }

    /// Drops the secrets, grants and readings of the applications and units that have gone.
    pub(super) fn keep_those_of(&mut self, exists: impl Fn(&str) -> bool) {
        self.0.retain(|_, secret| {
            secret.readers.retain(|name| exists(name));
            secret.consumers.retain(|name, _| exists(name));
            secret.owner.as_deref().is_none_or(&exists)
        });
    }

    pub fn get_mut(&mut self, uri: &str) -> Result<&mut Secret> {
        self.0.get_mut(uri).ok_or_else(|| Error::not_found(format!("secret {uri:?}")))
    }

    pub fn check_label(&self, owner: Option<&str>, label: &str, for_uri: &str) -> Result<()> {
        if !label.is_empty()
            && self.all().any(|(uri, secret)| {
                secret.label == label && secret.owner.as_deref() == owner && uri != for_uri
            })
        {
            return Err(Error::already_exists(format!("secret with label {label:?}")));
        }
        Ok(())
    }

    /// With no revisions named, or none left, the whole secret goes.
    pub fn remove(&mut self, uri: &str, revisions: &[u32]) -> Result<()> {
        let kept = &mut self.get_mut(uri)?.revisions;
        if let Some(missing) = revisions.iter().find(|number| !kept.contains_key(number)) {
            return Err(Error::not_found(format!("revision {missing} of secret {uri:?}")));
        }
        kept.retain(|number, _| !revisions.is_empty() && !revisions.contains(number));
        if kept.is_empty() {
            self.0.remove(uri);
        }
        Ok(())
    }
}

impl Secret {
    pub fn latest_revision(&self) -> u32 {
        self.revisions.last_key_value().map_or(0, |(number, _)| *number)
    }

    /// The same content again makes no new revision.
    pub fn revise(&mut self, content: Content) -> Result<()> {
        let latest = self.latest_revision();
        if self.revisions.get(&latest).is_some_and(|revision| revision.content == content) {
            return Ok(());
        } else if self.prunes_itself {
            self.revisions.clear();
        } else if self.revisions.len() >= MAX_REVISIONS {
            return Err(Error::over_limit(MAX_REVISIONS, "revisions of a secret"));
        }
        self.revisions.insert(latest + 1, Revision { content, created: Timestamp::now() });
        Ok(())
    }
}
