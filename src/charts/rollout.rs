//! Makes one revision: Helm stores it, its first hooks run, Helm applies it, its objects become
//! ready, and its last hooks run.
//!
//! Every step may be cut by a crash. A revision that was stored and not applied is finished by a
//! rollback to itself, which applies the very same rendering.

use std::sync::Arc;
use std::time::Duration;

use formats::chart::manifest::Object;
use formats::chart::release::Release;
use formats::chart::values::Values;
use formats::listing;
use http::StatusCode;
use kubernetes::{Collection, Kind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tools::helm::{Rendering, Verb};

use super::history::{Depth, History, Revision};
use super::hooks::{self, Hooks};
use super::remote::{self, Placed, Remote};
use super::session::{self, Proposal, Session, Stop};
use super::{Charts, differences};
use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::chart::{ChartInstance, ChartOptions, Note};
use crate::inventory::instances::record::State;
use crate::inventory::instances::revision::{Kind as RevisionKind, RevisionState};
use crate::proto::Change;
use crate::readiness;
use crate::redaction::Redactor;

const STORED: &str = "revision stored";
const APPLYING: &str = "applying";
/// Helm's own default.
const REVISIONS_KEPT: usize = 10;

/// What a revision is to be.
#[derive(Serialize, Deserialize)]
pub struct Wanted {
    pub content: Content,
    /// The chart's archive. Another tool's revision has none, and can only be restored.
    pub archive: Option<String>,
    pub options: ChartOptions,
    /// The number of the release's latest revision before this one.
    pub follows: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Install(Values),
    Upgrade(Values),
    Restore { revision: u32, on_server: bool },
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Manner {
    pub skip_wait: bool,
    pub settle: Duration,
    pub take_ownership: bool,
    pub destroy_storage: bool,
}

pub struct Rollout<'a> {
    pub charts: Charts<'a>,
    pub operation: &'a Operation,
    pub remote: &'a Remote<'a>,
    pub name: &'a str,
    pub wanted: &'a Wanted,
    pub manner: Manner,
    /// Whether it takes back the operation's first revision.
    pub is_undo: bool,
}

/// Whether the operation may have stored a revision.
pub fn has_stored(operation: &Operation) -> bool {
    operation.has_begun(STORED)
}

/// Whether Helm may have changed any of the release's objects.
pub fn has_applied(operation: &Operation) -> bool {
    operation.has_begun(APPLYING)
}

impl Wanted {
    pub fn restoring(revision: &Revision, history: &History) -> Self {
        let on_server = revision.release.applies_on_server();
        // Another tool's revision has no options, and has the objects that were not waited for since.
        let mut own = [revision].into_iter().chain(history.0.iter().rev());
        let note = own.find(|it| it.archive().is_some()).and_then(|it| it.note.as_ref());
        let options = note.map(|note| note.options.clone()).unwrap_or_default();
        let options = match revision.archive() {
            Some(_) => options,
            None => ChartOptions { no_wait_for: options.no_wait_for, ..Default::default() },
        };
        Self {
            content: Content::Restore { revision: revision.number(), on_server },
            archive: revision.archive().map(str::to_owned),
            options,
            follows: history.latest_number(),
        }
    }
}

impl Content {
    fn kind(&self) -> RevisionKind {
        match self {
            Self::Install(_) => RevisionKind::Install,
            Self::Upgrade(_) => RevisionKind::Upgrade,
            Self::Restore { revision, .. } => RevisionKind::Rollback { restores: *revision },
        }
    }

    /// The event of the hooks that run before it, and of those that run after.
    fn events(&self) -> [&'static str; 2] {
        match self {
            Self::Install(_) => ["pre-install", "post-install"],
            Self::Upgrade(_) => ["pre-upgrade", "post-upgrade"],
            Self::Restore { .. } => ["pre-rollback", "post-rollback"],
        }
    }
}

impl Rollout<'_> {
    /// Gives the revision once it is applied, with the history before it. It is not yet ready.
    pub async fn apply(&self) -> Result<(Revision, History), Failure> {
        session::persist(self.operation, || self.attempt()).await?;
        let mut history = self.history(&self.instance().await?).await?;
        let revision = history.0.pop_if(|latest| self.is_own(latest)).ok_or_else(overtaken)?;
        let objects = self.remote.objects_of(&revision).await?;
        // Helm removes only what the one revision that it compared with had.
        let leaving = self.remote.left_by(&history.0, &objects).await?;
        self.remote
            .sweep(leaving, |live| self.remote.owns(live), self.manner.destroy_storage)
            .await?;
        Ok((revision, history))
    }

    pub async fn finish(&self, revision: &Revision) -> Result<(), Failure> {
        let redactor = revision.redactor().await?;
        if !self.manner.skip_wait {
            let target = |placed: &Placed| {
                Some(
                    self.remote
                        .target(placed, remote::goal(placed, &self.wanted.options.no_wait_for)?),
                )
            };
            let targets =
                Vec::from_iter(self.remote.objects_of(revision).await?.iter().filter_map(target));
            let site = self.remote.site(redactor.clone());
            let wait = async {
                readiness::wait_for_settled_objects(
                    self.operation,
                    &site,
                    &targets,
                    self.manner.settle,
                )
                .await
            };
            // The last hooks may restart what was waited for, and a resumed operation must not mind.
            self.operation.remember(&self.step("ready"), wait).await?;
        }
        self.hooks(redactor).run(revision, self.wanted.content.events()[1]).await?;
        if self.remote.read(|| self.remote.records().numbers()).await?.last()
            != Some(&revision.number())
        {
            return Err(overtaken());
        }
        Ok(())
    }

    /// The instance with this revision as its current one. The oldest records are deleted.
    pub async fn concluded(&self, revision: &Revision) -> Result<ChartInstance, Failure> {
        let records = self.remote.records();
        let (mut instance, mut kept) =
            (self.instance().await?, self.remote.read(|| records.numbers()).await?);
        // However many failed since, the revision before this one is what a rollback needs.
        let old = ..kept.len().saturating_sub(REVISIONS_KEPT);
        for number in Vec::from_iter(kept.extract_if(old, |number| *number != instance.revision)) {
            self.remote.write(|| records.delete(number)).await?;
        }
        instance.notes.retain(|note| kept.contains(&note.number));
        for note in instance.notes.iter_mut().filter(|note| note.number == revision.number()) {
            note.state = RevisionState::Applied;
        }
        Ok(ChartInstance { state: State::Installed, revision: revision.number(), ..instance })
    }

    /// What the revision would change. Helm runs as it would for real, and none of its writes is made.
    pub async fn preview(
        &self,
        instance: &ChartInstance,
        show_values: bool,
    ) -> Result<Vec<Change>, Failure> {
        let history = self.history(instance).await?;
        let render = || async {
            let mut session = self.start(&history, None).await?;
            let Proposal { release, definitions, .. } = session.proposal(true).await?;
            Ok((Revision { release: release.into(), note: None }, definitions))
        };
        let (revision, definitions) = session::persist(self.operation, render).await?;
        let objects = self.check(&revision).await?;
        let mut leaving = self.remote.left_by(&history.0, &objects).await?;
        leaving.retain(|placed| self.manner.destroy_storage || !placed.is_storage());
        let [before, after] = self.wanted.content.events().map(|event| {
            let objects =
                revision.release.hooks_for(event).into_iter().flat_map(|hook| hook.objects());
            Vec::from_iter(objects.flatten().map(|object| differences::hook(event, &object)))
        });
        let own = self.remote.differences(&objects, &leaving, show_values).await?;
        let stages = [definitions.iter().map(differences::added).collect(), before, own, after];
        let numbered = (1..).zip(stages.into_iter().filter(|changes| !changes.is_empty()));
        Ok(numbered
            .flat_map(|(stage, all)| all.into_iter().map(move |it| Change { stage, ..it }))
            .collect())
    }

    async fn attempt(&self) -> Result<(), Stop> {
        let instance = self.instance().await?;
        let history = self.history(&instance).await?;
        let [before, _] = self.wanted.content.events();
        let own = history.latest().filter(|latest| self.is_own(latest));
        match own {
            Some(own) if own.release.is(Release::DEPLOYED) => return Ok(()),
            Some(own) => self.hooks(own.redactor().await?).run(own, before).await?,
            None if history.latest_number() != self.wanted.follows => {
                return Err(overtaken().into());
            }
            None => {}
        }
        if let Some(pending) = history.latest().filter(|latest| latest.release.is_pending()) {
            self.end_pending(pending).await?;
        }

        let mut session = self.start(&history, own).await?;
        let Proposal { write, release, .. } = session.proposal(false).await?;
        if release.number != history.latest_number() + 1 {
            return Err(overtaken().into());
        }
        let revision = Revision { release: release.into(), note: None };
        self.check(&revision).await?;
        session.redactor = revision.redactor().await?;
        if revision.number() == 1 {
            self.make_namespace().await?;
        }
        let (step, was_first) = (self.step(STORED), !self.operation.has_begun(&self.step(STORED)));
        let noted = self.noting(instance.clone(), &revision).record()?;
        self.operation.commit(Update::new().intend(&step).put(noted)).await;
        let answer = self.operation.shield(write.make()).await;
        if answer.status().is_success() {
            self.hooks(session.redactor.clone()).run(&revision, before).await?;
            let headline = format!("applying revision {}", revision.number());
            self.operation
                .commit(Update::new().intend(&self.step(APPLYING)).headline(headline))
                .await;
        } else if answer.status().is_client_error() && was_first {
            self.operation.commit(Update::new().withdraw(&step).put(instance.record()?)).await;
        }
        write.answer(answer);
        session.finish(self.manner.destroy_storage).await
    }

    /// `unfinished` is this operation's own revision, if a crash kept it from being applied.
    async fn start(
        &self,
        history: &History,
        unfinished: Option<&Revision>,
    ) -> Result<Session<'_>, Failure> {
        let Self { charts, operation, remote, wanted, .. } = *self;
        operation.commit(Update::new().headline("running Helm")).await;
        let (verb, values) = match (unfinished, &wanted.content) {
            // On the client, a rollback to the same manifest would remove no field.
            (Some(own), _) => (Verb::Rollback { revision: own.number(), on_server: true }, None),
            (None, &Content::Restore { revision, on_server }) => {
                (Verb::Rollback { revision, on_server }, None)
            }
            (None, Content::Install(values)) => {
                (Verb::Install(self.rendering(values).await?), Some(values))
            }
            (None, Content::Upgrade(values)) => {
                let on_server = history.latest().is_none_or(|it| it.release.applies_on_server());
                (
                    Verb::Upgrade { rendering: self.rendering(values).await?, on_server },
                    Some(values),
                )
            }
        };
        let earlier = history.0.iter().map(|revision| &revision.release.values);
        let all = Vec::from_iter(earlier.chain(values).cloned().map(Value::Object));
        Session::start(charts.helm, operation, remote, verb, Redactor::among(&all).into()).await
    }

    async fn rendering(&self, values: &Values) -> Result<Rendering, Failure> {
        let Wanted { archive, options, .. } = self.wanted;
        let archive = self.charts.artifacts.blob(archive.as_deref().unwrap_or_default()).await?;
        Ok(Rendering {
            chart: self.charts.open(archive, options).await?.packed,
            values: values.clone(),
            amendments: options.amendments.clone(),
            skip_schema_validation: options.skip_schema_validation,
            take_ownership: self.manner.take_ownership,
        })
    }

    /// Refuses a revision that has an object or a hook outside the caller's limits, or that would
    /// adopt an object of another release.
    async fn check(&self, revision: &Revision) -> Result<Vec<Placed>, Failure> {
        let hooks = revision.hook_objects().await?.into_iter().map(|it| hooks::named(it, ""));
        self.remote.place_all(hooks.collect()).await?;
        let objects = self.remote.objects_of(revision).await?;
        for placed in objects.iter().filter(|_| self.manner.take_ownership) {
            let live = self.remote.live(placed).await?;
            if let Some(owner) = live.and_then(|live| self.remote.other_owner(&live)) {
                let message = format!(
                    "{} belongs to release {owner}; remove it from that one first",
                    placed.object
                );
                return Err(Reason::ObjectExists.because(message));
            }
        }
        Ok(objects)
    }

    async fn end_pending(&self, pending: &Revision) -> Result<(), Failure> {
        let (release, id) = (&pending.release, self.operation.id());
        let description = format!("Interrupted, and taken up by charmline operation {id}");
        self.remote.write(|| self.remote.records().mark_failed(release, &description)).await?;
        let mut warning = format!(
            "revision {} was left {}, and is now marked as failed",
            release.number, release.info.status
        );
        let started =
            Vec::from_iter(release.hooks.iter().filter(|it| it.was_started()).map(|it| &it.name));
        if pending.note.is_none() && !started.is_empty() {
            warning += &format!(
                "; it had started these hooks, which may now run again: {}",
                listing(started)
            );
        }
        self.operation.commit(Update::new().warn(warning)).await;
        Ok(())
    }

    async fn make_namespace(&self) -> Result<(), Failure> {
        let name = &self.remote.place.namespace;
        let namespace = Placed {
            object: Object(
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
            ),
            collection: Collection::new(Kind::core("Namespace", "namespaces", false), ""),
        };
        match self.remote.live(&namespace).await {
            Ok(None) => Ok(self.remote.apply(&namespace).await.map(drop)?),
            // An account that is bound within one namespace may not be allowed to read it.
            Err(error) if error.is(StatusCode::FORBIDDEN) => Ok(()),
            found => Ok(found.map(drop)?),
        }
    }

    fn noting(&self, mut instance: ChartInstance, revision: &Revision) -> ChartInstance {
        let release = &revision.release;
        instance.notes.retain(|note| note.number < release.number);
        for earlier in instance.notes.iter_mut().filter(|it| it.state == RevisionState::Applying) {
            earlier.state = RevisionState::Failed;
        }
        instance.notes.push(Note {
            number: release.number,
            begun: release.info.last_deployed.clone(),
            kind: self.wanted.content.kind(),
            state: RevisionState::Applying,
            operation_id: self.operation.id().to_owned(),
            is_undo: self.is_undo,
            chart: release.chart.metadata.clone(),
            archive: self.wanted.archive.clone(),
            options: self.wanted.options.clone(),
        });
        let is_new = instance.installed_by == self.operation.id();
        let state = if is_new { State::Installing } else { State::Updating };
        ChartInstance { state, changed_by: self.operation.id().to_owned(), ..instance }
    }

    fn is_own(&self, revision: &Revision) -> bool {
        let is_own =
            |note: &Note| note.operation_id == self.operation.id() && note.is_undo == self.is_undo;
        revision.note.as_ref().is_some_and(is_own)
    }

    async fn instance(&self) -> Result<ChartInstance, Failure> {
        self.charts.instances.chart(self.name).await
    }

    async fn history(&self, instance: &ChartInstance) -> Result<History, Failure> {
        self.remote.history(instance, Depth::Recent).await
    }

    fn hooks(&self, redactor: Arc<Redactor>) -> Hooks<'_> {
        Hooks { operation: self.operation, remote: self.remote, redactor, label: self.label() }
    }

    fn label(&self) -> &'static str {
        if self.is_undo { "the undo's " } else { "" }
    }

    fn step(&self, name: &str) -> String {
        format!("{}{name}", self.label())
    }
}

fn overtaken() -> Failure {
    let message =
        "somebody else has changed the release meanwhile; look at its history, and try again";
    Reason::OperationConflict.because(message)
}
