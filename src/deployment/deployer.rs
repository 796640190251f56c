//! Gives one application its charm, for the first time or again.

use std::collections::BTreeMap;
use std::sync::Arc;

use formats::charm::Platform;
use formats::directives::{StorageRequest, UnitPlacement};
use formats::fit;
use formats::names::Base;
use juju::status::Status;
use juju::{CharmOrigin, Controller, DeployExtras, Deployment, Model};
use tokio::sync::Mutex;

use super::{Live, observe_now};
use crate::engine::{Operation, Step, Update};
use crate::failure::Failure;
use crate::inventory::artifacts::Artifacts;
use crate::inventory::controllers::Controllers;
use crate::inventory::models::FoundModel;
use crate::inventory::workloads::{Application, Charm, Goal, Units, Workload};
use crate::readiness;
use crate::readiness::confirmation::{confirm, missing_unless};
use crate::readiness::{Expectations, WaitSettings};
use crate::redaction::Redactor;

const FIND_SUBORDINATES: &str = "find subordinates";

/// One operation's access to one model, which planning and applying share.
pub struct Deployer<'a> {
    pub operation: &'a Operation,
    pub controllers: &'a Controllers,
    pub place: FoundModel,
    pub model: Arc<Model>,
    pub redactor: Redactor,
    pub extras: DeployExtras,
    artifacts: &'a Artifacts,
    /// Serialises uploads, so that a charm of several applications is sent once.
    uploading: Mutex<()>,
}

impl<'a> Deployer<'a> {
    pub fn new(
        operation: &'a Operation,
        controllers: &'a Controllers,
        artifacts: &'a Artifacts,
        place: FoundModel,
    ) -> Result<Self, Failure> {
        let model = place.open(controllers)?;
        let (redactor, extras, uploading) = Default::default();
        Ok(Self { operation, controllers, place, model, redactor, extras, artifacts, uploading })
    }

    pub fn redacting(self, redactor: Redactor) -> Self {
        Self { redactor, ..self }
    }

    pub fn controller(&self) -> Result<Arc<Controller>, Failure> {
        self.controllers.get(&self.place.controller)
    }

    /// The model's status, once the controller can give it.
    pub async fn status(&self) -> Result<Arc<Status>, Failure> {
        Ok(self.operation.retry_read(|| self.model.status()).await?)
    }

    /// All that the planner compares, once the controller can give it.
    pub async fn observe(&self) -> Result<Live, Failure> {
        let controller = self.controller()?;
        Ok(self.operation.retry_read(|| observe_now(&controller, &self.place)).await?)
    }

    /// Waits until `look` returns `Ok`. An `Err` from `look` names what is awaited.
    pub async fn wait<T>(&self, look: impl Fn(&Status) -> Result<T, String>) -> Result<T, Failure> {
        Ok(readiness::until(self.operation, &self.model, look).await?)
    }

    /// Waits until the units have seen a change and are ready, unless the caller skips the wait.
    pub async fn await_ready(
        &self,
        goal: &Goal,
        expectations: &Expectations,
        wait: &WaitSettings,
    ) -> Result<(), Failure> {
        if wait.skip {
            return Ok(());
        }
        readiness::wait(self.operation, &self.model, goal, expectations, wait, &self.redactor).await
    }

