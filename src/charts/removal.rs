//! Uninstalls a release, with all that any of its revisions or hooks left.
//!
//! Helm's records go last, so that a removal that was cut still knows what to remove.

use std::time::Duration;

use formats::chart::release::Release;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};
use tools::helm::Verb;

use super::Charts;
use super::history::{Depth, History, Revision};
use super::hooks::{self, Hooks};
use super::remote::{Limits, Placed, Remote};
use super::session::{self, Session, require_helm};
use super::storage::{check_storage, claims_of_stateful_sets};
use crate::engine::{Operation, Planned, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::instances::chart::{ChartInstance, Place};
use crate::inventory::instances::record::State;
use crate::proto::UninstallResult;
use crate::readiness::{self, Until};

const REMOVED: &str = "objects removed";
/// How long a forced removal waits for the hooks of one event.
const FORCED_HOOKS_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Serialize, Deserialize)]
pub struct RemovalRequest {
    pub name: String,
    pub force: bool,
    pub destroy_storage: Option<bool>,
    /// If unset, only a release that an install made is removed.
    pub destroy_release: Option<bool>,
    pub skip_wait: bool,
}

#[derive(Serialize, Deserialize)]
pub struct RemovalPlan {
    request: RemovalRequest,
    place: Place,
    limits: Limits,
}

pub(super) struct Removal<'a> {
    pub charts: Charts<'a>,
    pub operation: &'a Operation,
    pub remote: &'a Remote<'a>,
    pub runs_hooks: bool,
    /// Whether it goes on past a hook or a Helm that fails.
    pub force: bool,
    pub destroy_storage: bool,
    pub skip_wait: bool,
}

impl Charts<'_> {
    pub async fn plan_removal(
        self,
        request: RemovalRequest,
    ) -> Result<Planned<RemovalPlan>, Failure> {
        let (instance, limits) = (self.instances.chart(&request.name).await?, Limits::of_caller()?);
        let place = instance.place.clone();
        if instance.adopted && request.destroy_release.is_none() {
            return Err(Reason::ModelDecisionRequired.because(format!(
                "release {place} was adopted; set `destroy_model` to true to uninstall it, or to false \
                 to only forget the instance"
            )));
        }
        if request.destroy_release != Some(false) {
            require_helm(self.helm).await?;
            let remote = self.remote(&place, &limits, None).await?;
            let history = remote.history(&instance, Depth::All).await?;
            if !request.force && instance.state != State::Uninstalling {
                history.refuse_if_pending("force")?;
            }
            check_storage(&remote, &history, request.destroy_storage).await?;
        }
        Ok(Planned::locking([place.lock()], RemovalPlan { request, place, limits }))
    }
}

impl RemovalPlan {
    pub async fn run(
        &self,
        charts: Charts<'_>,
        operation: &Operation,
    ) -> Result<UninstallResult, Failure> {
        let RemovalRequest { ref name, force, destroy_storage, destroy_release, skip_wait } =
            self.request;
        let keeps_release = destroy_release == Some(false);
        // Read again now that the lock is held: an install may have gone on since the plan.
        if let Some(instance) = charts.instances.find_chart(name).await? {
            if !keeps_release {
                let remote = &charts.remote(&self.place, &self.limits, Some(operation)).await?;
                let destroy_storage = destroy_storage.unwrap_or(false);
                let removal = Removal {
                    charts,
                    operation,
                    remote,
                    runs_hooks: true,
                    force,
                    destroy_storage,
                    skip_wait,
                };
                removal.carry_out(&instance).await?;
            }
            operation.commit(instance.keys().into_iter().fold(Update::new(), Update::delete)).await;
        }
        Ok(UninstallResult {
            release: self.place.to_string(),
            gone: !keeps_release && !skip_wait,
            model_kept: keeps_release,
            ..Default::default()
        })
    }
}

