//! What the store remembers of one install, upgrade, rollback or adoption.

use std::collections::BTreeMap;

use formats::listing;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use store::{Record, RecordKey};

use super::record::Instance;
use super::{Instances, Stored};
use crate::failure::{Failure, Reason};
use crate::inventory::workloads::{Change, Workload};
use crate::proto;
use crate::proto::{ResolvedCharm, RevisionKind};

#[derive(Clone, Serialize, Deserialize)]
pub struct Revision {
    pub number: u32,
    pub kind: Kind,
    #[serde(rename = "standing")]
    pub state: RevisionState,
    pub operation_id: String,
    pub created_at: Timestamp,
    /// Once the revision is applied, this has the charm revisions and bases that the controller
    /// chose.
    pub workload: Workload,
    pub charms: BTreeMap<String, ResolvedCharm>,
    pub changes: Vec<Vec<Change>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Install,
    Upgrade,
    Rollback { restores: u32 },
    Adopt,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RevisionState {
    Applying,
    Applied,
    Failed,
    Undone,
}

pub fn key(instance: &Instance, number: u32) -> RecordKey {
    RecordKey { collection: collection(instance), name: name(number) }
}

/// A revision's record name, padded so that names sort as their numbers do.
pub fn name(number: u32) -> String {
    format!("{number:010}")
}

fn collection(instance: &Instance) -> String {
    format!("revisions/{}/{}", instance.controller, instance.name)
}

impl Kind {
    /// The kind, and the revision that it restores.
    pub fn view(self) -> (RevisionKind, u32) {
        match self {
            Self::Install => (RevisionKind::Install, 0),
            Self::Upgrade => (RevisionKind::Upgrade, 0),
            Self::Rollback { restores } => (RevisionKind::Rollback, restores),
            Self::Adopt => (RevisionKind::Adopt, 0),
        }
    }
}

impl RevisionState {
    pub fn view(self) -> proto::RevisionState {
        match self {
            Self::Applying => proto::RevisionState::Applying,
            Self::Applied => proto::RevisionState::Applied,
            Self::Failed => proto::RevisionState::Failed,
            Self::Undone => proto::RevisionState::Undone,
        }
    }
}

impl Revision {
    pub fn record(&self, instance: &Instance) -> Result<Record, Failure> {
        Ok(Record::json(key(instance, self.number), self)?)
    }

    pub fn view(&self) -> proto::Revision {
        let (kind, restores) = self.kind.view();
        proto::Revision {
            number: self.number,
            kind: kind.into(),
            state: self.state.view().into(),
            restores,
            operation_id: self.operation_id.clone(),
            create_time: Some(proto::timestamp(self.created_at)),
            charms: self.charms.clone(),
            artifacts: self.workload.artifacts().into_iter().map(str::to_owned).collect(),
            changes: Change::views(&self.changes),
            ..Default::default()
        }
    }

    pub fn result(&self, instance: &Instance) -> proto::RevisionResult {
        proto::RevisionResult {
            instance: Some(instance.view()),
            charms: self.charms.clone(),
            changes: Change::views(&self.changes),
            dry_run: false,
        }
    }
}

impl Instances {
    /// An instance's revisions, oldest first.
    pub async fn revisions(&self, instance: &Instance) -> Result<Vec<Revision>, Failure> {
        let payloads = self.store.records(&collection(instance), "", u32::MAX).await?;
        payloads.iter().map(|payload| Ok(Record::decode("revision", payload)?)).collect()
    }

    /// Any revision that is kept. Zero means the current one.
    pub async fn revision(&self, instance: &Instance, number: u32) -> Result<Revision, Failure> {
        let number = if number == 0 { instance.revision } else { number };
        let Some(payload) = self.store.record(&key(instance, number)).await? else {
            let known = listing(instance.revisions.iter().map(u32::to_string));
            let message =
                format!("instance {} has no such revision (it has: {known})", instance.name);
            return Err(Reason::RevisionNotFound.because(message).in_field("revision"));
        };
        Ok(Record::decode("revision", &payload)?)
    }

    pub async fn applied(&self, instance: &Instance, number: u32) -> Result<Revision, Failure> {
        let payload = self.store.record(&key(instance, number)).await?;
        let found =
            payload.map(|bytes| Record::decode::<Revision>("revision", &bytes)).transpose()?;
        if let Some(revision) = found.filter(|revision| revision.state == RevisionState::Applied) {
            return Ok(revision);
        }
        let all = self.revisions(instance).await?;
        let applied = all.iter().filter(|revision| revision.state == RevisionState::Applied);
        let known = listing(applied.map(|revision| revision.number.to_string()));
        let which = if number == 0 { "that will do".to_owned() } else { number.to_string() };
        let message =
            format!("instance {} has no applied revision {which} (it has: {known})", instance.name);
        Err(Reason::RevisionNotFound.because(message))
    }
}