    /// Deploys an application, and returns a local charm's URL. The journal has `step` only if the
    /// application may have been created.
    pub async fn deploy(
        &self,
        step: &str,
        name: &str,
        wanted: &Application,
        units: u32,
        placement: &[UnitPlacement],
    ) -> Result<Option<String>, Failure> {
        let Application { trust, ref options, ref provisions, .. } = *wanted;
        let (url, base, architecture);
        let charm = if let Charm::Charmhub(charm) = &wanted.charm {
            CharmOrigin::Charmhub { charm, base: wanted.base.as_ref() }
        } else {
            let platforms = wanted.charm.platforms();
            base = match &wanted.base {
                Some(base) if self.extras.force => base.clone(),
                asked => self.choose_base(name, asked.as_ref(), platforms).await?,
            };
            let ask = || self.model.preferred_architecture(&provisions.constraints);
            architecture = self.operation.retry_read(ask).await?;
            url = self.put_in_model(&wanted.charm, &base).await?.unwrap_or_default();
            let architecture = fit::choose_architecture(platforms, &base, architecture.as_deref());
            CharmOrigin::Uploaded { url: &url, base: &base, architecture }
        };
        let deployment = Deployment {
            application: name,
            charm,
            units,
            options,
            trust,
            constraints: &provisions.constraints,
            placement,
            storage: &provisions.storage,
            devices: &provisions.devices,
            bindings: &provisions.bindings,
            extras: &self.extras,
            resources: &wanted.resources.for_upload(self.artifacts).await?,
        };

        let look = || async {
            Ok(self.model.status().await?.applications.contains_key(name).then_some(()))
        };
        self.operation
            .reconcile(step, look, || self.model.deploy(&deployment))
            .await
            .map_err(|error| self.failure(&format!("deploy {name}"), error))?;
        let doing = format!("give {name} its resources");
        self.write(&doing, || self.model.finish_deployment(&deployment)).await?;
        Ok(match deployment.charm {
            CharmOrigin::Uploaded { url, .. } => Some(url.to_owned()),
            CharmOrigin::Charmhub { .. } => None,
        })
    }

    /// Refreshes an application, and returns a local charm's URL. With `keeps_charm`, only the
    /// resources change. This is idempotent.
    pub(super) async fn refresh(
        &self,
        name: &str,
        wanted: &Application,
        keeps_charm: bool,
        storage: &BTreeMap<String, StorageRequest>,
        force_units: bool,
    ) -> Result<Option<String>, Failure> {
        let doing = format!("refresh {name}");
        let current = self.write(&doing, || self.model.charm_of(name)).await?;
        let charm = match &wanted.charm {
            _ if keeps_charm => current,
            Charm::Charmhub(charm) => {
                self.write(&doing, || self.model.add_replacement(&current, charm)).await?
            }
            local => {
                let base = self.choose_base(name, current.base().as_ref(), &[]).await?;
                current
                    .replaced_by_upload(self.put_in_model(local, &base).await?.unwrap_or_default())
            }
        };
        let refresh = juju::Refresh {
            application: name,
            charm: &charm,
            resources: &wanted.resources.for_upload(self.artifacts).await?,
            keeps_resources: keeps_charm,
            storage,
            force_units,
            force: false,
        };
        self.write(&doing, || self.model.refresh(&refresh)).await?;
        self.confirm_charm(name, &charm.url).await?;
        Ok(charm.is_local().then_some(charm.url))
    }

    pub async fn confirm_charm(&self, name: &str, url: &str) -> Result<(), Failure> {
        let missing = || async {
            let has_it = self.model.charm_of(name).await?.url == url;
            Ok(missing_unless(has_it, format!("{url} as the charm of {name}")))
        };
        confirm(self.operation, missing).await
    }

    /// Juju gives a Charmhub subordinate no units, whatever was asked, and does not say so.
    pub async fn expect_no_subordinate_units(
        &self,
        workload: &Workload,
        goal: &mut Goal,
    ) -> Result<(), Failure> {
        let subordinates = match self.operation.step(FIND_SUBORDINATES) {
            Step::Done(found) => found,
            Step::Fresh | Step::Intended => {
                let found = self.store_subordinates(workload).await?;
                let warnings = found.iter().map(|name| {
                    format!(
                        "{name} is a subordinate, so it gets no units until it is related to \
                        a principal"
                    )
                });
                let update = warnings.fold(Update::new(), Update::warn);
                self.operation.commit(update.done(FIND_SUBORDINATES, &found)).await;
                found
            }
        };
        goal.units.extend(subordinates.into_iter().map(|name| (name, Units::AtLeast(0))));
        Ok(())
    }