impl Removal<'_> {
    pub async fn carry_out(&self, instance: &ChartInstance) -> Result<(), Failure> {
        let Self { operation, remote, .. } = *self;
        let history = remote.history(instance, Depth::All).await?;
        if let Some(revision) = history.in_effect().or(history.latest())
            && !operation.has_begun(REMOVED)
        {
            // An earlier uninstall that got as far as the objects has run these hooks.
            if instance.state != State::Uninstalling {
                self.run_hooks(revision, "pre-delete").await?;
            }
            let dying = ChartInstance {
                state: State::Uninstalling,
                changed_by: operation.id().to_owned(),
                ..instance.clone()
            };
            operation
                .commit(Update::new().put(dying.record()?).headline("removing the release"))
                .await;
            self.remove_objects(instance, &history).await?;
            self.run_hooks(revision, "post-delete").await?;
            self.remove_hooks(&history).await?;
            operation.commit(Update::new().done(REMOVED, &())).await;
        }
        for number in remote.read(|| remote.records().numbers()).await? {
            remote.write(|| remote.records().delete(number)).await?;
        }
        Ok(())
    }

    async fn remove_objects(
        &self,
        instance: &ChartInstance,
        history: &History,
    ) -> Result<(), Failure> {
        let Self { charts, operation, remote, destroy_storage, .. } = *self;
        let uninstall = || async {
            let now = remote.history(instance, Depth::Recent).await?;
            let Some(latest) = now.latest().filter(|it| !it.release.is(Release::UNINSTALLED))
            else {
                return Ok(());
            };
            let redactor = latest.redactor().await?;
            let session =
                Session::start(charts.helm, operation, remote, Verb::Uninstall, redactor).await?;
            session.finish(destroy_storage).await
        };
        self.despite_force(session::persist(operation, uninstall).await).await?;

        let objects = remote.left_by(&history.0, &[]).await?;
        let claims = claims_of_stateful_sets(remote, &objects).await?;
        let mut leaving = remote.sweep(objects, |live| remote.owns(live), destroy_storage).await?;
        leaving.extend(remote.sweep(claims, |_| true, destroy_storage).await?);
        self.see_gone(&leaving).await
    }

    /// Helm itself would leave these.
    async fn remove_hooks(&self, history: &History) -> Result<(), Failure> {
        let leaving = hooks::left_by(self.remote, &history.0).await?;
        let is_own = |live: &_| hooks::was_made_for(self.remote, live);
        self.see_gone(&self.remote.sweep(leaving, is_own, self.destroy_storage).await?).await
    }

    async fn run_hooks(&self, revision: &Revision, event: &str) -> Result<(), Failure> {
        if !self.runs_hooks {
            return Ok(());
        }
        let (operation, remote, redactor) =
            (self.operation, self.remote, revision.redactor().await?);
        let hooks = Hooks { operation, remote, redactor, label: "" };
        if !self.force {
            return self.despite_force(hooks.run(revision, event).await).await;
        }
        let patience = operation.deadline().saturating_duration_since(Instant::now()) / 3;
        let stuck = || Reason::HookFailed.because(format!("the {event} hooks did not end in time"));
        let ended = timeout(patience.min(FORCED_HOOKS_LIMIT), hooks.run(revision, event)).await;
        self.despite_force(ended.unwrap_or_else(|_| Err(stuck()))).await
    }

    async fn despite_force(&self, ended: Result<(), Failure>) -> Result<(), Failure> {
        match ended {
            Err(failure) if self.force => {
                self.operation.commit(Update::new().warn(failure.message)).await
            }
            Err(failure) => {
                return Err(failure.noting("Set `force` to remove the release all the same"));
            }
            Ok(()) => {}
        }
        Ok(())
    }

    async fn see_gone(&self, leaving: &[Placed]) -> Result<(), Failure> {
        let targets = leaving.iter().filter(|_| !self.skip_wait);
        let targets =
            Vec::from_iter(targets.map(|placed| self.remote.target(placed, Until::Deleted)));
        readiness::wait_for_objects(self.operation, &self.remote.site(Default::default()), &targets)
            .await
    }
}
