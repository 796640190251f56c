//! A release's revisions: Helm's records, each with this service's note if it made that one.

use std::sync::Arc;

use formats::chart::manifest::Object;
use formats::chart::release::Release;
use formats::listing;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::remote::{Placed, Remote};
use super::source;
use crate::failure::{Failure, Reason};
use crate::inventory::instances::chart::{ChartInstance, Note, version};
use crate::inventory::instances::revision::{Kind, RevisionState};
use crate::proto;
use crate::redaction::Redactor;

/// Of the revisions before these, only the instance's current one is read.
const MAX_READ: usize = 30;

#[derive(Clone)]
pub struct Revision {
    pub release: Arc<Release>,
    pub note: Option<Note>,
}

/// Oldest first.
pub struct History(pub Vec<Revision>);

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Back to the last revision that was applied.
    Recent,
    All,
}

impl Remote<'_> {
    pub async fn history(
        &self,
        instance: &ChartInstance,
        depth: Depth,
    ) -> Result<History, Failure> {
        let (mut revisions, numbers) = (Vec::new(), self.read(|| self.records().numbers()).await?);
        let is_read =
            |(age, number): &(usize, u32)| *age < MAX_READ || *number == instance.revision;
        for (_, number) in numbers.into_iter().rev().enumerate().filter(is_read) {
            revisions.extend(self.revision(instance, number).await?);
            if depth == Depth::Recent && revisions.last().is_some_and(Revision::is_applied) {
                break;
            }
        }
        revisions.reverse();
        Ok(History(revisions))
    }

    pub async fn revision(
        &self,
        instance: &ChartInstance,
        number: u32,
    ) -> Result<Option<Revision>, Failure> {
        Ok(self.read(|| self.records().read(number)).await?.map(|release| {
            let is_its =
                |note: &&Note| note.number == number && note.begun == release.info.last_deployed;
            Revision { note: instance.notes.iter().find(is_its).cloned(), release: release.into() }
        }))
    }

    pub async fn objects_of(&self, revision: &Revision) -> Result<Vec<Placed>, Failure> {
        self.place_all(revision.objects().await?).await
    }

    /// The objects that any of these revisions may have left, and that are not among `staying`.
    pub async fn left_by(
        &self,
        revisions: &[Revision],
        staying: &[Placed],
    ) -> Result<Vec<Placed>, Failure> {
        let mut seen =
            std::collections::HashSet::<_>::from_iter(staying.iter().map(Placed::identity));
        let mut left = Vec::new();
        for revision in revisions {
            let objects = self.objects_of(revision).await?.into_iter();
            left.extend(objects.filter(|placed| seen.insert(placed.identity())));
        }
        Ok(left)
    }
}

impl Revision {
    pub fn number(&self) -> u32 {
        self.release.number
    }

    pub fn state(&self) -> RevisionState {
        let release = &self.release;
        match &self.note {
            Some(note) => note.state,
            None if release.is_pending() => RevisionState::Applying,
            // Helm marks a failed revision as superseded too, if none before it was deployed.
            None if release.is(Release::FAILED)
                || release.info.description.contains(" failed: ") =>
            {
                RevisionState::Failed
            }
            None => RevisionState::Applied,
        }
    }

    pub fn is_applied(&self) -> bool {
        self.state() == RevisionState::Applied
    }

    pub fn archive(&self) -> Option<&str> {
        self.note.as_ref()?.archive.as_deref()
    }

    pub async fn objects(&self) -> Result<Vec<Object>, Failure> {
        let release = self.release.clone();
        spawn_blocking(move || release.objects()).await?.map_err(source::invalid)
    }

    pub async fn hook_objects(&self) -> Result<Vec<Object>, Failure> {
        let release = self.release.clone();
        let read =
            move || release.hooks.iter().map(|hook| hook.objects()).collect::<Result<Vec<_>, _>>();
        Ok(spawn_blocking(read).await?.map_err(source::invalid)?.concat())
    }