    /// An upload whose answer is lost is sent again, which at worst leaves an unused revision.
    pub async fn upload(&self, name: &str, artifact: &str, base: &Base) -> Result<String, Failure> {
        let _turn = self.uploading.lock().await;
        let step = format!("upload {artifact} for {base}");
        if let Step::Done(url) = self.operation.step(&step) {
            return Ok(url);
        }
        self.operation.commit(Update::new().headline(format!("uploading charm {name}"))).await;
        let zip = self.artifacts.for_upload(artifact).await?;
        let upload = || self.model.upload_charm(name, artifact, base, zip.clone());
        let url = self.write(&format!("upload charm {name}"), upload).await?;
        self.operation.commit(Update::new().done(&step, &url)).await;
        Ok(url)
    }

    /// Retries an idempotent call until it succeeds or fails with an error that is not transient.
    pub async fn write<T, F>(&self, doing: &str, call: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, juju::Error>>,
    {
        let answer = self.operation.retry_write(call).await;
        self.operation.note_activity();
        answer.map_err(|error| self.failure(doing, error))
    }

    pub fn failure(&self, doing: &str, error: juju::Error) -> Failure {
        Failure::from(self.redactor.scrub_error(error)).within(&format!("cannot {doing}: "))
    }

    /// Uploads a local charm, and returns the URL of any charm that is not from Charmhub.
    async fn put_in_model(&self, charm: &Charm, base: &Base) -> Result<Option<String>, Failure> {
        match charm {
            Charm::Local { name, artifact, .. } => {
                self.upload(name, artifact, base).await.map(Some)
            }
            Charm::InModel { url } => Ok(Some(url.clone())),
            Charm::Charmhub(_) => Ok(None),
        }
    }

    async fn store_subordinates(&self, workload: &Workload) -> Result<Vec<String>, Failure> {
        let status = self.status().await?;
        let mut found = Vec::new();
        for (name, wanted) in &workload.applications {
            if matches!(wanted.charm, Charm::Charmhub(_))
                && wanted.units > 0
                && let Some(deployed) =
                    status.applications.get(name).filter(|app| app.units.is_empty())
                && self
                    .operation
                    .retry_read(|| self.model.charm_metadata(&deployed.charm))
                    .await?
                    .subordinate
            {
                found.push(name.clone());
            }
        }
        Ok(found)
    }

    async fn choose_base(
        &self,
        application: &str,
        asked: Option<&Base>,
        platforms: &[Platform],
    ) -> Result<Base, Failure> {
        let default = self.operation.retry_read(|| self.model.default_base()).await?;
        let candidates = match platforms {
            [] => ["24.04", "22.04"].map(|release| Base::new("ubuntu", release)).into(),
            _ => platforms.iter().map(|platform| platform.base.clone()).collect::<Vec<_>>(),
        };
        let supported =
            self.operation.retry_read(|| self.model.supported_bases(candidates.clone())).await?;
        // Choose among the charm's bases that the controller supports, if it supports any.
        let mut choices = platforms.to_vec();
        choices.retain(|platform| {
            supported.is_empty()
                || supported.contains(&platform.base)
                || asked == Some(&platform.base)
        });
        if let Some(base) = fit::choose_base(&choices, asked.into_iter().chain(&default)) {
            return Ok(base.clone());
        }
        let base = supported.into_iter().next().unwrap_or_else(|| Base::new("ubuntu", "22.04"));
        let step = format!("warn of {application}'s base");
        if !self.operation.has_begun(&step) {
            let warning =
                format!("{application}'s charm names no base in manifest.yaml, so it gets {base}");
            self.operation.commit(Update::new().warn(warning).done(&step, &())).await;
        }
        Ok(base)
    }
}