    /// Knows the revision's values, and the data of its Secrets, which the chart may have made up.
    pub async fn redactor(&self) -> Result<Arc<Redactor>, Failure> {
        let objects = [self.objects().await?, self.hook_objects().await?].concat();
        let mut secrets = Vec::from_iter(objects.iter().flat_map(Object::secrets));
        secrets.push(Value::Object(self.release.values.clone()));
        Ok(spawn_blocking(move || Redactor::among(&secrets).into()).await?)
    }

    pub fn kind(&self) -> Kind {
        match (&self.note, self.release.restores()) {
            (Some(note), _) => note.kind,
            (None, Some(restores)) => Kind::Rollback { restores },
            (None, None) if self.number() == 1 => Kind::Install,
            (None, None) => Kind::Upgrade,
        }
    }

    pub fn view(&self) -> proto::Revision {
        let (kind, restores) = self.kind().view();
        proto::Revision {
            number: self.number(),
            kind: kind.into(),
            state: self.state().view().into(),
            restores,
            operation_id: self.note.iter().map(|note| note.operation_id.as_str()).collect(),
            create_time: self.release.info.last_deployed.parse().ok().map(proto::timestamp),
            artifacts: self.archive().map(str::to_owned).into_iter().collect(),
            chart: Some(version(&self.release.chart.metadata, self.archive())),
            ..Default::default()
        }
    }
}

impl History {
    pub fn latest(&self) -> Option<&Revision> {
        self.0.last()
    }

    pub fn latest_number(&self) -> u32 {
        self.latest().map_or(0, Revision::number)
    }

    pub fn last_applied(&self) -> Option<&Revision> {
        self.0.iter().rfind(|revision| revision.is_applied())
    }

    /// The latest revision that was not undone. Its objects are what the cluster should have.
    pub fn in_effect(&self) -> Option<&Revision> {
        self.0.iter().rfind(|revision| revision.state() != RevisionState::Undone)
    }

    /// Whether the next revision is an install: nothing runs, or nothing has ever been ready.
    pub fn calls_for_install(&self) -> bool {
        let is_gone = |latest: &Revision| latest.release.is(Release::UNINSTALLED);
        let never_ran = |latest: &Revision| {
            self.last_applied().is_none() && !latest.release.is(Release::DEPLOYED)
        };
        self.latest().is_none_or(|latest| is_gone(latest) || never_ran(latest))
    }

    /// The applied revision with this number. With none, it is the one before the last change.
    pub fn to_restore(&self, number: Option<u32>) -> Result<&Revision, Failure> {
        let applied = || self.0.iter().filter(|revision| revision.is_applied());
        let found = match (number, self.in_effect()) {
            (Some(number), _) => applied().find(|revision| revision.number() == number),
            (None, None) => None,
            (None, Some(last)) => {
                // An undo is no change of its own. It stands for the revision that it restored.
                let last = match &last.note {
                    Some(Note {
                        is_undo: true,
                        kind: Kind::Rollback { restores },
                        state: RevisionState::Applied,
                        ..
                    }) => *restores,
                    _ => last.number(),
                };
                applied().rfind(|revision| revision.number() < last)
            }
        };
        found.ok_or_else(|| {
            let known = listing(applied().map(|revision| revision.number().to_string()));
            let which = number.map_or("that will do".to_owned(), |number| number.to_string());
            let message = format!("the release has no applied revision {which} (it has: {known})");
            Reason::RevisionNotFound.because(message)
        })
    }

    /// Refuses a release that another Helm may be changing. `remedy` is the field that overrides it.
    pub fn refuse_if_pending(&self, remedy: &str) -> Result<(), Failure> {
        let pending = self.latest().filter(|latest| latest.release.is_pending());
        let Some(Revision { release, note: None }) = pending else { return Ok(()) };
        let (number, info) = (release.number, &release.info);
        Err(Reason::ReleasePending.because(format!(
            "somebody else began revision {number} at {}, and it is still {}; if that Helm has gone, \
             set `{remedy}`",
            info.last_deployed, info.status
        )))
    }
}
